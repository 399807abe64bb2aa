"""Policies that keep preferences, choose by their softmax, and climb the gradient of expected reward."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.checks import NON_NEGATIVE, one_of
from jaxbandit.core.choice import Lottery
from jaxbandit.core.derivatives import with_derivative_of
from jaxbandit.core.errors import InputError
from jaxbandit.core.schedules import Rate, check_schedules, rate, value_at
from jaxbandit.core.settings import Packed, setting
from jaxbandit.core.sums import Sum

_BASELINE = partial(one_of, options=("past", "inclusive", "none"))


class Earnings(NamedTuple):
    rewards: Sum
    pulls: Array

    @classmethod
    def none(cls) -> "Earnings":
        return cls(Sum.full(), jnp.zeros((), np.int32))

    def add(self, reward: Array, baseline: str) -> tuple["Earnings", Array]:
        """Count a reward. Return the new earnings, and the reward less the baseline."""
        after = Earnings(self.rewards.add(reward), self.pulls + 1)
        if baseline == "past":
            return after, jnp.where(self.pulls > 0, reward - self.rewards.total / jnp.maximum(self.pulls, 1), 0)
        return after, reward - after.rewards.total / after.pulls if baseline == "inclusive" else reward


class GradientState(NamedTuple):
    preferences: Array
    carry: Array  # what rounding left out of `preferences`, whose late steps are below float32's spacing
    earnings: Earnings


class GradientBandit(Policy):
    """Choose by a softmax π over preferences H, and climb the gradient of expected reward.

        H(a) ← H(a) + step_size · (reward − baseline) · (1[a = arm] − π(a))

    Sutton and Barto (2018), section 2.8. `theory.check_gradient` compares this with ``jax.grad``.

    Args:
        step_size: At least 0, or an optax schedule.
        baseline: ``"past"`` is the mean of earlier rewards (the first reward, at the first step), which leaves the
            gradient unbiased. ``"inclusive"`` counts the current reward too, as the book's figures do, which shrinks
            the expected step by 1 − 1/t. ``"none"`` is 0.
    """

    step_size: Rate = rate(0.1, NON_NEGATIVE)
    baseline: str = setting("past", _BASELINE, static=True)
    always_shown: ClassVar = ("step_size",)

    def init(self, key: Array, spec: Spec) -> GradientState:
        check_schedules(self, spec.steps)
        return GradientState(*Sum.full(spec.arms), earnings=Earnings.none())

    def select(self, key: Array, state: GradientState, obs: Observation) -> Array:
        return Lottery.softmax(state.preferences).sample(key)

    def probabilities(self, state: GradientState, obs: Observation) -> Array:
        return Lottery.softmax(state.preferences).probabilities()

    def recommendation_scores(self, state: GradientState, obs: Observation) -> Array:
        return state.preferences

    def update(self, key: Array, state: GradientState, obs: Observation, arm: Array, reward: Array) -> GradientState:
        earnings, advantage = state.earnings.add(reward, self.baseline)
        when_chosen = Lottery.softmax(state.preferences) if obs.probabilities is None else Lottery(obs.probabilities)
        change = when_chosen.log_gradient(arm, value_at(self.step_size, obs.t) * advantage)
        return GradientState(*Sum(state.preferences, state.carry).add(change), earnings=earnings)


class PolicyGradientState(NamedTuple):
    preferences: Any  # (arms,) with no context, (arms, features) with one, or a network's weights
    carry: Any
    earnings: Earnings
    optimizer: optax.OptState
    architecture: Packed | None  # a network, less its weights


def _optimizer_factory(name: str, value: Any) -> None:
    if not callable(value):
        raise InputError(f"{name} must be a function of the step size, such as optax.adam, and not optax.adam(0.1)")


def _packed(network: Any) -> Packed | None:
    return None if network is None else Packed.of(network)


def _network(name: str, packed: Packed) -> None:
    if not callable(value := packed.unpacked()):
        raise InputError(f"{name} must be an equinox module, or a function (key, spec) that makes one; not {value!r}")


class PolicyGradient(Policy):
    """`GradientBandit` by automatic differentiation, with any optax optimiser and preferences that may use a context.

    The optimiser climbs ``jax.grad`` of

        (reward − baseline) · ln π(arm) + entropy · H(π)

    where H is the entropy in nats. This is REINFORCE (Williams, 1992). With SGD and no context it takes the same steps
    as `GradientBandit`, but for rounding.

    Args:
        step_size: At least 0, or an optax schedule.
        optimizer: A function from the step size to an optax optimiser, such as ``optax.adam`` or
            ``functools.partial(optax.sgd, momentum=0.9)``. The step size stays a number that can be swept.
        baseline: As in `GradientBandit`. It does not look at the context.
        entropy: The weight of a bonus for staying undecided.
        network: An equinox module from the context to one preference for each arm, or a function ``(key, spec)`` that
            makes one for each run. By default preferences start at 0, and are linear in the context if there is one.
    """

    step_size: Rate = rate(0.1, NON_NEGATIVE)
    optimizer: Callable[[Any], optax.GradientTransformation] = setting(optax.sgd, _optimizer_factory, static=True)
    baseline: str = setting("past", _BASELINE, static=True)
    entropy: float = setting(0.0, NON_NEGATIVE)
    network: Any = eqx.field(default=None, converter=_packed, metadata={"check": _network})
    always_shown: ClassVar = ("step_size",)

    def init(self, key: Array, spec: Spec) -> PolicyGradientState:
        check_schedules(self, spec.steps)
        if self.network is None:
            weights, architecture = jnp.zeros((spec.arms, spec.features) if spec.features else spec.arms), None
        else:
            weights, rest = eqx.partition(self._checked_network(key, spec), eqx.is_inexact_array)
            weights, architecture = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), weights), Packed.of(rest)
        try:
            optimizer = self.optimizer(self.step_size).init(weights)
        except (TypeError, AttributeError) as error:
            raise InputError(f"PolicyGradient: optimizer(step_size) must make an optax optimiser ({error})") from error
        carry = jax.tree.map(jnp.zeros_like, weights)
        return PolicyGradientState(weights, carry, Earnings.none(), optimizer, architecture)

    def _checked_network(self, key: Array, spec: Spec) -> Any:
        features = spec.features_for("PolicyGradient with a network")
        network = self.network.unpacked()
        wanted = (
            f"PolicyGradient: network must map a context of {features} features to preferences for {spec.arms} arms"
        )
        try:
            made: Any = network if isinstance(network, eqx.Module) else network(key, spec)
            shape = jnp.shape(eqx.filter_eval_shape(made, jnp.zeros(features)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{wanted}, or be a function (key, spec) that makes one; it fails: {error}") from error
        if shape != (spec.arms,):
            raise InputError(f"{wanted}, but it gives an array of shape {shape}")
        return made

    def _logits(self, weights: Any, state: PolicyGradientState, obs: Observation) -> Array:
        if state.architecture is not None:
            return eqx.combine(weights, state.architecture.unpacked())(obs.context)
        if weights.ndim == 1:
            return weights
        # Not `@`: XLA's matrix product can round equal rows differently, and so break ties between arms.
        return (weights * obs.context_for("PolicyGradient", weights.shape[1])).sum(axis=1)

    def select(self, key: Array, state: PolicyGradientState, obs: Observation) -> Array:
        return Lottery.softmax(self._logits(state.preferences, state, obs)).sample(key)

    def probabilities(self, state: PolicyGradientState, obs: Observation) -> Array:
        return Lottery.softmax(self._logits(state.preferences, state, obs)).probabilities()

    def recommendation_scores(self, state: PolicyGradientState, obs: Observation) -> Array:
        return self._logits(state.preferences, state, obs)

    def update(
        self, key: Array, state: PolicyGradientState, obs: Observation, arm: Array, reward: Array
    ) -> PolicyGradientState:
        earnings, advantage = state.earnings.add(reward, self.baseline)

        def loss(weights: Any) -> Array:
            logits = self._logits(weights, state, obs)
            shifted = logits - jax.lax.stop_gradient(logits.max())
            odds = jnp.exp(shifted)
            log_total = jnp.log(odds.sum())
            entropy = log_total - odds @ jnp.where(odds > 0, shifted, 0) / odds.sum()
            if obs.probabilities is not None:  # this has the gradient that ln Σ odds had when the choice was made
                log_total = obs.probabilities @ shifted
            return -(advantage * (shifted[arm] - log_total) + self.entropy * entropy)

        value, gradient = jax.value_and_grad(loss)(state.preferences)

        def optimised(gradient: Any) -> Any:
            update = optax.with_extra_args_support(self.optimizer(self.step_size)).update
            extras = {"value": value, "grad": gradient, "value_fn": loss}  # for line searches
            return update(gradient, state.optimizer, state.preferences, **extras)

        # Adam and its kin take the root of squared gradients, whose derivative is NaN where those are all 0.
        nudged = jax.tree.map(lambda slope: slope + 1e-15 * (slope == 0), gradient)
        changes, optimizer = with_derivative_of(optimised(gradient), optimised(nudged))
        sums = jax.tree.map(lambda *leaves: Sum(*leaves[:2]).add(leaves[2]), state.preferences, state.carry, changes)
        weights, carry = jax.tree.transpose(jax.tree.structure(changes), None, sums)
        return PolicyGradientState(weights, carry, earnings, optimizer, state.architecture)
