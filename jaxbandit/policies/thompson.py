"""Thompson sampling: draw each arm's mean from its posterior, and pull the highest."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.core import draws
from jaxbandit.core.base import Observation, Spec
from jaxbandit.core.beta_draws import beta_odds, gamma_scale
from jaxbandit.core.checks import FINITE, POSITIVE, PROBABILITY, whole_numbers
from jaxbandit.core.choice import Lottery, argmax, argmax_probabilities
from jaxbandit.core.derivatives import safe_sqrt
from jaxbandit.core.settings import setting
from jaxbandit.policies.averaging import Memory, untried_first
from jaxbandit.policies.bayesian import PRIOR_STD, Bayesian, Believing
from jaxbandit.policies.best_arm import best_chances
from jaxbandit.policies.posteriors import BetaPosterior, NormalPosterior, Posterior
from jaxbandit.policies.tally import Tally


def highest_draw(key: Array, posterior: Posterior, obs: Observation) -> Array:
    draw_key, tie_key = jax.random.split(key)
    return argmax(tie_key, untried_first(posterior.draw_ranks(draw_key), posterior.is_proper, obs))


def _draw_chances(posterior: Posterior, obs: Observation) -> Array:
    first = argmax_probabilities(untried_first(jnp.zeros(posterior.mean.shape), posterior.is_proper, obs))
    return jnp.where(posterior.is_proper.all(), best_chances(posterior), first)


class _Thompson(Believing):
    def probabilities(self, state: Memory, obs: Observation) -> Array:
        """Return each arm's chance of being the best, to 10⁻³ or better. It is NaN for a Beta shape far below ½."""
        return _draw_chances(self._posterior(state), obs)


class BetaThompson(_Thompson):
    """Thompson sampling for rewards from 0 to 1, with exact draws from

        Beta(alpha + successes, beta + failures)

    Thompson (1933). A reward r between 0 and 1 counts as r of a success and 1 − r of a failure. No first pulls are
    forced.

    Args:
        alpha, beta: The prior, which is never forgotten. Both are above 0.
    """

    alpha: float = setting(1.0, POSITIVE)
    beta: float = setting(1.0, POSITIVE)
    reward_range: ClassVar = (0.0, 1.0)

    def digest(self, tally: Tally, spec: Spec) -> tuple[BetaPosterior, tuple[Array, Array]]:
        posterior = BetaPosterior.after(tally, self.alpha, self.beta)
        return posterior, (gamma_scale(posterior.alpha), gamma_scale(posterior.beta))

    def _posterior(self, state: Memory) -> BetaPosterior:
        return state.values[0]

    def select(self, key: Array, state: Memory, obs: Observation) -> Array:
        (draw_key, tie_key), ((alpha, beta), scales) = jax.random.split(key), state.values
        return argmax(tie_key, beta_odds(draw_key, alpha, beta, scales))


class GaussianThompson(_Thompson):
    """Thompson sampling with a normal prior and normal noise of known size.

    With k = (noise_std / prior_std)², an arm's posterior is

        Normal((k · prior_mean + total reward) / (k + pulls), noise_std² / (k + pulls))

    Args:
        prior_mean: Finite.
        prior_std: Above 0. ``inf`` is the flat prior, under which untried arms come first.
        noise_std: Above 0.
    """

    prior_mean: float = setting(0.0, FINITE)
    prior_std: float = setting(1.0, PRIOR_STD)
    noise_std: float = setting(1.0, POSITIVE)

    def digest(self, tally: Tally, spec: Spec) -> NormalPosterior:
        return NormalPosterior.after(tally, self.prior_mean, self.prior_std, self.noise_std)

    def select(self, key: Array, state: Memory, obs: Observation) -> Array:
        return highest_draw(key, state.values, obs)


class TopTwoThompson(Bayesian):
    """Draw a leader as Thompson sampling does. Pull it with chance `leader_share`, and otherwise pull a challenger:
    the first other arm to win when the draw is repeated.

    Russo (2016). It is for finding the best arm, and its regret is linear. For its other settings, see `Bayesian`.

    The wait for another winner grows exponentially with the pulls. So when the other arms' total weight w is under
    1 / `redraws`, or that many redraws have failed, the challenger is drawn in proportion to

        w = exp(−W) / (√(πW) + √(πW + 4)),   which is close to the chance of beating the leader, Φ(−√(2W))

    W is the transportation cost of Shang, de Heide, Kaufmann, Ménard and Valko (2020): the least total of pulls × KL
    divergence that would lift an arm's posterior mean to the leader's, with the prior counted as pulls. It is 0 for a
    mean that is higher already.

    Args:
        leader_share: From 0 to 1. Russo calls it β.
        redraws: More make it closer to exact, and slower.
    """

    leader_share: float = setting(0.5, PROBABILITY)
    redraws: int = setting(32, whole_numbers(0, 1_000_000))

    def select(self, key: Array, state: Memory, obs: Observation) -> Array:
        leader_key, coin_key, challenger_key = jax.random.split(key, 3)
        leader = highest_draw(leader_key, state.values, obs)
        stays = draws.bernoulli(coin_key, self.leader_share) | ~state.values.is_proper.all()
        if state.spec.arms == 1:
            return leader
        return jnp.where(stays, leader, self._challenger(challenger_key, state.values, obs, leader, ~stays))

    def probabilities(self, state: Memory, obs: Observation) -> Array:
        posterior, arms = state.values, jnp.arange(state.spec.arms)
        best = _draw_chances(posterior, obs)

        def challengers(leader: Array) -> Array:
            logs, tries = self._fallback(posterior, leader)
            others = best.at[leader].set(0)
            succeeds = -jnp.expm1(tries * jnp.log1p(-jnp.minimum(others.sum(), 1 - jnp.finfo(best.dtype).epsneg)))
            return succeeds * others / jnp.maximum(others.sum(), 1e-18) + (1 - succeeds) * jax.nn.softmax(logs)

        mixed = self.leader_share * best + (1 - self.leader_share) * (best[:, None] * jax.vmap(challengers)(arms)).sum(
            0
        )
        return jnp.where(posterior.is_proper.all() & (arms.size > 1), mixed, best)

    def _fallback(self, posterior: Posterior, leader: Array) -> tuple[Array, Array]:
        """Return each arm's ln w, and how many redraws are worth trying first."""
        cost = jnp.where(posterior.mean < posterior.mean[leader], jnp.minimum(posterior.cost_to_meet(leader), 1e30), 0)
        logs = (-cost - jnp.log(safe_sqrt(math.pi * cost) + jnp.sqrt(math.pi * cost + 4))).at[leader].set(-jnp.inf)
        return logs, jnp.where(jnp.exp(logs).sum() * self.redraws >= 1, self.redraws, 0)

    def _challenger(self, key: Array, posterior: Posterior, obs: Observation, leader: Array, wanted: Array) -> Array:
        logs, tries = self._fallback(posterior, leader)
        tries = jnp.where(wanted, tries, 0)

        def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
            return state[0] + 1, highest_draw(jax.random.fold_in(key, state[0] + 1), posterior, obs)

        start = jnp.int32(0), leader
        _, winner = lax.while_loop(lambda state: (state[1] == leader) & (state[0] < tries), redraw, start)
        return jnp.where(winner != leader, winner, Lottery.softmax(logs).sample(jax.random.fold_in(key, 0)))
