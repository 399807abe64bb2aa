"""One run as a log, for off-policy tools."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax

from jaxbandit.core import keys
from jaxbandit.core.base import Environment, Policy
from jaxbandit.core.checks import whole_number
from jaxbandit.core.keys import Purpose, step_key
from jaxbandit.core.settings import is_claim_current, parts_of
from jaxbandit.engine import contract
from jaxbandit.engine.rollout import check_pulls, whole_run
from jaxbandit.engine.step import Pull, Run, States


def log(
    policy: Policy, env: Environment, *, steps: int, seed: int = 0, run: int = 0, draws: int = 1000
) -> pd.DataFrame:
    """Replay one run of ``simulate(policy, env, seed=seed)``, with the chance that each choice had.

    The propensity is from the policy's `probabilities`. If it has none, or has inherited them but replaced `select`, it
    is the share of `draws` repeats of the choice that agree, with the real one among them. That is never 0, and its
    inverse is nearly unbiased.

    Returns:
        A row for each step, with the columns `step`, `context_0` and so on if there is a context, `arm`, `reward` and
        `propensity`. `export` writes it as CSV.

    >>> import jaxbandit as jb
    >>> log(jb.EpsilonGreedy(1.0), jb.envs.Bernoulli([1, 1, 1, 1]), steps=2)["propensity"].tolist()
    [0.25, 0.25]
    """
    contract.check_pair(policy, env)
    draws = whole_number("draws", draws, 2, 1_000_000)
    chosen_by = [part for part in parts_of(policy) if isinstance(part, Policy)]
    is_known = hasattr(policy, "probabilities") and all(
        is_claim_current(part, "probabilities", "select") or not hasattr(part, "probabilities") for part in chosen_by
    )

    def propensity(played: Run, states: States, t: Array, pull: Pull) -> Array:
        state, obs = states.policy, played.observation(states, t)

        def estimated() -> Array:
            repeats = jax.random.split(step_key(played.key, t, Purpose.PROPENSITY), draws - 1)
            arms = jax.vmap(lambda key: played.player.select(key, state, obs))(repeats)
            return (1.0 + jnp.sum(arms == pull.arm, dtype=float)) / draws

        if not is_known:
            return estimated()
        exact = jnp.asarray(played.player.probabilities(state, obs), float)[pull.arm]
        return lax.cond(exact > 0, lambda: exact, estimated)

    spec, pulls, propensities, _ = whole_run(policy, env, keys.run_key(seed, run), steps, propensity)
    check_pulls(policy, env, spec, pulls)
    columns: dict[str, Any] = {"step": np.arange(1, spec.steps + 1)}
    if pulls.context is not None:
        columns |= {f"context_{n}": feature for n, feature in enumerate(np.asarray(pulls.context).T)}
    return pd.DataFrame(
        columns | jax.device_get({"arm": pulls.arm, "reward": pulls.reward}) | {"propensity": np.asarray(propensities)}
    )
