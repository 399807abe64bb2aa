"""Finds each NaN that decides an arm, by whatever route.

Arithmetic keeps a NaN, but a comparison, a sort or a cast turns it into an answer that looks sound. So users' code is
traced again with a flag beside each value. The flag is raised where a NaN is lost in that way, and follows all that is
computed from there, also through the state to later steps. It does not follow the side of a ``where``, ``cond``, ``&``,
``|`` or product with 0 that does not matter, nor a score that loses to an infinite one. So scores may be NaN while they
go unused.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from jaxbandit.core import draws
from jaxbandit.core.choice import CHOSEN_ARM, NAN_ARM, RANKED_SCORES
from jaxbandit.core.functions import library_at
from jaxbandit.engine.interpreter import Interpreter, along_first_axes
from jaxbandit.fuse import jaxprs
from jaxbandit.fuse.rules import elementwise

#: For each leaf of a pytree, the elements that a NaN has decided, or None if it never can.
Flags: TypeAlias = tuple[Array | None, ...]

#: Primitives that only move the elements of some operands: which of them. The rest are indices.
_MOVES = dict.fromkeys(("broadcast_in_dim", "reshape", "squeeze", "slice", "transpose", "rev"), slice(1))
_MOVES |= dict.fromkeys(("split", "unstack", "tile", "copy", "name", "dynamic_slice", "gather"), slice(1))
_MOVES |= dict.fromkeys(("concatenate", "stack", "pad", "optimization_barrier"), slice(None))
_MOVES |= {"dynamic_update_slice": slice(2), "scatter": slice(0, 3, 2)}


class _Flagged(NamedTuple):
    value: Any
    flag: Array | None = None  # of the same shape


def tracked(function: Callable[[Any], Any], argument: Any, flags: Flags = ()) -> tuple[Any, Flags]:
    """Return ``function(argument)`` and its flags, given those of `argument`. Empty flags are all None."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(argument)
    leaves = jax.tree.leaves(argument)
    results = _Tracker(None).evaluate(traced, [*map(_Flagged, leaves, flags or [None] * len(leaves))])
    values = jax.tree.unflatten(jax.tree.structure(shapes), [result.value for result in results])
    return values, tuple(result.flag for result in results)


def covering(flags: Flags, others: Flags) -> Flags:
    """Return `flags`, with lowered ones for the leaves where only `others` has any."""
    if len(flags) != len(others):  # the state has changed its structure, which is reported elsewhere
        return flags
    return tuple(
        flag if other is None or flag is not None else _full(None, other)
        for flag, other in zip(flags, others, strict=True)
    )


def _is_float(var: Any) -> bool:
    return jnp.issubdtype(getattr(var.aval, "dtype", bool), jnp.floating)


def _heeds_nans(eqn: JaxprEqn) -> bool:
    """Whether it is from code that is written with NaNs in mind, and that flags would only slow down."""
    if jaxprs.calls_into_jax(eqn) and eqn.params["name"].lstrip("_").startswith(("nan", "fmax", "fmin")):
        return True
    file = jaxprs.source_file(eqn)
    return library_at(file) in ("jaxbandit", "optax") and file != draws.__file__


def _tests_for_odd_values(eqn: JaxprEqn) -> bool:
    """Whether this is a test for NaN or infinity, whose answer is sound whatever it is given."""
    name, operands = eqn.primitive.name, eqn.invars
    if name not in ("eq", "ne") or not _is_float(operands[0]):
        return name == "is_finite"
    return operands[0] is operands[1] or any(isinstance(x, Literal) and np.isinf(x.val).all() for x in operands)


def _loses_nans(eqn: JaxprEqn) -> bool:
    has_own_comparisons = eqn.primitive.name in ("sort", "reduce")
    can_lose = has_own_comparisons or not all(map(_is_float, eqn.outvars))
    return can_lose and any(map(_is_float, eqn.invars)) and not _tests_for_odd_values(eqn)


