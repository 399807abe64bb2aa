"""What ``jaxbandit doctor`` checks and times on a device, most important first."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxbandit as jb
from jaxbandit.core.base import State
from jaxbandit.results.agreement import difference, disagreement

#: Returns whether it passed, and what there is to say.
Step: TypeAlias = Callable[[], tuple[bool, str]]

_STEPS, _RUNS = 1000, 2005  # the last warp is part full
_NORMAL, _BERNOULLI = jb.envs.GaussianTestbed(), jb.envs.BernoulliTestbed()
_CLASSICS = {
    "ε-greedy": (jb.EpsilonGreedy(), _NORMAL),
    "UCB": (jb.UCB(), _NORMAL),
    "the gradient bandit": (jb.GradientBandit(), _NORMAL),
    "Beta Thompson": (jb.BetaThompson(), _BERNOULLI),
}


class Optimist(jb.Policy):
    """A policy as a user would write it."""

    bonus: float = 1.0

    def init(self, key: jax.Array, spec: jb.Spec) -> State:
        return jnp.zeros(spec.arms), jnp.zeros(spec.arms)

    def select(self, key: jax.Array, state: State, obs: jb.Observation) -> jax.Array:
        return jb.argmax(key, (state[1] + self.bonus) / (state[0] + 1))

    def update(self, key: jax.Array, state: State, obs: jb.Observation, arm: jax.Array, reward: jax.Array) -> State:
        return state[0].at[arm].add(1), state[1].at[arm].add(reward)


_OTHERS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "a sweep of a user's policy": (jb.sweep(Optimist, bonus=[1, 2, 4]), _BERNOULLI, {"runs": 70}),
    "1,000 arms": (jb.UCB(), jb.envs.GaussianTestbed(1000), {"steps": 1200, "runs": 70}),
    "LinUCB": (jb.LinUCB(), jb.envs.Linear(), {"steps": 200}),
    "quantiles and a warm-up": (jb.KLUCB(), _BERNOULLI, {"quantiles": [0.1, 0.9], "warmup": 300, "record": 50}),
    "random delays": (jb.Exp3(), jb.envs.Delayed(_BERNOULLI, 5, spread="geometric"), {}),
    "totals that fade away": (jb.IMED(discount=0.9), jb.envs.Bernoulli([0.001, 0.002]), {"steps": 3000}),
}


def steps_for(device: Any, can_fuse: bool) -> Iterator[tuple[str, Step]]:
    is_gpu = can_fuse and device.platform != "cpu"
    for name, pair in _CLASSICS.items() if is_gpu else ():
        yield f"{name} plays the CPU's runs", partial(_plays_the_cpus_runs, device, *pair, {})
    for name, case in _OTHERS.items() if is_gpu else ():
        yield f"the CPU's runs, with {name}", partial(_plays_the_cpus_runs, device, *case)
    if is_gpu:
        yield "the CPU's runs, in float64", partial(_in_float64, device)
        yield "a study that is stopped carries on to the same results", partial(_carries_on, device)
    if can_fuse:
        yield "the engines agree", partial(_engines_agree, device)
    for name, pair in _CLASSICS.items() if is_gpu else list(_CLASSICS.items())[: int(can_fuse)]:
        yield f"{name}, fused", partial(_speed, device, *pair, "fused", 10**6 if is_gpu else 32_768)
    yield "ε-greedy, xla", partial(_speed, device, *_CLASSICS["ε-greedy"], "xla", 10**5 if is_gpu else 2048)


def _simulate(device: Any, policies: Any, env: Any, engine: str = "fused", **options: Any) -> xr.Dataset:
    return jb.simulate(
        policies, env, devices=device, engine=engine, **{"steps": _STEPS, "runs": _RUNS, "progress": False, **options}
    )


def _verdict(fault: str | None) -> tuple[bool, str]:
    return not fault, fault or ""


def _plays_the_cpus_runs(device: Any, policies: Any, env: Any, options: dict[str, Any]) -> tuple[bool, str]:
    ours, the_cpus = (_simulate(where, policies, env, **options) for where in (device, "cpu"))
    return _verdict(difference(ours, the_cpus, exact=True))


def _in_float64(device: Any) -> tuple[bool, str]:
    with jax.enable_x64():
        return _plays_the_cpus_runs(
            device, jb.EpsilonGreedy(discount=0.5), jb.envs.Bernoulli([0.001, 0.002]), {"steps": 3000}
        )


def _carries_on(device: Any) -> tuple[bool, str]:
    def stop(done: int, total: int) -> None:
        if done > total / 4:
            raise InterruptedError

    study = partial(_simulate, device, *_CLASSICS["ε-greedy"], steps=3 * 10**6)
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(InterruptedError):
            study(checkpoint=folder, progress=stop)
        reports: list[int] = []
        resumed = study(checkpoint=folder, progress=lambda done, _: reports.append(done))
    if not any(0 < done < _RUNS * 3 * 10**6 for done in reports[:2]):
        return False, "it did not start from where it had been stopped"
    return _verdict(None if resumed.identical(study()) else "they differ")


def _engines_agree(device: Any) -> tuple[bool, str]:
    return _verdict(disagreement(partial(_simulate, device, *_CLASSICS["ε-greedy"])))


def _speed(device: Any, policy: Any, env: Any, engine: str, runs: int) -> tuple[bool, str]:
    seconds = []
    for _ in range(3):  # the first may compile
        started = time.perf_counter()
        _simulate(device, policy, env, engine, runs=runs)
        seconds.append(time.perf_counter() - started)
    return True, f"{runs * _STEPS / np.min(seconds) / 1e6:,.0f} million pulls a second, with 10 arms"
