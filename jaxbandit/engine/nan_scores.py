"""Catches NaN scores in policies that choose with JAX's own ``argmax``, ``argmin`` or ``categorical``.

Those answer a NaN with the first arm that has one. Here, where such an answer becomes the chosen arm, it is replaced by
NAN_ARM, as `jb.argmax` would have given. Their other uses keep JAX's meaning.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Var, jaxpr_as_fun

from jaxbandit.core.choice import NAN_ARM
from jaxbandit.fuse import jaxprs

_PASS_ON = {"convert_element_type", "select_n", "squeeze", "reshape", "max", "min"}


def reporting_nan_scores(select: Callable[[], Array]) -> Array:
    jaxpr, _ = _guarded(jax.make_jaxpr(select)(), [True])
    return jaxpr_as_fun(jaxpr)()[0]


def _guarded(closed: Any, is_arm: list[bool]) -> tuple[Any, list[bool]]:
    """Guard the choices that reach the marked outputs. Return the new jaxpr, and which inputs reach them."""
    jaxpr, _ = jaxprs.opened(closed)
    arms = {var for var, marked in zip(jaxpr.outvars, is_arm, strict=True) if marked and isinstance(var, Var)}
    equations = []
    for eqn in reversed(jaxpr.eqns):
        marks = [var in arms for var in eqn.outvars]
        if any(marks):
            eqn, reaching = _guarded_equation(eqn, marks)
            arms.update(
                var for var, marked in zip(eqn.invars, reaching, strict=True) if marked and isinstance(var, Var)
            )
        equations.append(eqn)
    return jaxprs.with_equations(closed, equations[::-1]), [var in arms for var in jaxpr.invars]


def _guarded_equation(eqn: JaxprEqn, marks: list[bool]) -> tuple[JaxprEqn, list[bool]]:
    name, params = eqn.primitive.name, eqn.params
    types: list[Any] = [var.aval for var in eqn.invars]
    if name == "jit":
        jaxpr, reaching = _guarded(params["jaxpr"], marks)
        return eqn.replace(params={**params, "jaxpr": jaxpr}), reaching
    if name == "cond":
        branches, reached = zip(*(_guarded(branch, marks) for branch in params["branches"]), strict=True)
        return eqn.replace(params={**params, "branches": branches}), [False, *map(any, zip(*reached, strict=True))]
    if name in ("argmax", "argmin") and types[0].dtype.kind == "f" and params["index_dtype"].itemsize >= 4:

        def choose(scores: Array) -> Array:
            arm = eqn.primitive.bind(scores, **params)
            return jnp.where(jnp.isnan(scores).any(params["axes"]), NAN_ARM.astype(arm.dtype), arm)

        (call,) = jaxprs.trace(jax.jit(choose), (types[0].shape, types[0].dtype)).eqns
        return eqn.replace(primitive=call.primitive, params=call.params), [False]
    return eqn, [name in _PASS_ON and aval.dtype.kind == "i" for aval in types]
