"""Times `simulate` on a GPU, beside the xla engine, plain JAX and the CPU. Run it as ``python -m benchmarks.gpu``."""

import argparse
import sys
from typing import Any

import jax

import jaxbandit as jb
from benchmarks.rivals import with_jax
from benchmarks.work import POLICIES, Job, Size, print_row, race, rival_job, testbed
from jaxbandit.cli.checkup import Optimist
from jaxbandit.core.checks import cores

#: Each with the runs that it is timed on.
OTHERS = {
    "a user's policy": (Optimist(), jb.envs.GaussianTestbed(), 10**6),
    "UCB, 24 arms": (jb.UCB(), jb.envs.GaussianTestbed(24), 10**6),
    "UCB, 100 arms": (jb.UCB(), jb.envs.GaussianTestbed(100), 2**18),
    "UCB, 1,000 arms": (jb.UCB(), jb.envs.GaussianTestbed(1000), 2**16),
    "kl-UCB": (jb.KLUCB(), jb.envs.BernoulliTestbed(), 10**6),
    "LinUCB": (jb.LinUCB(), jb.envs.Linear(), 2**17),
    "100 settings of UCB": (jb.sweep(jb.UCB, c=[n / 25 for n in range(100)]), jb.envs.GaussianTestbed(), 10**4),
}


def job(policies: Any, env: jb.Environment, runs: int, steps: int = 1000, **options: Any) -> Job:
    def mean_regret() -> float:
        results = jb.simulate(policies, env, steps=steps, runs=max(runs, 1), **options)
        return results["regret"].values[..., -1].mean()

    return Job(max(runs, 1) * steps * (len(policies) if isinstance(policies, list) else 1), mean_regret)


def classics(device: Any, shrink: int) -> None:
    print_row(
        [
            "10⁶ runs × 1,000 steps",
            "fused",
            "xla",
            "Plain JAX",
            "fused / plain JAX",
            "First call, s",
            "fused, 30,000 steps",
        ],
        True,
    )
    for name, policy in POLICIES.items():
        env, runs = testbed(policy, 10), 10**6 // shrink
        # At full size, plain JAX's Beta draws would take minutes.
        plain = Size(10, runs, 20 if isinstance(policy, jb.BetaThompson) else 1000)
        jobs = {
            "fused": job(policy, env, runs, engine="fused", devices=device),
            "xla": job(policy, env, runs // 4, engine="xla", devices=device),
            "plain": rival_job(with_jax, policy, env, plain.runs, plain.steps),
        }
        (fused,), others = race({"fused": jobs.pop("fused")}, rounds=10).values(), race(jobs, rounds=1).values()
        speeds = [timing.million_pulls_a_second for timing in (fused, *others)]
        (long,) = race({"long": job(policy, env, runs, 30_000, devices=device)}, rounds=1).values()
        print_row([name, *speeds, f"{speeds[0] / speeds[-1]:.0f}×", fused.first_seconds, long.million_pulls_a_second])


def others(device: Any, shrink: int) -> None:
    print_row(["1,000 steps", "Runs", "GPU", "CPU"], heading=True)
    for name, (policy, env, runs) in OTHERS.items():
        runs //= shrink
        jobs = {
            "gpu": job(policy, env, runs, engine="fused", devices=device),
            "cpu": job(policy, env, runs // 8, devices="cpu"),
        }
        print_row([name, f"{runs:,}", *(timing.million_pulls_a_second for timing in race(jobs, rounds=2).values())])


def widths(device: Any, shrink: int) -> None:
    print_row(["ε-greedy, 10⁵ steps: runs", "GPU", "CPU", "Where auto goes"], heading=True)
    policy, env, steps = POLICIES["ε-greedy"], jb.envs.GaussianTestbed(), 10**5 // shrink
    for runs in 100, 500, 1000, 10_000, 100_000, 10**6:
        jobs = {
            "gpu": job(policy, env, runs, steps, engine="fused", devices=device),
            "cpu": job(policy, env, min(runs, 10_000), steps, devices="cpu"),
        }
        speeds = [timing.million_pulls_a_second for timing in race(jobs, rounds=1).values()]
        print_row([f"{runs:,}", *speeds, jb.simulate(policy, env, steps=steps, runs=runs).attrs["device"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="do a thousandth of the work, on any device")
    rehearse, first = parser.parse_args().rehearse, jax.devices()[0]
    if first.platform != "gpu" and not rehearse:
        sys.exit("JAX has no GPU here; 'jaxbandit doctor' says why")
    machine = f"{first.device_kind} and {cores()} cores"
    print(f"Million pulls a second through simulate, on {machine}, with JAX {jax.__version__}.")
    for table in classics, widths, others:
        table(first, 1000 if rehearse else 1)