def _marks_an_arm(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name == "name" and eqn.params["name"] == CHOSEN_ARM


def _either(*flags: Array | None) -> Array | None:
    raised = [flag for flag in flags if flag is not None]
    return functools.reduce(jnp.logical_or, raised) if raised else None


def _full(flag: Array | None, like: Any) -> Array:
    return jnp.broadcast_to(False if flag is None else flag, jnp.shape(like))


def _anywhere(operands: Sequence[_Flagged]) -> Array | None:
    return _either(*(flag.any() for _, flag in operands if flag is not None))


class _Tracker(Interpreter[_Flagged]):
    """`is_trusted` is None where each equation's own line decides whether it can raise a flag."""

    def __init__(self, is_trusted: bool | None) -> None:
        self.is_trusted = is_trusted

    def plain(self, value: Any) -> _Flagged:
        return _Flagged(value)

    def value(self, stand_in: _Flagged) -> Any:
        return stand_in.value

    def grown(self, stand_in: _Flagged, like: _Flagged) -> _Flagged:
        return stand_in if like.flag is None else _Flagged(stand_in.value, _full(stand_in.flag, stand_in.value))

    def chosen_by(self, control: _Flagged, results: list[_Flagged]) -> list[_Flagged]:
        if control.flag is None:
            return results
        return [_Flagged(x, _full(_either(flag, along_first_axes(control.flag, x)), x)) for x, flag in results]

    def _trusts(self, eqn: JaxprEqn) -> bool:
        return _heeds_nans(eqn) if self.is_trusted is None else self.is_trusted

    def _within(self, eqn: JaxprEqn) -> "_Tracker":
        """JAX's own jitted functions are traced once, so the lines inside them belong to their first caller."""
        return _Tracker(_heeds_nans(eqn)) if self.is_trusted is None and jaxprs.calls_into_jax(eqn) else self

    def _can_raise(self, eqn: JaxprEqn) -> bool:
        if inner := jaxprs.inner_jaxprs(eqn):
            within = self._within(eqn)
            return any(within._can_raise(each) for jaxpr in inner for each in jaxprs.opened(jaxpr)[0].eqns)
        return _marks_an_arm(eqn) or (_loses_nans(eqn) and not self._trusts(eqn))

    def equation(self, eqn: JaxprEqn, operands: list[_Flagged]) -> list[_Flagged]:
        values, can_raise = [operand.value for operand in operands], self._can_raise(eqn)
        if not can_raise and all(operand.flag is None for operand in operands):
            return [*map(_Flagged, jaxprs.replay(eqn, values))]
        if jaxprs.inner_jaxprs(eqn) and eqn.primitive.name not in jaxprs.CALLS:
            return self.nested(eqn, operands)
        results = jaxprs.replay(eqn, values)  # a call stays whole, with its name and any rule for its derivative
        if jaxprs.inner_jaxprs(eqn):
            flags = [flag for _, flag in self._within(eqn).nested(eqn, operands)]
        elif _marks_an_arm(eqn):
            flags = [_either(operands[0].flag, results[0] == NAN_ARM)]
        else:
            flags = _flags_after(eqn, [*map(_with_nans, operands, eqn.invars)] if can_raise else operands, results)
        return [_Flagged(x, None if flag is None else _full(flag, x)) for x, flag in zip(results, flags, strict=True)]


def _with_nans(operand: _Flagged, var: Any) -> _Flagged:
    if not _is_float(var) or (isinstance(var, Literal) and not np.isnan(var.val).any()):
        return operand
    return _Flagged(operand.value, _either(operand.flag, jnp.isnan(operand.value)))


def _flags_after(eqn: JaxprEqn, operands: list[_Flagged], results: list[Any]) -> list[Array | None]:
    name, parameters = eqn.primitive.name, eqn.params
    if _tests_for_odd_values(eqn):
        return [None]
    if name in elementwise.NAMES or name == "bitcast_convert_type":
        return [_elementwise_flag(name, operands, results[0])]
    if name == "name" and parameters["name"] == RANKED_SCORES:
        return [_contenders(operands[0], np.inf, (0,))]
    if name == "dot_general":
        return [_product_flag(operands, parameters["dimension_numbers"])]
    if name in _MOVES or name.startswith("scatter"):
        return _moved_flags(eqn, operands)
    if name.startswith(("reduce_", "argm")) and "axes" in parameters:
        return [_reduced_flag(name, operands[0], results[0], parameters["axes"])]
    if name.startswith("cum"):
        counts = _full(operands[0].flag, operands[0].value).astype(np.int32)
        return [lax.cummax(counts, parameters["axis"], parameters["reverse"]) > 0]
    if name in ("sort", "top_k"):
        raised = _full(_either(*(flag for _, flag in operands)), operands[0].value)
        return [raised.any(parameters["dimension" if name == "sort" else "axis"], keepdims=True)] * len(results)
    return [_anywhere(operands)] * len(results)


def _elementwise_flag(name: str, operands: list[_Flagged], result: Any) -> Array | None:
    first, *others = operands
    if name == "select_n" and any(flag is not None for _, flag in others):
        return _either(first.flag, lax.select_n(first.value, *(_full(flag, result) for _, flag in others)))
    raised = _either(*(flag for _, flag in operands))
    if name in ("and", "mul") or (name == "or" and result.dtype == bool):
        settles = [(value == (name == "or")) & ~_full(flag, value) for value, flag in operands]
        return _full(raised, result) & ~settles[0] & ~settles[1]
    return raised


def _contenders(operand: _Flagged, extreme: float, axes: tuple[int, ...]) -> Array:
    """Return the flags, less those of numbers that lose to a sound infinity, such as an untried arm's score."""
    value, flag = operand.value, _full(operand.flag, operand.value)
    is_won = ((value == extreme) & ~flag).any(axes, keepdims=True)
    return flag & (~is_won | (value == extreme) | jnp.isnan(value))


def _reduced_flag(name: str, operand: _Flagged, result: Array, axes: tuple[int, ...]) -> Array:
    value, flag = operand.value, _full(operand.flag, operand.value)
    seeks_highest = name.endswith(("max", "or"))
    if not name.endswith(("max", "min", "_or", "_and")) or jnp.issubdtype(value.dtype, jnp.integer):
        return flag.any(axes)
    if value.dtype != bool:
        return _contenders(operand, np.inf if seeks_highest else -np.inf, axes).any(axes)
    is_settled = ((value == seeks_highest) & ~flag).any(axes)
    if name.startswith("reduce_"):
        return flag.any(axes) & ~is_settled
    comes_first = lax.broadcasted_iota(result.dtype, value.shape, axes[0]) <= jnp.expand_dims(result, axes)
    return jnp.where(is_settled, (flag & comes_first).any(axes), flag.any(axes))


def _product_flag(operands: list[_Flagged], dimensions: Any) -> Array:
    flags = [_full(flag, value).astype(np.float32) for value, flag in operands]
    counts = [((value != 0) + flag) for (value, _), flag in zip(operands, flags, strict=True)]
    return lax.dot_general(flags[0], counts[1], dimensions) + lax.dot_general(counts[0], flags[1], dimensions) > 0


def _moved_flags(eqn: JaxprEqn, operands: list[_Flagged]) -> list[Array | None]:
    name = eqn.primitive.name
    moved = range(len(operands))[_MOVES[name.partition("-")[0]]]
    given = [_full(flag, value) if n in moved else value for n, (value, flag) in enumerate(operands)]
    if name.startswith("scatter"):
        scatter = lax.scatter if name == "scatter" else lax.scatter_max
        flags = [scatter(given[0], given[1], given[2], eqn.params["dimension_numbers"], mode=eqn.params["mode"])]
    elif name == "gather":
        flags = [eqn.primitive.bind(*given, **eqn.params | {"fill_value": False})]
    else:
        flags = jaxprs.replay(eqn, given)
    of_indices = _anywhere([operand for n, operand in enumerate(operands) if n not in moved])
    if of_indices is not None and name == "gather":  # each index decides only its own slice
        of_indices = jnp.expand_dims(
            _full(operands[1].flag, given[1]).any(-1), eqn.params["dimension_numbers"].offset_dims
        )
    elif of_indices is not None and name in ("scatter-add", "scatter-sub"):
        of_indices &= ((operands[2].value != 0) | given[2]).any()
    return [_either(flag, of_indices) for flag in flags]
