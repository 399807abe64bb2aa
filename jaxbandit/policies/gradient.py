"""The gradient bandit."""

from functools import partial
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.checks import NON_NEGATIVE, one_of
from jaxbandit.core.choice import Softmax
from jaxbandit.core.settings import setting
from jaxbandit.core.sums import Sum


class GradientState(NamedTuple):
    preferences: Array
    carry: Array  # what rounding left out of `preferences`, whose late steps are below float32's spacing
    rewards: Sum
    pulls: Array


class GradientBandit(Policy):
    """Choose by a softmax π over preferences H, and climb the gradient of expected reward.

        H(a) ← H(a) + step_size · (reward − baseline) · (1[a = arm] − π(a))

    Sutton and Barto (2018), section 2.8.

    Args:
        step_size: At least 0.
        baseline: ``"past"`` is the mean of earlier rewards (the first reward, at the first step), which leaves the
            gradient unbiased. ``"inclusive"`` counts the current reward too, as the book's figures do, which shrinks
            the expected step by 1 − 1/t. ``"none"`` is 0.
    """

    step_size: float = setting(0.1, NON_NEGATIVE)
    baseline: str = setting("past", partial(one_of, options=("past", "inclusive", "none")), static=True)
    always_shown: ClassVar = ("step_size",)

    def init(self, key: Array, spec: Spec) -> GradientState:
        return GradientState(*Sum.full(spec.arms), rewards=Sum.full(), pulls=jnp.zeros((), np.int32))

    def select(self, key: Array, state: GradientState, obs: Observation) -> Array:
        return Softmax(state.preferences).sample(key)

    def probabilities(self, state: GradientState, obs: Observation) -> Array:
        return Softmax(state.preferences).probabilities()

    def update(self, key: Array, state: GradientState, obs: Observation, arm: Array, reward: Array) -> GradientState:
        rewards, pulls = state.rewards.add(reward), state.pulls + 1
        if self.baseline == "past":
            advantage = jnp.where(state.pulls > 0, reward - state.rewards.total / jnp.maximum(state.pulls, 1), 0)
        elif self.baseline == "inclusive":
            advantage = reward - rewards.total / pulls
        else:
            advantage = reward
        change = Softmax(state.preferences).log_gradient(arm, self.step_size * advantage)
        return GradientState(*Sum(state.preferences, state.carry).add(change), rewards=rewards, pulls=pulls)
