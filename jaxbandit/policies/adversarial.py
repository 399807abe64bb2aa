"""Policies for rewards from 0 to 1 that need follow no law. Each divides a reward by the chance that its arm had."""

import abc
import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.checks import FRACTION, one_of
from jaxbandit.core.choice import Lottery, exploring_probabilities
from jaxbandit.core.derivatives import with_derivative_of
from jaxbandit.core.settings import setting
from jaxbandit.core.sums import Sum


class _Weighting(Policy):
    always_shown: ClassVar = ()
    reward_range: ClassVar = (0.0, 1.0)

    @abc.abstractmethod
    def probabilities(self, state: Any, obs: Observation) -> Array: ...

    def select(self, key: Array, state: Any, obs: Observation) -> Array:
        return Lottery(self.probabilities(state, obs)).sample(key)

    def when_chosen(self, state: Any, obs: Observation) -> Array:
        return self.probabilities(state, obs) if obs.probabilities is None else obs.probabilities

    def recommendation_scores(self, state: Any, obs: Observation) -> Array:
        return self.probabilities(state, obs)


class Exp3State(NamedTuple):
    logs: Sum
    weights: Array  # exp(logs), kept because only one changes in a step
    spec: Spec


class Exp3(_Weighting):
    """With K arms, pull arm a with chance p(a), and raise its weight:

        p(a) = (1 − gamma) · w(a) / Σ w + gamma / K
        w(arm) ← w(arm) · exp(gamma · reward / (K · p(arm)))

    Auer, Cesa-Bianchi, Freund and Schapire (2002). Its regret against the best single arm is of order √(KT ln K).

    Args:
        gamma: Above 0 and at most 1. By default min(1, √(K ln K / ((e − 1) T))), for a horizon of T.
    """

    gamma: float | None = setting(None, FRACTION)

    def _gamma(self, spec: Spec) -> float:
        tuned = math.sqrt(spec.arms * math.log(spec.arms) / ((math.e - 1) * spec.steps))
        return min(1, tuned) if self.gamma is None else self.gamma

    def init(self, key: Array, spec: Spec) -> Exp3State:
        return Exp3State(Sum.full(spec.arms), jnp.ones(spec.arms), spec)

    def probabilities(self, state: Exp3State, obs: Observation) -> Array:
        return exploring_probabilities(self._gamma(state.spec), state.weights * (1 / state.weights.sum()))

    def update(self, key: Array, state: Exp3State, obs: Observation, arm: Array, reward: Array) -> Exp3State:
        spec = state.spec
        logs, raised = state.logs.add_at(
            arm, self._gamma(spec) / spec.arms * reward / self.when_chosen(state, obs)[arm]
        )
        weights = state.weights.at[arm].set(jnp.exp(raised))

        def rescaled() -> Exp3State:
            lowered = logs.add_exactly(-raised)
            return Exp3State(lowered, jnp.exp(lowered.total), spec)

        return lax.cond(raised > 16, rescaled, lambda: Exp3State(logs, weights, spec))


class Exp3SState(NamedTuple):
    weights: Sum  # they add up to 1
    spec: Spec


class Exp3S(_Weighting):
    """`Exp3` that shares some weight among all arms at each step, so that it can follow a best arm that changes.

        w(a) ← w(a) · exp(gamma · 1[a = arm] · reward / (K · p(arm))) + e · alpha / K · Σ w

    Auer, Cesa-Bianchi, Freund and Schapire (2002), section 8.

    Args:
        gamma: Above 0 and at most 1. By default min(1, √(K ln(KT) / T)), for a horizon of T.
        alpha: Above 0 and at most 1. By default 1 / T.
    """

    gamma: float | None = setting(None, FRACTION)
    alpha: float | None = setting(None, FRACTION)

    def _gamma(self, spec: Spec) -> float:
        tuned = math.sqrt(spec.arms * math.log(spec.arms * spec.steps) / spec.steps)
        return min(1, tuned) if self.gamma is None else self.gamma

    def init(self, key: Array, spec: Spec) -> Exp3SState:
        return Exp3SState(Sum.full(spec.arms, 1 / spec.arms), spec)

    def probabilities(self, state: Exp3SState, obs: Observation) -> Array:
        return exploring_probabilities(self._gamma(state.spec), state.weights.total)

    def update(self, key: Array, state: Exp3SState, obs: Observation, arm: Array, reward: Array) -> Exp3SState:
        spec, weights = state.spec, state.weights.total
        growth = weights[arm] * jnp.expm1(self._gamma(spec) / spec.arms * reward / self.when_chosen(state, obs)[arm])
        shared = math.e * (1 / spec.steps if self.alpha is None else self.alpha)
        gains = jnp.full(spec.arms, shared / spec.arms, float).at[arm].add(growth)
        excess = growth + shared + (weights.sum() - 1)
        return Exp3SState(state.weights.add((gains - weights * excess) * (1 / (1 + excess))), spec)


