"""What results say of an environment. Bounds rest on this, so nothing is claimed that may not hold."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core import keys
from jaxbandit.core.base import Environment
from jaxbandit.core.checks import MAX_STEPS
from jaxbandit.core.settings import is_built_in, is_claim_current, parts_of
from jaxbandit.engine import contract
from jaxbandit.engine.model import Skeleton, parted
from jaxbandit.engine.revisions import Revision, tracing_afresh, watch_of
from jaxbandit.engine.step import first_problem, reward_of, situation
from jaxbandit.results.schema import EACH_STEP, IN_HINDSIGHT, Problem

_DRAWS = 2**14


def problem_of(env: Environment, steps: int) -> Problem:
    contract.check_kind("env", env, Environment)
    means, noise_std = env.stationary_means(), env.known_noise_std()
    parts = [] if means is None else [part for part in parts_of(env) if isinstance(part, Environment)]
    if not all(is_claim_current(part, "stationary_means", "init", "expected_rewards", "advance") for part in parts):
        means = None
    return Problem(
        EACH_STEP if env.best_in_hindsight(steps) is None else IN_HINDSIGHT,
        contract.family_of(env) or "",
        np.nan if noise_std is None else float(np.asarray(noise_std)),
        np.empty(0) if means is None else np.asarray(means, float),
        "" if means is None else _distribution(env, parts),
        env.feedback_schedule() is not None,
    )


def _distribution(env: Environment, parts: list[Environment]) -> str:
    family = contract.family_of(env) or ""
    if all(is_built_in(type(part).reward) for part in parts):
        return family
    if family != "bernoulli":
        claims = ["reward_family", *["known_noise_std"] * (family == "gaussian")]
        return family if all(is_claim_current(part, claim, "reward") for part in parts for claim in claims) else ""
    # To policies, that family means any rewards from 0 to 1, so only the rewards themselves can tell.
    _, skeleton, numbers = parted(env)
    with tracing_afresh(revision := skeleton.revision()):
        rewards = np.asarray(_sampler(skeleton, revision)(numbers))
    watch_of(skeleton).settle()
    return (
        "bernoulli" if np.isin(rewards, (0, 1)).all() else "bounded" if ((rewards >= 0) & (rewards <= 1)).all() else ""
    )


@functools.lru_cache(maxsize=128)
def _sampler(skeleton: Skeleton, revision: Revision) -> Callable[[Any], Array]:
    def sample(numbers: Any) -> Array:
        env = skeleton.filled(numbers)
        state = first_problem(env, keys.run_key(0, 0))
        steps = jnp.asarray(np.geomspace(1, MAX_STEPS, _DRAWS).astype(np.int32))
        arms = situation(env, state, steps[0])[1].size

        def reward(turn: Array) -> Array:
            obs, _ = situation(env, state, steps[turn % _DRAWS])
            return reward_of(env, keys.run_key(1, turn), state, obs, turn % arms)

        return lax.map(reward, jnp.arange(max(_DRAWS, arms), dtype=np.int32), batch_size=64)

    return jax.jit(sample)
