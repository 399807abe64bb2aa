"""Real processes: killed at random moments, on several devices, and sharing a study over loopback."""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import xarray as xr

import jaxbandit as jb
from jaxbandit.cli import catalogue
from jaxbandit.cli.experiment import build

pytestmark = pytest.mark.slow

STUDY = """\
steps = {steps}
runs = {runs}
record = 20
quantiles = [0.1, 0.9]
engine = "{engine}"
figures = []
environments = "BernoulliTestbed"
policies = [{{ type = "UCB", c = [0.5, 1] }}, "Exp3"]
"""
SIZES = {"fused": {"steps": 20_000, "runs": 100}, "xla": {"steps": 4000, "runs": 300}}
#: The command, but saving at every chance. Given a chunk's steps it also dawdles, so that on any machine a small study
#: has many saves to be killed among.
EAGER = """
import os, signal, time
from jaxbandit.cli import main
from jaxbandit.engine import crew, dealing, journal, schedule

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
journal.SAVE_SECONDS, journal._SAVE_RATIO, crew.COPY_SECONDS, dealing.COPY_SECONDS = 0, 0, 0, 0
if steps := int(os.environ.get("DAWDLE", 0)):
    chunk_from, crew.cores, dealing.cores = schedule.chunk_from, lambda: 2, lambda: 2
    schedule.chunk_from = lambda *arguments: time.sleep(0.08) or chunk_from(*arguments[:-1], arguments[-1] and steps)
main()
"""


@pytest.fixture(scope="module", params=SIZES)
def study(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY.format(engine=request.param, **SIZES[request.param]))
    experiment = build(catalogue.read(path))
    slowly = {"DAWDLE": str(SIZES[request.param]["steps"] // 40)}
    return path, jb.simulate(experiment.policies, experiment.envs, **experiment.arguments), slowly


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments, launcher=(), **variables):
        command = [*launcher, sys.executable, "-c", EAGER, "run", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def wait_for_saves(process, folder, count=3):
    """Return once the checkpoint has changed that many times."""
    seen = set()
    while len(seen) <= count:
        assert process.poll() is None, process.communicate()[0]
        seen |= {file.stat().st_mtime_ns for file in folder.glob("results/study/checkpoint/checkpoint.sqlite")}
        time.sleep(0.02)


def assert_finishes(process):
    printed = process.communicate(timeout=900)[0]
    assert process.returncode == 0, printed
    return printed


def listening(process):
    return [each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]


def test_the_same_command_carries_on_after_any_kill(study, start, tmp_path):
    moments = random.Random(0)
    for number in signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        process = start(study[0], **study[2])
        wait_for_saves(process, tmp_path)
        assert listening(process) == []
        time.sleep(moments.uniform(0, 0.3))
        process.send_signal(number)
        printed = process.communicate(timeout=60)[0]
        assert number == signal.SIGKILL or (process.returncode, "will carry on" in printed) == (128 + number, True)
    assert "Carrying on" in assert_finishes(start(study[0]))
    assert [folder.name for folder in (tmp_path / "results").iterdir()] == ["study"]
    xr.testing.assert_identical(jb.load(tmp_path / "results/study/results.nc"), study[1])


@pytest.mark.gpu
def test_a_gpus_study_carries_on_after_a_kill(start, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(STUDY.format(engine="fused", **SIZES["fused"]))
    on_a_gpu = {"JAX_PLATFORMS": "cuda,cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    process = start(path, DAWDLE="200", **on_a_gpu)
    wait_for_saves(process, tmp_path)
    process.kill()
    process.wait()
    assert "Carrying on" in assert_finishes(start(path, **on_a_gpu))
    experiment, resumed = build(catalogue.read(path)), jb.load(tmp_path / "results/study/results.nc")
    assert resumed.attrs["device"].startswith("gpu")
    xr.testing.assert_identical(resumed, jb.simulate(experiment.policies, experiment.envs, **experiment.arguments))


def test_a_second_process_is_kept_out(study, start, tmp_path):
    first = start(study[0], "--runs", 100_000, **study[2])
    wait_for_saves(first, tmp_path)
    assert "another simulation is using" in start(study[0], "--out", "results/study", "--overwrite").communicate()[0]
    assert first.poll() is None


def loopback():
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def team(start, count, *arguments, **variables):
    options = "--distributed", "--coordinator", loopback(), "--processes", count
    return [start(*arguments, *options, "--process-id", rank, **variables) for rank in range(count)]


def test_two_processes_survive_a_death_and_give_the_same_bits(study, start, tmp_path):
    for victim in 1, 0:
        processes = team(start, 2, study[0], **study[2])
        wait_for_saves(processes[0], tmp_path)
        assert [[ip.removeprefix("::ffff:") for ip in listening(each)] for each in processes] == [["127.0.0.1"], []]
        processes.pop(victim).kill()  # the other may play on for a while, but cannot finish
        printed = processes[0].communicate(timeout=120)[0]
        assert (processes[0].returncode != 0, "died" in printed) == (True, True), printed
    printed = [assert_finishes(process) for process in team(start, 3, study[0])]
    assert ["Wrote" in text for text in printed] == [True, False, False]
    xr.testing.assert_identical(jb.load(tmp_path / "results/study/results.nc"), study[1])


@pytest.mark.parametrize(
    ("seconds", "message"), [(["--seed", 1], "differ from those of process 0"), (["--runs", 0], "runs must be")]
)
def test_an_error_in_one_process_is_told_to_all(start, seconds, message):
    options = "--distributed", "--coordinator", loopback(), "--processes", 2
    processes = [start("figure-2.2", *seconds * rank, *options, "--process-id", rank) for rank in (0, 1)]
    assert all(message in each.communicate(timeout=120)[0] and each.returncode == 1 for each in processes)


@pytest.mark.parametrize("launcher", ["mpirun", "slurm's variables"])
def test_launchers(launcher, start, tmp_path):
    arguments = "figure-2.2", "--out", "here", "--distributed", "--coordinator", loopback()
    if launcher != "mpirun":
        job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "2"}
        processes = [start(*arguments, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"]
    elif shutil.which("mpirun"):
        allowed = dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
        processes = [start(*arguments, launcher=["mpirun", "--oversubscribe", "-n", "2"], **allowed)]
    else:
        pytest.skip("needs Open MPI")
    assert "".join(map(assert_finishes, processes)).count("Wrote") == 1
    experiment = build(catalogue.read(catalogue.named()["figure-2.2"]))
    alone = jb.simulate(experiment.policies, experiment.envs, **experiment.arguments)
    xr.testing.assert_identical(jb.load(tmp_path / "here/results.nc"), alone)


ON_DEVICES = """
import jax, jaxbandit as jb
from jaxbandit.engine import device

used, play = set(), device._Worker.play

def noting(self, *arguments):
    played = play(self, *arguments)
    used.update(each.id for each in self.progress.totals.pulls.devices())
    return played

device._Worker.play = noting
found = []
for devices in None, "cpu", [2, 1], jax.devices()[2]:
    found.append(jb.simulate(jb.UCB(), jb.envs.BernoulliTestbed(3), steps=99, runs=3000, engine="xla", devices=devices))
    print(sorted(used), found[-1].identical(found[0]))
    used.clear()
"""


def test_several_devices_share_the_work_and_change_no_bit():
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", ON_DEVICES], env=variables, text=True)
    assert printed.splitlines() == ["[0] True", "[0, 1, 2] True", "[1, 2] True", "[2] True"]
