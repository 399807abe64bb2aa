"""Checks for your own policies and environments. Call them from your tests, or at the prompt."""

import functools
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxbandit import envs
from jaxbandit.core import draws, keys
from jaxbandit.core.base import Environment, Observation, Policy
from jaxbandit.core.checks import one_of
from jaxbandit.core.describing import label
from jaxbandit.core.errors import BanditError, FallbackWarning
from jaxbandit.core.settings import parts_of
from jaxbandit.engine import contract
from jaxbandit.engine.rollout import rollout, whole_run
from jaxbandit.engine.step import Pull, Run, States, situation, spec_of
from jaxbandit.envs.wrapping import Wrapper
from jaxbandit.fuse.hashing import hashed
from jaxbandit.policies.elimination import Uniform
from jaxbandit.results.agreement import disagreement
from jaxbandit.simulation.simulate import simulate

__all__ = ["ConformanceError", "check_environment", "check_policy"]

_RUNS, _STEPS, _DRAWS = 512, 42, 4096
_SIGMAS = 6  # so that sound code fails less than once in a million checks


class ConformanceError(BanditError, AssertionError):
    """A policy or environment failed checks. The message lists them."""


def check_policy(policy: Policy, env: Environment | None = None, *, skip: Collection[str] = ()) -> None:
    """Raise a `ConformanceError` unless `policy` passes these checks:

    - ``runs``: It simulates without an error, and gives the same bits twice.
    - ``pure``: Tracing it twice gives the same run, as Python's random numbers or a counter would not.
    - ``fused``: The fused engine compiles it, and plays the same runs as the xla engine.
    - ``fair``: It favours no arm when all are made to pay alike, as ties broken by ``jnp.argmax`` would.
    - ``probabilities``: If it offers them, they add up to 1 and are those of `select`.

    Args:
        env: For every check. By default, three Bernoulli arms, in two cases if it needs a context.
        skip: Names of checks to leave out.

    >>> import jaxbandit as jb
    >>> check_policy(jb.UCB())
    """
    contract.check_kind("policy", policy, Policy)
    env = _suited(policy) if env is None else env
    checks = {
        **_pair_checks(policy, env),
        "fair": lambda: _fairness(policy, env),
        "probabilities": lambda: _probabilities(policy, env),
    }
    _run(label(policy), checks, skip)


def check_environment(env: Environment, *, skip: Collection[str] = ()) -> None:
    """Raise a `ConformanceError` unless `env` passes these checks, under random pulls:

    - ``runs``, ``pure``, ``fused``: As in `check_policy`.
    - ``means``: Each arm's rewards average its `expected_rewards`, and those match any `stationary_means`.
    - ``range``: Rewards lie in its `reward_range`, and a `one_hot_context` is one-hot.

    Runs have 42 steps, or as many as a shorter table has rows.

    >>> import jaxbandit as jb
    >>> check_environment(jb.envs.Poisson([0.5, 40]))
    """
    contract.check_kind("env", env, Environment)
    played = functools.cache(lambda: _played(env))
    checks = {
        **_pair_checks(Uniform(), env),
        "means": lambda: _means(env, *played()),
        "range": lambda: _range(env, *played()),
    }
    _run(label(env), checks, skip)


def _run(name: str, checks: Mapping[str, Callable[[], str | None]], skip: Collection[str]) -> None:
    skip = [skip] if isinstance(skip, str) else skip
    for check in skip:
        one_of("check", check, checks)
    failures = []
    for check, find_fault in checks.items():
        try:
            with warnings.catch_warnings(action="ignore", category=FallbackWarning):
                fault = None if check in skip else find_fault()
        except BanditError as error:
            fault = str(error)
        if fault:
            failures.append(f"\n- {check}: {fault}")
            if check == "runs":
                break  # the rest would only say so again
    if failures:
        raise ConformanceError(f"{name} failed:{''.join(failures)}")


def _suited(policy: Policy) -> Environment:
    """Return the plainest problem that `policy` accepts."""
    means = [0.3, 0.7, 0.5]
    options = envs.Bernoulli(means), envs.Associative([means, means[::-1]]), envs.Gaussian(means)
    for env in options:
        try:
            contract.check_pair(policy, env)
            jax.eval_shape(lambda env=env: Run(policy, env, keys.run_key(0, 0), spec_of(env, _STEPS)).start())
        except BanditError:
            continue
        return env
    return options[0]


def _steps_in(env: Environment) -> int:
    return min([_STEPS, *(len(part.rewards) for part in parts_of(env) if isinstance(part, envs.RewardTable))])


def _pair_checks(policy: Policy, env: Environment) -> dict[str, Callable[[], str | None]]:
    steps = _steps_in(env)

    def play(engine: str = "auto", env: Environment = env) -> xr.Dataset:
        return simulate(policy, env, steps=steps, runs=_RUNS, engine=engine)

    def runs() -> str | None:
        return None if play().equals(play()) else "two simulations with one seed differ"

    def pure() -> str | None:
        first, second = (
            hashed(jax.make_jaxpr(lambda key: rollout(policy, env, key, steps))(keys.run_key(0, 0)))[0]
            for _ in range(2)
        )
        same = first == second
        return None if same else "it changes each time it is traced; draw from the key, and keep counters in the state"

    def fused() -> str | None:
        found = disagreement(play, functools.partial(play, env=_Untied(env)))
        return found and f"the engines disagree, so rounding decides too much: {found}"

    return {"runs": runs, "pure": pure, "fused": fused}


class _Untied(Wrapper):
    """`env`, but with no two rewards quite alike."""

    def reward(self, key: jax.Array, state: Any, obs: Observation, arm: jax.Array) -> jax.Array:
        noise_key, key = jax.random.split(key)
        reward, (low, high) = self.env.reward(key, state, obs, arm), self.reward_range or (None, None)
        return jnp.clip(reward + 1e-3 * (jnp.clip(jax.random.uniform(noise_key), low, high) - reward), low, high)