class TsallisState(NamedTuple):
    losses: Sum
    rounds: Array
    offset: Array  # 1/√(the highest chance): the root that was last found, and the next search's start
    chances: Array


class TsallisINF(_Weighting):
    """With L each arm's estimated total loss, pull arm a with chance

        p(a) = 4 / (η · (L(a) − x))²,   where x makes them add up to 1
        L(a) ← L(a) + B(a) + 1[a = arm] · (1 − reward − B(a)) / p(a)

    Zimmert and Seldin (2021), with α = ½. It needs no horizon, and its regret is of order √(KT) against an adversary
    and ln T on fixed arms.

    Args:
        estimator: ``"importance"`` has η = 2 / √t and B = 0. ``"reduced"``, their reduced-variance estimator, has
            η = 4 / √t, and B = ½ for arms whose p is at least η².
    """

    estimator: str = setting("importance", partial(one_of, options=("importance", "reduced")), static=True)

    def init(self, key: Array, spec: Spec) -> TsallisState:
        arms = spec.arms
        return TsallisState(Sum.full(arms), jnp.ones((), np.int32), jnp.sqrt(float(arms)), jnp.full(arms, 1 / arms))

    def probabilities(self, state: TsallisState, obs: Observation) -> Array:
        return state.chances

    def update(self, key: Array, state: TsallisState, obs: Observation, arm: Array, reward: Array) -> TsallisState:
        scale, chances = 2.0 if self.estimator == "importance" else 4.0, self.when_chosen(state, obs)
        if self.estimator == "importance":
            losses, _ = state.losses.add_at(arm, (1 - reward) / chances[arm])
        else:
            baselines = jnp.where(chances * state.rounds >= scale**2, 0.5, 0)
            losses = state.losses.add(baselines.at[arm].add((1 - reward - baselines[arm]) / chances[arm]))
        behind = (losses.total - losses.total.min()) + losses.carry
        gaps = (behind - behind.min()) * (scale / 2 * lax.rsqrt(state.rounds + 1.0))
        offset = _normalising_offset(gaps, state.offset)
        weights = 1 / (gaps + offset) ** 2
        return TsallisState(losses, state.rounds + 1, offset, weights * (1 / weights.sum()))


def _normalising_offset(gaps: Array, guess: Array) -> Array:
    """Solve Σ (gaps + z)⁻² = 1 by Newton's method on that sum to the power −½, which is concave and nearly straight."""
    tolerance = math.sqrt(jnp.finfo(gaps.dtype).eps)

    def newton_step(gaps: Array, z: Array) -> Array:
        roots = 1 / (gaps + z)
        total = (roots * roots).sum()
        return total * (jnp.sqrt(total) - 1) / (roots * roots * roots).sum()

    def improve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        step = newton_step(lax.stop_gradient(gaps), state[0])
        return jnp.maximum(state[0] + step, 1), jnp.abs(step) > tolerance * state[0]

    root = lax.while_loop(lambda state: state[1], improve, (lax.stop_gradient(guess), jnp.bool_(True)))[0]
    return with_derivative_of(root, newton_step(gaps, root))  # from the root, one more step moves as the root does
