"""A policy that knows nothing of contexts, run once for each case."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.base import Observation, Spec, State
from jaxbandit.core.errors import InputError
from jaxbandit.policies.wrapping import Wrapper


class Cases(NamedTuple):
    states: State  # each leaf with a leading axis of cases
    visits: Array


class PerCase(Wrapper):
    """Keep a separate copy of `policy` for each case of a one-hot context. Each copy counts its own steps.

    This is the associative search of Sutton and Barto (2018), section 2.9.
    """

    def init(self, key: Array, spec: Spec) -> Cases:
        cases = spec.features_for("PerCase")
        if not spec.one_hot:
            raise InputError(
                "PerCase needs discrete cases: envs.Associative, or an environment with one_hot_context = True"
            )
        plain, keys = dataclasses.replace(spec, features=None, one_hot=False), jax.random.split(key, cases)
        return Cases(jax.lax.map(lambda key: self._inner.init(key, plain), keys), jnp.zeros(cases, np.int32))

    def _case(self, state: Cases, obs: Observation) -> Array:
        return obs.context_for("PerCase", state.visits.size).argmax()

    def _inside(self, state: Cases, obs: Observation) -> tuple[State, Observation]:
        case = self._case(state, obs)
        seen = Observation(state.visits[case] + 1, pending=obs.pending_in_case, probabilities=obs.probabilities)
        return jax.tree.map(lambda leaf: leaf[case], state.states), seen

    def update(self, key: Array, state: Cases, obs: Observation, arm: Array, reward: Array) -> Cases:
        case = self._case(state, obs)

        def put(leaf: Array, like: Array, new: Array) -> Array:
            return (leaf if leaf.dtype == like.dtype else leaf.astype(like.dtype)).at[case].set(new)

        states = jax.tree.map(put, state.states, *self._updated(key, state, obs, arm, reward))
        return Cases(states, state.visits.at[case].add(1))
