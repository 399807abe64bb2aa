"""Catches NaN scores, however a policy turns scores into an arm.

JAX answers a NaN with some arm or other. So here `select` is traced again with a flag beside each value. The flag is
raised where a whole array that holds a NaN is reduced by ``max``, ``min``, ``argmax`` or ``argmin``, as every way of
choosing does, and it follows all that is computed from there. It does not follow the side of a ``where`` or ``cond``
that is not taken, so scores may be NaN while they go unused. Reductions inside the policy's own loops are not seen.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from jaxbandit.core.choice import NAN_ARM
from jaxbandit.fuse import jaxprs


class _Flagged(NamedTuple):
    value: Any
    flag: Array | None = None  # None if it could never be raised


def reporting_nan_scores(select: Callable[[], Array]) -> Array:
    ((arm, flag),) = _evaluate(jax.make_jaxpr(select)(), [])
    return arm if flag is None else jnp.where(flag, NAN_ARM, arm)


def _evaluate(closed: Any, operands: Sequence[_Flagged]) -> list[_Flagged]:
    jaxpr, constants = jaxprs.opened(closed)
    bound = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_Flagged, constants), *operands], strict=True))

    def read(variables: Sequence[Any]) -> list[_Flagged]:
        return [_Flagged(var.val) if isinstance(var, Literal) else bound[var] for var in variables]

    for eqn in jaxpr.eqns:
        bound.update(zip(eqn.outvars, _equation(eqn, read(eqn.invars)), strict=True))
    return read(jaxpr.outvars)


def _ranks_scores(eqn: Any) -> bool:
    is_extreme = eqn.primitive.name in ("argmax", "argmin", "reduce_max", "reduce_min")
    return is_extreme and not eqn.outvars[0].aval.shape and jnp.issubdtype(eqn.invars[0].aval.dtype, jnp.floating)


def _nested(eqn: JaxprEqn) -> Sequence[Any]:
    name = eqn.primitive.name
    return (
        eqn.params["branches"] if name == "cond" else [eqn.params[jaxprs.CALLS[name]]] if name in jaxprs.CALLS else []
    )


def _can_raise(eqn: JaxprEqn) -> bool:
    return _ranks_scores(eqn) or any(
        _can_raise(inner) for jaxpr in _nested(eqn) for inner in jaxprs.opened(jaxpr)[0].eqns
    )


def _either(*flags: Array | None) -> Array | None:
    distinct = list({id(flag): flag for flag in flags if flag is not None}.values())
    return functools.reduce(jnp.logical_or, distinct) if distinct else None


def _definite(flag: Array | None) -> Array:
    return jnp.zeros((), bool) if flag is None else flag


def _equation(eqn: JaxprEqn, operands: list[_Flagged]) -> list[_Flagged]:
    name, flag = eqn.primitive.name, _either(*(operand.flag for operand in operands))
    if name in jaxprs.CALLS and (flag is not None or _can_raise(eqn)):
        return _evaluate(_nested(eqn)[0], operands)
    if name == "cond" and "branches_platforms" not in eqn.params and (flag is not None or _can_raise(eqn)):
        return _branch(eqn, *operands)
    values = [operand.value for operand in operands]
    if _ranks_scores(eqn):
        flag = _either(flag, jnp.isnan(values[0]).any())
    elif name == "select_n" and flag is not None and not jnp.shape(values[0]):
        flag = _either(operands[0].flag, lax.select_n(values[0], *(_definite(case.flag) for case in operands[1:])))
    elif name == "is_finite" or (name == "ne" and eqn.invars[0] is eqn.invars[1]):
        flag = None  # the policy is looking for the NaN itself
    return [_Flagged(value, flag) for value in jaxprs.replay(eqn, values)]


def _branch(eqn: JaxprEqn, which: _Flagged, *operands: _Flagged) -> list[_Flagged]:
    def take(branch: Any) -> list[_Flagged]:
        return [_Flagged(value, _definite(flag)) for value, flag in _evaluate(branch, operands)]

    results = lax.switch(which.value, [functools.partial(take, branch) for branch in _nested(eqn)])
    return [_Flagged(value, _either(which.flag, flag)) for value, flag in results]
