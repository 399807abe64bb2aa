"""What a state may hold, and the rules for handing it to the methods of a policy or an environment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandit.core.base import Observation, Policy, Spec, State
from jaxbandit.core.errors import InputError

T = TypeVar("T")


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Constant:
    """A function or a text in a state, such as a network's activation. It is part of the compiled code.

    Users meet it in the state that `rollout` returns, so it acts like its value.
    """

    value: Any

    def __eq__(self, other: object) -> bool:
        return bool(self.value == other)

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self.value)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.value(*arguments, **options)


def _is_constant(value: Any) -> bool:
    return isinstance(value, Constant)


def kept(owner: Any, method: str, state: State) -> State:
    """Return a state that `method` has made, with nothing but arrays as its leaves."""

    def leaf(path: Any, value: Any) -> Any:
        if eqx.is_array_like(value):
            return value
        is_function = callable(value) and type(value).__module__.startswith(("builtins", "functools", "jax"))
        if is_function or isinstance(value, str | Constant):  # each wrapper around a policy adds a layer
            return Constant(value)
        raise InputError(
            f"{type(owner).__name__}.{method}: state{jax.tree_util.keystr(path)} is a {type(value).__name__}, which "
            "JAX cannot look inside. Hold its arrays in a dict, a NamedTuple or an equinox Module"
        )

    return jax.tree.map_with_path(leaf, state, is_leaf=_is_constant)


def lent(state: State) -> State:
    """Undo `kept`. The containers are new, so a method that edits them in place reaches no other's."""
    return jax.tree.map(lambda leaf: leaf.value if _is_constant(leaf) else leaf, state, is_leaf=_is_constant)


def read_by(owner: Any, method: str, state: State, call: Callable[[State], T]) -> T:
    """Return ``call(state)``, for a method that returns no state, and whose edits would therefore be lost."""
    structure: Any
    before, structure = jax.tree.flatten(given := lent(state))
    result, (after, later_structure) = call(given), jax.tree.flatten(given)
    if structure != later_structure or any(old is not new for old, new in zip(before, after, strict=True)):
        changer = "update" if hasattr(owner, "select") else "advance"
        raise InputError(f"{type(owner).__name__}.{method} edits the state, which only {changer} can change")
    return result


class Guarded:
    """Calls a policy by those rules, with states that are `kept`."""

    def __init__(self, policy: Policy) -> None:
        self.policy: Any = policy

    def init(self, key: Array, spec: Spec) -> State:
        return kept(self.policy, "init", self.policy.init(key, spec))

    def update(self, key: Array, state: State, obs: Observation, arm: Array, reward: Array) -> State:
        return kept(self.policy, "update", self.policy.update(key, lent(state), obs, arm, reward))

    def select(self, key: Array, state: State, obs: Observation) -> Array:
        return read_by(self.policy, "select", state, lambda state: self.policy.select(key, state, obs))

    def probabilities(self, state: State, obs: Observation) -> Array:
        return read_by(self.policy, "probabilities", state, lambda state: self.policy.probabilities(state, obs))

    def recommendation_scores(self, state: State, obs: Observation) -> Array | None:
        method = self.policy.recommendation_scores
        return read_by(self.policy, "recommendation_scores", state, lambda state: method(state, obs))


def settled_state(owner: Any, method: str, first: State, second: State) -> State:
    """Return the first state in the types of the second, so that ``init`` may write 0 for what becomes a float."""
    name = type(owner).__name__
    structures: Any = jax.tree.structure(first), jax.tree.structure(second)
    if structures[0] != structures[1]:
        raise InputError(
            f"{name}.{method} must return a state with the structure that init gave, "
            f"{structures[0]}, not {structures[1]}"
        )

    def settle(path: Any, before: Any, after: jax.ShapeDtypeStruct) -> Array:
        before = jnp.asarray(before)
        if before.shape != after.shape or (
            before.dtype != after.dtype and jnp.result_type(before, after) != after.dtype
        ):
            raise InputError(
                f"{name}.{method} changed state{jax.tree_util.keystr(path)} from {before.dtype}{list(before.shape)} "
                f"to {after.dtype}{list(after.shape)}; shapes and types must stay as init made them"
            )
        return before if jax.dtypes.issubdtype(before.dtype, jax.dtypes.prng_key) else before.astype(after.dtype)

    return jax.tree.map_with_path(settle, first, second)


def reads(function: Callable[[Array], Any], argument: Any) -> bool:
    """Whether `function` does anything with its argument, so that a state would have to keep it."""
    traced = jax.make_jaxpr(function)(argument).jaxpr
    used = [*traced.outvars, *(variable for eqn in traced.eqns for variable in eqn.invars)]
    return any(variable is traced.invars[0] for variable in used)
