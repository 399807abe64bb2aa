"""A policy that knows nothing of contexts, run once for each case."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.base import Observation, Policy, Spec, State
from jaxbandit.core.errors import InputError
from jaxbandit.core.states import settled_state


def _a_policy(name: str, value: Any) -> None:
    if not isinstance(value, Policy):
        raise InputError(f"{name} must be a policy, such as jb.UCB(), not {value!r}")


class Cases(NamedTuple):
    states: State  # each leaf with a leading axis of cases
    visits: Array


class PerCase(Policy):
    """Keep a separate copy of `policy` for each case of a one-hot context. Each copy counts its own steps.

    This is the associative search of Sutton and Barto (2018), section 2.9.
    """

    policy: Policy = eqx.field(metadata={"check": _a_policy})

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.policy.reward_range

    def init(self, key: Array, spec: Spec) -> Cases:
        cases = spec.features_for("PerCase")
        if not spec.one_hot:
            raise InputError(
                "PerCase needs discrete cases: envs.Associative, or an environment with one_hot_context = True"
            )
        plain, keys = Spec(spec.arms, spec.steps), jax.random.split(key, cases)
        return Cases(jax.lax.map(lambda key: self.policy.init(key, plain), keys), jnp.zeros(cases, np.int32))

    def _current(self, state: Cases, obs: Observation) -> tuple[Array, State, Observation]:
        case = obs.context_for("PerCase", state.visits.size).argmax()
        return case, jax.tree.map(lambda leaf: leaf[case], state.states), Observation(t=state.visits[case] + 1)

    def select(self, key: Array, state: Cases, obs: Observation) -> Array:
        return self.policy.select(key, *self._current(state, obs)[1:])

    def probabilities(self, state: Cases, obs: Observation) -> Array:
        """Return those of the current case's copy, if `policy` offers them."""
        return self.policy.probabilities(*self._current(state, obs)[1:])  # type: ignore[attr-defined]

    def update(self, key: Array, state: Cases, obs: Observation, arm: Array, reward: Array) -> Cases:
        case, current, seen = self._current(state, obs)
        updated = jax.tree.map(jnp.asarray, self.policy.update(key, current, seen, arm, reward))
        settled = settled_state(self.policy, "update", current, updated)

        def put(leaf: Array, like: Array, new: Array) -> Array:
            return (leaf if leaf.dtype == like.dtype else leaf.astype(like.dtype)).at[case].set(new)

        return Cases(jax.tree.map(put, state.states, settled, updated), state.visits.at[case].add(1))