class _Levelled(Wrapper):
    """`env`, with its contexts, rewards and delays, but each arm pulls one of its arms at random."""

    def _any_arm(self, key: jax.Array, state: Any, obs: Observation) -> jax.Array:
        return draws.to_index(draws.words(key), self.expected_rewards(state, obs).size)

    def stationary_means(self) -> None:
        return None

    def reward(self, key: jax.Array, state: Any, obs: Observation, arm: jax.Array) -> jax.Array:
        arm_key, key = jax.random.split(key)
        return self.env.reward(key, state, obs, self._any_arm(arm_key, state, obs))

    def expected_rewards(self, state: Any, obs: Observation) -> jax.Array:
        return jnp.zeros(jnp.shape(self.env.expected_rewards(state, obs)))

    def advance(self, key: jax.Array, state: Any, obs: Observation, arm: jax.Array) -> Any:
        arm_key, key = jax.random.split(key)
        return self.env.advance(key, state, obs, self._any_arm(arm_key, state, obs))


def _fairness(policy: Policy, env: Environment) -> str | None:
    steps = _steps_in(env)
    results = simulate(policy, _Levelled(env), steps=steps, runs=_DRAWS)
    pulls, errors = results["pulls"].values.ravel(), results["pulls_sem"].values.ravel()
    rarest = np.sqrt(steps / pulls.size / _DRAWS) * (pulls.size > steps)  # among many arms, one may be missed by chance
    if np.all(np.abs(pulls - steps / pulls.size) <= _SIGMAS * np.maximum(errors, rarest) + 1e-6):
        return None
    unless = ", or skip this check if the context tells the arms apart" * bool(spec_of(env, steps).features)
    spread = f"from {pulls.min():.3g} to {pulls.max():.3g} pulls on average"
    return f"arms that all pay alike got {spread}; break ties with jb.argmax{unless}"


def _probabilities(policy: Policy, env: Environment) -> str | None:
    if not hasattr(policy, "probabilities"):
        return None
    spec = spec_of(env, steps := _steps_in(env))

    def claimed(run: Run, states: States, t: jax.Array, _: Pull) -> jax.Array:
        return run.player.probabilities(states.policy, run.observation(states, t))

    pulls, chances = _many_runs(policy, env, _RUNS, claimed)
    arms = pulls.arm
    if chances.shape != (_RUNS, steps, spec.arms):
        return f"they must be one for each of {spec.arms} arms, not an array of shape {chances.shape[2:]}"
    if not (np.all(chances >= 0) and np.allclose(chances.sum(axis=-1), 1, atol=1e-4)):
        return "they must be at least 0 and add up to 1"
    chosen = arms[..., None] == np.arange(spec.arms)
    if np.any(chosen & (chances == 0)):
        return "select chose an arm whose probability is 0"
    for group in (*np.eye(spec.arms, dtype=bool)[:32], chances > 1 / spec.arms):  # by arm, and for the favourites
        share = np.sum(chances * group, axis=-1, dtype=float)
        expected, count = share.sum(), np.sum(chosen & group)
        if abs(count - expected) > _SIGMAS * np.sqrt(np.abs(share * (1 - share)).sum() + 1):
            return f"select made {count:,} pulls of a kind for which they predict {expected:,.0f}"
    return None


def _played(env: Environment) -> tuple[Any, np.ndarray]:
    """Return many runs of random pulls, and the mean that each pull should have paid."""
    return _many_runs(Uniform(), env, _DRAWS, lambda run, states, t, pull: situation(env, states.env, t)[1][pull.arm])


def _many_runs(policy: Policy, env: Environment, runs: int, note: Callable[..., Any]) -> tuple[Any, Any]:
    steps = _steps_in(env)
    played = jax.vmap(lambda run: whole_run(policy, env, keys.run_key(0, run), steps, note)[1:3])
    return jax.device_get(jax.jit(played)(jnp.arange(runs)))


def _means(env: Environment, pulls: Any, means: np.ndarray) -> str | None:
    if (fixed := env.stationary_means()) is not None and not np.allclose(np.asarray(fixed)[pulls.arm], means):
        return "stationary_means differs from expected_rewards"
    groups = {f"arm {arm}": pulls.arm == arm for arm in np.unique(pulls.arm)[:32]}
    groups |= {"the pulls with the higher means": means > np.median(means)}
    for name, group in groups.items():
        if (count := group.sum()) < 100:
            continue
        excess, size = (pulls.reward - means)[group].astype(float), np.abs(means[group]).mean()
        rarest = 1 / count if env.reward_range else 0  # a rare reward may not have been seen at all
        if abs(excess.mean()) > _SIGMAS * (excess.std() / np.sqrt(count) + 3 * rarest) + 1e-5 * size:
            paid, claimed = pulls.reward[group].mean(dtype=float), means[group].mean(dtype=float)
            return f"{name} paid {paid:.4g} on average, but expected_rewards says {claimed:.4g}"
    return None


def _range(env: Environment, pulls: Any, means: np.ndarray) -> str | None:
    low, high = np.array(env.reward_range or (-np.inf, np.inf), pulls.reward.dtype)
    if pulls.reward.min() < low or pulls.reward.max() > high:
        return f"it paid from {pulls.reward.min():g} to {pulls.reward.max():g}, outside its reward_range"
    if env.one_hot_context:
        context = pulls.context
        if context is None or not (np.isin(context, (0, 1)).all() and (context.sum(axis=-1) == 1).all()):
            return "one_hot_context is set, but its context is not one-hot"
    return None
