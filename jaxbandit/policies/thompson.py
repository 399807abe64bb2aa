"""Thompson sampling: draw each arm's mean from its posterior, and pull the highest."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.checks import FINITE, POSITIVE, Interval
from jaxbandit.core.choice import argmax
from jaxbandit.core.settings import setting
from jaxbandit.core.sums import Sum
from jaxbandit.policies.tally import Tally


class BetaState(NamedTuple):
    successes: Sum
    failures: Sum


class BetaThompson(Policy):
    """Thompson sampling for rewards from 0 to 1, with exact draws from

        Beta(alpha + successes, beta + failures)

    Thompson (1933). A reward r between 0 and 1 counts as r of a success and 1 − r of a failure. No first pulls are
    forced.

    Args:
        alpha, beta: The prior. Both are above 0.
    """

    alpha: float = setting(1.0, POSITIVE)
    beta: float = setting(1.0, POSITIVE)
    always_shown: ClassVar = ()
    reward_range: ClassVar = (0.0, 1.0)

    def init(self, key: Array, spec: Spec) -> BetaState:
        return BetaState(Sum.full(spec.arms), Sum.full(spec.arms))

    def posterior(self, state: BetaState) -> tuple[Array, Array]:
        """Return each arm's two Beta parameters."""
        return self.alpha + state.successes.total, self.beta + state.failures.total

    def select(self, key: Array, state: BetaState, obs: Observation) -> Array:
        draw_key, tie_key = jax.random.split(key)
        return argmax(tie_key, draws.beta_log_odds(draw_key, *self.posterior(state)))

    def update(self, key: Array, state: BetaState, obs: Observation, arm: Array, reward: Array) -> BetaState:
        return BetaState(state.successes.add_at(arm, reward)[0], state.failures.add_at(arm, 1 - reward)[0])


class GaussianThompson(Policy):
    """Thompson sampling with a normal prior and normal noise of known size.

    With k = (noise_std / prior_std)², an arm's posterior is

        Normal((k · prior_mean + total reward) / (k + pulls), noise_std² / (k + pulls))

    Args:
        prior_mean: Finite.
        prior_std: Above 0. ``inf`` is the flat prior, under which untried arms come first.
        noise_std: Above 0.
    """

    prior_mean: float = setting(0.0, FINITE)
    prior_std: float = setting(1.0, Interval(low=0, open_low=True, infinite=True))
    noise_std: float = setting(1.0, POSITIVE)
    always_shown: ClassVar = ()

    def init(self, key: Array, spec: Spec) -> Tally:
        return Tally.empty(spec.arms)

    def posterior(self, state: Tally) -> tuple[Array, Array]:
        """Return each arm's posterior mean and standard deviation."""
        prior_pulls = jnp.minimum(self.noise_std / self.prior_std, 1e18) ** 2
        pulls = prior_pulls + state.counts.astype(float)
        weight = 1 / pulls
        mean = jnp.where(
            pulls > 0, prior_pulls * weight * self.prior_mean + weight * state.rewards.total, self.prior_mean
        )
        return mean, self.noise_std * jnp.sqrt(weight)

    def select(self, key: Array, state: Tally, obs: Observation) -> Array:
        draw_key, tie_key = jax.random.split(key)
        mean, std = self.posterior(state)
        return argmax(tie_key, jnp.where(std == jnp.inf, jnp.inf, mean + std * draws.normal(draw_key, mean.shape)))

    def update(self, key: Array, state: Tally, obs: Observation, arm: Array, reward: Array) -> Tally:
        return state.add(arm, reward)[0]
