"""Times jaxbandit on the CPU, beside NumPy and plain JAX. Run it as ``python -m benchmarks.cpu [PART ...]``."""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxbandit as jb
from benchmarks.jax_baseline import plain_jax_job
from benchmarks.numpy_baseline import numpy_job
from benchmarks.numpy_linear import numpy_linear_job
from benchmarks.work import POLICIES, Size, print_row, race, simulate_job


class Optimist(jb.Policy):
    """The README's example of a user's own policy."""

    bonus: float = 1.0

    def init(self, key: Array, spec: jb.Spec) -> tuple[Array, Array]:
        return jnp.zeros(spec.arms), jnp.zeros(spec.arms)

    def select(self, key: Array, state: tuple[Array, Array], obs: jb.Observation) -> Array:
        pulls, total = state
        return jb.argmax(key, (total + self.bonus) / (pulls + 1))

    def update(
        self, key: Array, state: tuple[Array, Array], obs: jb.Observation, arm: Array, reward: Array
    ) -> tuple[Array, Array]:
        pulls, total = state
        return pulls.at[arm].add(1), total.at[arm].add(reward)


def speed() -> None:
    """Million pulls a second (mean regret), for 10 arms and 1,000 steps."""
    jb.simulate(jb.Optimistic(), jb.envs.GaussianTestbed(), steps=1, runs=1)  # so that imports count for nobody
    print_row(["Policy", "fused", "xla", "NumPy", "plain JAX", "fused: seconds to compile"], heading=True)
    for name, policy in POLICIES.items():
        slow = 16 if isinstance(policy, jb.BetaThompson) else 1
        compiling = race({"": simulate_job(policy, Size(10, 1, 1000), "fused")}, rounds=1)[""]
        found = race(
            {
                "fused": simulate_job(policy, Size(10, 200_000 // slow, 1000), "fused"),
                "xla": simulate_job(policy, Size(10, 8192 // slow, 1000), "xla"),
                "NumPy": numpy_job(policy, Size(10, 1024 if slow > 1 else 4096, 1000)),
                "plain JAX": plain_jax_job(policy, Size(10, 2048 // slow, 1000)),
            }
        )
        cells = [f"{timing.million_pulls_a_second:.3g} ({timing.mean_regret:.0f})" for timing in found.values()]
        print_row([name, *cells, f"{compiling.first_seconds - compiling.best_seconds:.2f}"])


def own() -> None:
    """A user's own policy, against UCB."""
    size = Size(10, 200_000, 1000)
    found = race({"own": simulate_job(Optimist(), size, "fused"), "UCB": simulate_job(POLICIES["UCB"], size, "fused")})
    print(f"Optimist takes {found['own'].best_seconds / found['UCB'].best_seconds:.2f} of UCB's time.")


def optimisers() -> None:
    """PolicyGradient on the fused engine, for 10 arms and 1,000 steps."""
    size = Size(10, 100_000, 1000)
    policies = {
        "GradientBandit": jb.GradientBandit(),
        "PolicyGradient, SGD": jb.PolicyGradient(),
        "PolicyGradient, Adam": jb.PolicyGradient(0.03, optax.adam),
    }
    found = race({name: simulate_job(policy, size, "fused") for name, policy in policies.items()})
    print_row(["Policy", "Million pulls a second", "Time against GradientBandit"], heading=True)
    for name, timing in found.items():
        print_row([name, timing.million_pulls_a_second, timing.best_seconds / found["GradientBandit"].best_seconds])


def contextual() -> None:
    """Million pulls a second (mean regret) on envs.Linear, for 1,000 steps."""
    print_row(["Policy", "Arms × features", "fused", "NumPy", "fused / NumPy"], heading=True)
    for policy, (arms, features) in itertools.product([jb.LinUCB(), jb.LinThompson()], [(10, 8), (3, 3), (7, 32)]):
        env, runs = jb.envs.Linear(arms, features), 8192 // max(1, features // 8) ** 2
        ours, theirs = race(
            {
                "fused": simulate_job(policy, Size(arms, runs, 1000), "fused", env),
                "NumPy": numpy_linear_job(policy, Size(arms, max(128, runs // 16), 1000), features),
            }
        ).values()
        cells = [f"{timing.million_pulls_a_second:.3g} ({timing.mean_regret:.0f})" for timing in (ours, theirs)]
        print_row(
            [
                type(policy).__name__,
                f"{arms} × {features}",
                *cells,
                ours.million_pulls_a_second / theirs.million_pulls_a_second,
            ]
        )


def sizes() -> None:
    """Million pulls a second on the fused engine (times NumPy's), at other sizes."""
    print_row(["Arms", "Runs", "Steps", *POLICIES], heading=True)
    shapes = [
        (2, 10_000, 1000),
        (7, 333, 1000),
        (100, 1000, 500),
        (1000, 64, 1200),
        (10, 10, 20_000),
        (10, 200_000, 10),
    ]
    for size in map(Size._make, shapes):
        cells = []
        for policy in POLICIES.values():
            ours, theirs = race(
                {"fused": simulate_job(policy, size, "fused"), "NumPy": numpy_job(policy, size)}, 2
            ).values()
            cells.append(f"{ours.million_pulls_a_second:.3g} ({theirs.best_seconds / ours.best_seconds:.1f}×)")
        print_row([*(f"{number:,}" for number in size), *cells])


def _in_new_process(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def command() -> None:
    """The whole process of ``jaxbandit run parameter-study``."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["-m", "jaxbandit", "run", "parameter-study", "--out", folder, "--overwrite"]
        print(f"{min(_in_new_process(*arguments) for _ in range(3)):.1f} s")


def memory() -> None:
    """ε-greedy on 10 arms, for 100,000 runs of 100,000 steps."""
    study = "import jaxbandit as jb; jb.simulate(jb.EpsilonGreedy(), jb.envs.GaussianTestbed(), steps=1e5, runs=1e5)"
    seconds = _in_new_process("-c", study)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{seconds:.0f} s, and {peak / 1e6:.0f} MB at the peak")


# Memory goes first, because a child process's peak counts this one's, and that of any earlier child.
PARTS = {part.__name__: part for part in (memory, command, speed, own, optimisers, contextual, sizes)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    jax.config.update("jax_platforms", "cpu")
    for name, part in PARTS.items():
        if name in chosen:
            print(f"\n{part.__doc__}")
            part()
