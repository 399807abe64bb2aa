"""Upper confidence bounds."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.checks import NON_NEGATIVE
from jaxbandit.core.choice import argmax, argmax_probabilities
from jaxbandit.core.settings import setting
from jaxbandit.policies.tally import Tally


class UCBState(NamedTuple):
    values: Array  # sample means; infinite for an untried arm
    widths: Array  # 1/√pulls, kept because only one changes in a step; 0 for an untried arm
    tally: Tally


class UCB(Policy):
    """Pull each arm once, in random order, and then the one with the highest bound.

        mean + c · √(ln t / pulls)

    Sutton and Barto (2018), section 2.7. The default is UCB1 of Auer, Cesa-Bianchi and Fischer (2002), which is meant
    for rewards from 0 to 1. Some libraries put `c` under the root; their value is the square of this one.

    Args:
        c: At least 0. Larger values explore more.
    """

    c: float = setting(math.sqrt(2), NON_NEGATIVE)

    def init(self, key: Array, spec: Spec) -> UCBState:
        return UCBState(jnp.full(spec.arms, jnp.inf, float), jnp.zeros(spec.arms), Tally.empty(spec.arms))

    def scores(self, state: UCBState, obs: Observation) -> Array:
        """Return each arm's bound."""
        return state.values + self.c * jnp.sqrt(jnp.log(jnp.asarray(obs.t, float))) * state.widths

    def select(self, key: Array, state: UCBState, obs: Observation) -> Array:
        return argmax(key, self.scores(state, obs))

    def probabilities(self, state: UCBState, obs: Observation) -> Array:
        return argmax_probabilities(self.scores(state, obs))

    def update(self, key: Array, state: UCBState, obs: Observation, arm: Array, reward: Array) -> UCBState:
        tally, pulls, mean = state.tally.add(arm, reward)
        return UCBState(state.values.at[arm].set(mean), state.widths.at[arm].set(lax.rsqrt(pulls)), tally)
