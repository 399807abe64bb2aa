"""What policies that hold another policy share."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandit.core.base import Observation, Policy, State
from jaxbandit.core.errors import InputError
from jaxbandit.core.states import Guarded, settled_state


def _a_policy(name: str, value: Any) -> None:
    if not isinstance(value, Policy):
        raise InputError(f"{name} must be a policy, such as jb.UCB(), not {value!r}")


class Wrapper(Policy):
    """It offers `probabilities` if `policy` does."""

    policy: Policy = eqx.field(metadata={"check": _a_policy, "wraps": Policy})

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.policy.reward_range

    @property
    def probabilities(self) -> Any:
        if not hasattr(self.policy, "probabilities"):
            raise AttributeError(f"{type(self.policy).__name__} has no probabilities")
        return lambda state, obs: self._probabilities(self._inner.probabilities(*self._inside(state, obs)))

    @property
    def _inner(self) -> Guarded:
        return Guarded(self.policy)

    def _probabilities(self, inner: Array) -> Array:
        return inner

    @abc.abstractmethod
    def _inside(self, state: State, obs: Observation) -> tuple[State, Observation]:
        """Return the state and the observation of `policy`."""

    def select(self, key: Array, state: State, obs: Observation) -> Array:
        return self._inner.select(key, *self._inside(state, obs))

    def recommendation_scores(self, state: State, obs: Observation) -> Array | None:
        return self._inner.recommendation_scores(*self._inside(state, obs))

    def _updated(self, key: Array, state: State, obs: Observation, arm: Array, reward: Array) -> tuple[State, State]:
        """Return the inner state before and after its update, both in the types that the update gives."""
        before, seen = self._inside(state, obs)
        after = jax.tree.map(jnp.asarray, self._inner.update(key, before, seen, arm, reward))
        return settled_state(self.policy, "update", before, after), after
