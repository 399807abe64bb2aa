"""Studies that are too large, sweeps with few runs, and the display of progress."""

import functools
import sys

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.cli.experiment import build
from jaxbandit.engine import assignment, crew, free_memory, limits
from jaxbandit.fuse import Call
from jaxbandit.simulation import progress

ENV = jb.envs.BernoulliTestbed(3)


@pytest.mark.parametrize(
    ("policies", "env", "options", "message"),
    [
        ([jb.UCB()] * 1000, ENV, {"runs": 2e9}, r"would need 64\.0 TB of memory.*use fewer runs or settings"),
        ([jb.UCB()] * 900_000, ENV, {"steps": 1e6, "record": 1e6}, r"would need 43\.2 TB.*record fewer steps"),
        ([jb.UCB()] * 2000, [ENV] * 2000, {}, "4,000,000 pairs of policy and environment, and the limit is 1,000,000"),
        (jb.LinUCB(), jb.envs.Linear(1000, 10_000), {}, r"whose state takes 533\.\d GB a run.*fewer arms or features"),
        (jb.UCB(), ENV, {"devices": "tpu"}, "JAX has no 'tpu' device here"),
        (jb.UCB(), ENV, {"devices": [99]}, "each position in devices must be"),
        (jb.UCB(), ENV, {"checkpoint": True}, "checkpoint must be the path of a folder"),
        (jb.UCB(), ENV, {"distributed": True}, r"needs jax.distributed.initialize\(\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_that_cannot_run_is_refused(policies, env, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(policies, env, **{"steps": 10, "runs": 1, **options})


SHARES = np.linspace(0.01, 1, 300).tolist()
GRID = {"type": "EpsilonGreedy", "epsilon": SHARES, "step_size": SHARES}


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        (GRID | {"initial_value": SHARES}, "27,000,000 combinations"),
        ({"type": "Restarting", "policy": GRID, "shift": SHARES}, "27,000,000 combinations"),
        ([GRID] * 50, "4,500,000 pairs"),
    ],
    ids=["one table", "nested", "many tables"],
)
def test_an_enormous_grid_is_refused_before_any_of_it_is_made(policies, message, monkeypatch):
    monkeypatch.setattr(jb, "sweep", None)
    with pytest.raises(jb.InputError, match=message):
        build({"steps": 1, "runs": 1, "environments": "BernoulliTestbed", "policies": policies})


@pytest.mark.parametrize("runs", [1, 3, 9])
def test_a_sweep_with_few_runs_fills_the_lanes_and_changes_no_bit(runs, monkeypatch):
    launch, used, paid = Call._launch, [], []

    def counting(self, count, *rest):
        used.append(count)
        paid.append(-(-count // self.kernel.lanes) * self.kernel.lanes)
        launch(self, count, *rest)

    monkeypatch.setattr(Call, "_launch", counting)
    policies, envs = jb.sweep(jb.UCB, c=SHARES), jb.sweep(jb.envs.Bernoulli, means=[[0.2, 0.5], [0.7, 0.6]])
    results = jb.simulate(policies, envs, steps=50, runs=runs, quantiles=[0.5], threads=2)
    assert sum(used) / sum(paid) > 0.95
    alone = jb.simulate(policies[77], envs[1], steps=50, runs=runs, quantiles=[0.5])
    for name in alone.data_vars:
        np.testing.assert_array_equal(results[name][1, 77], alone[name][0, 0])


@pytest.mark.parametrize("where", ["terminal", "notebook", "pipe"])
def test_progress_shows_only_where_a_person_is_watching(where, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: where == "terminal")
    if where == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    jb.simulate(jb.UCB(), ENV, steps=10, runs=10)
    assert (" pulls/s" in capsys.readouterr().err) == (where != "pipe")


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text))


@pytest.mark.parametrize(
    "files",
    [
        {  # a job, whose limit is on a group above its own
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/memory.max": 500_000_000,
            "sys/fs/cgroup/job/memory.current": 450_000_000,
            "sys/fs/cgroup/job/memory.stat": "anon 1\ninactive_file 50000000\n",
        },
        {  # a container of the older kind, which sees its own group as the root
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 300_000_000,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 200_000_000,
        },
    ],
)
def test_a_control_groups_limit_counts(files, tmp_path, monkeypatch):
    write_files(tmp_path, files)
    monkeypatch.setattr(free_memory, "ROOT", tmp_path)
    with pytest.raises(jb.InputError, match=r"would need 400\.0 MB of memory, and 100\.0 MB is free"):
        jb.simulate(jb.UCB(), ENV, steps=1, runs=10**7)


def test_so_does_slurms(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    with pytest.raises(jb.InputError, match=r"would need 400\.0 MB"):
        jb.simulate(jb.UCB(), ENV, steps=1, runs=10**7)


def test_threads_count_toward_the_memory(monkeypatch):
    used, start = [], crew.Crew.__init__
    monkeypatch.setattr(crew.Crew, "__init__", lambda self, *rest: start(self, *rest) or used.append(self.threads))
    monkeypatch.setattr(limits, "free_bytes", lambda: 10**9)
    monkeypatch.setattr(assignment, "cores", lambda: 64)
    study = functools.partial(jb.simulate, jb.UCB(), jb.envs.BernoulliTestbed(200_000), steps=1, runs=1024)
    with pytest.raises(jb.InputError, match=r"for each of 64 threads, would need .* use fewer threads"):
        study(threads=64)
    study()
    assert 1 <= used[0] < 16
