"""Policies that choose by their posteriors, and the two that do so without chance."""

import abc
import math
from dataclasses import KW_ONLY
from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandit.core.base import Observation, Spec
from jaxbandit.core.checks import FINITE, POSITIVE, Interval, one_of
from jaxbandit.core.choice import argmax, argmax_probabilities
from jaxbandit.core.families import FAMILIES
from jaxbandit.core.settings import setting
from jaxbandit.policies.averaging import Averaging, Memory, assuming, untried_first
from jaxbandit.policies.posteriors import BetaPosterior, NormalPosterior, Posterior
from jaxbandit.policies.tally import Tally

PRIOR_STD = Interval(low=0, open_low=True, infinite=True)
_CONJUGATE = ("bernoulli", "gaussian")


class Believing(Averaging):
    """Its digest is a posterior."""

    always_shown: ClassVar = ()

    def posterior(self, state: Memory) -> Posterior:
        """Return each arm's two Beta parameters, or else its normal mean and standard deviation."""
        return self._posterior(state)

    def _posterior(self, state: Memory) -> Posterior:
        """Return the one that `select` reads, whatever a subclass makes of `posterior`."""
        return state.values

    def recommendation_scores(self, state: Memory, obs: Observation) -> Array:
        posterior = self._posterior(state)
        return jnp.where(posterior.is_proper, posterior.mean, -jnp.inf)


class Bayesian(Believing):
    """Has Beta or normal posteriors, whichever suits the environment.

    Args:
        family: ``"bernoulli"`` or ``"gaussian"``. By default, the environment's.
        alpha, beta: The prior for rewards from 0 to 1.
        prior_mean, prior_std: The prior for Gaussian rewards. The default is flat, so untried arms come first.
        noise_std: Of Gaussian rewards. By default, the environment's.
    """

    _: KW_ONLY
    family: str | None = setting(None, partial(one_of, options=_CONJUGATE), static=True)
    alpha: float = setting(1.0, POSITIVE)
    beta: float = setting(1.0, POSITIVE)
    prior_mean: float = setting(0.0, FINITE)
    prior_std: float = setting(math.inf, PRIOR_STD)
    noise_std: float | None = setting(None, POSITIVE)

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return FAMILIES[self.family] if self.family else None

    def init(self, key: Array, spec: Spec) -> Memory:
        return super().init(key, assuming(self, spec, "family", _CONJUGATE))

    def digest(self, tally: Tally, spec: Spec) -> Posterior:
        if spec.family == "bernoulli":
            return BetaPosterior.after(tally, self.alpha, self.beta)
        return NormalPosterior.after(tally, self.prior_mean, self.prior_std, spec.noise_std)


class _Scoring(Bayesian):
    @abc.abstractmethod
    def _index(self, state: Memory, obs: Observation) -> Array: ...

    def scores(self, state: Memory, obs: Observation) -> Array:
        return untried_first(self._index(state, obs), state.values.is_proper, obs)

    def select(self, key: Array, state: Memory, obs: Observation) -> Array:
        return argmax(key, self.scores(state, obs))

    def probabilities(self, state: Memory, obs: Observation) -> Array:
        return argmax_probabilities(self.scores(state, obs))


class BayesGreedy(_Scoring):
    """Pull the arm with the highest posterior mean. It never explores on purpose, so its regret is linear.

    The greedy baseline of Russo, Van Roy, Kazerouni, Osband and Wen (2018). For its settings, see `Bayesian`.
    """

    def _index(self, state: Memory, obs: Observation) -> Array:
        return state.values.mean


class BayesUCB(_Scoring):
    """Pull the arm whose posterior has the highest quantile at the level

        max(½, 1 − 1 / (t · max(1, ln T)ᶜ)),   where T is the horizon

    Kaufmann, Cappé and Garivier (2012), who prove their bound for c = 5 and advise c = 0. The quantiles are exact.
    For its other settings, see `Bayesian`; `alpha` and `beta` must be at least ½.

    Args:
        c: From 0 to 10.
    """

    c: float = setting(0.0, Interval(low=0, high=10))
    _: KW_ONLY
    alpha: float = setting(1.0, Interval(low=0.5))
    beta: float = setting(1.0, Interval(low=0.5))

    def _index(self, state: Memory, obs: Observation) -> Array:
        posterior, tally = state.values, state.tally
        if obs.pending is not None:  # they count as if they had paid the posterior mean
            awaited = Tally.of(tally.pulls + obs.pending, tally.rewards.total + obs.pending * posterior.mean)
            posterior = self.digest(awaited, state.spec)
        log_horizon = jnp.maximum(jnp.log(self.remembered(state.spec.steps)), 1)
        tail = jnp.exp(-self.c * jnp.log(log_horizon)) / self.remembered(obs.t)
        return posterior.upper_quantile(jnp.minimum(tail, 0.5))
