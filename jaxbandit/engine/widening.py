"""Keeps the state of users' classes in float64 during long runs.

A float32 count stops at 2²⁴, and a total drifts well before that. The built-in classes carry what rounding leaves out,
but users should not have to. So a long run is traced as usual, and then traced again with all that is computed from
such a state in float64. Random draws and all that crosses between a policy and its environment stay as they were.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import JaxprEqn, jaxprs_in_params

from jaxbandit.core.base import Environment, Policy, State
from jaxbandit.core.settings import Configured, is_built_in, parts_of
from jaxbandit.engine.float64_call import call_in_float64
from jaxbandit.engine.interpreter import Interpreter
from jaxbandit.fuse import jaxprs

#: Up to here, a float32 mean drifts by less than a tenth of the standard error that it would have with noise as large.
MOST_FLOAT32_STEPS = 2**17
_WIDE, _NARROW = "jaxbandit's float64", "jaxbandit's float32"
#: These depend on the width of a float for more than their rounding.
_STAY_NARROW = {"bitcast_convert_type", "nextafter", "reduce_precision", "random_gamma", "pure_callback", "io_callback"}
_WIDER = {np.dtype(np.float32): np.dtype(np.float64), np.dtype(np.complex64): np.dtype(np.complex128)}
_SCATTERS = {"add": lax.scatter_add, "sub": lax.scatter_sub, "mul": lax.scatter_mul}
_SCATTERS |= {"min": lax.scatter_min, "max": lax.scatter_max}


def needs_widening(owner: Policy | Environment, steps: int) -> bool:
    """Whether the run is long, and users' code takes the state of `owner` from one step to the next."""

    def is_users(thing: Configured) -> bool:
        return not is_built_in(getattr(type(thing), "update" if isinstance(thing, Policy) else "advance"))

    return steps > MOST_FLOAT32_STEPS and not jax.config.jax_enable_x64 and any(map(is_users, parts_of(owner)))  # type: ignore[attr-defined]


def marked_wide(state: State) -> State:
    return jax.tree.map(lambda leaf: checkpoint_name(leaf, _WIDE) if leaf.dtype == np.float32 else leaf, state)


def marked_narrow(value: Any) -> Any:
    return checkpoint_name(value, _NARROW)


def is_marked_wide(closed: Any) -> bool:
    return any(
        _mark_of(eqn) == _WIDE or any(map(is_marked_wide, jaxprs.inner_jaxprs(eqn)))
        for eqn in jaxprs.opened(closed)[0].eqns
    )


def widened(closed: Any) -> Callable[..., list[Array]]:
    """Return a function that does what a jaxpr does, with its marks obeyed. Trace it with 64-bit types enabled."""
    return lambda *operands: _Widener().evaluate(closed, operands)


def played_wide(closed: Any) -> list[Array]:
    """Evaluate a jaxpr of no arguments in that way, and return the types that it does."""
    jaxpr, constants = jaxprs.opened(closed)
    function = jax.make_jaxpr(lambda *constants: jax.core.eval_jaxpr(jaxpr, constants))(*constants)
    types = [var.aval.dtype for var in jaxpr.outvars]
    return call_in_float64(
        lambda *constants: [*map(_as_type, _Differentiable().evaluate(function, constants), types)], constants
    )


def _mark_of(eqn: JaxprEqn) -> str | None:
    return eqn.params["name"] if eqn.primitive.name == "name" else None


def _as_type(value: Any, dtype: Any) -> Any:
    return value if jax.typeof(value).dtype == dtype else lax.convert_element_type(value, dtype)


class _Widener(Interpreter[Any]):
    def plain(self, value: Any) -> Any:
        return value

    def value(self, stand_in: Any) -> Any:
        return stand_in

    def grown(self, stand_in: Any, like: Any) -> Any:
        return _as_type(stand_in, like.dtype) if like.dtype in _WIDER.values() else stand_in

    def equation(self, eqn: JaxprEqn, operands: list[Any]) -> list[Any]:
        if (mark := _mark_of(eqn)) in (_WIDE, _NARROW):
            return [_as_type(operands[0], np.float64 if mark == _WIDE else np.float32)]
        traced_types = [getattr(var.aval, "dtype", None) for var in eqn.invars]
        is_wide = any(jax.typeof(x).dtype != dtype for x, dtype in zip(operands, traced_types, strict=True))
        if (inner := jaxprs.inner_jaxprs(eqn)) and (is_wide or any(map(is_marked_wide, inner))):
            return self.nested(eqn, operands)
        name, parameters = eqn.primitive.name, eqn.params
        if name in ("swap", "addupdate"):
            return jaxprs.replay(eqn, [operands[0], _as_type(operands[1], operands[0].dtype), *operands[2:]])
        if not is_wide and name != "new_ref":  # which may be given a wide value later
            return jaxprs.replay(eqn, operands)
        wide = [
            _as_type(x, _WIDER[dtype]) if dtype in _WIDER else x
            for x, dtype in zip(operands, traced_types, strict=True)
        ]
        with jaxprs.as_if_at(eqn):
            if name == "reduce":
                return self._reduce(eqn, wide)
            if scatter := _SCATTERS.get(name.removeprefix("scatter-")) if name.startswith("scatter-") else None:
                return [scatter(wide[0], wide[1], wide[2], parameters["dimension_numbers"], mode=parameters["mode"])]
            if name in _STAY_NARROW or any(jaxprs_in_params(parameters)):
                return jaxprs.replay(eqn, [*map(_as_type, operands, traced_types)])
        wider = {key: _WIDER[x] for key, x in parameters.items() if isinstance(x, np.dtype) and x in _WIDER}
        return jaxprs.replay(eqn.replace(params=parameters | wider), wide)

    def _reduce(self, eqn: JaxprEqn, operands: Sequence[Any]) -> list[Any]:
        def merge(first: list[Any], second: list[Any]) -> list[Any]:
            merged = self.evaluate(eqn.params["jaxpr"], [*first, *second])
            return [self.grown(*pair) for pair in zip(merged, first, strict=True)]

        half = len(operands) // 2
        return lax.reduce(list(operands[:half]), list(operands[half:]), merge, eqn.params["dimensions"])


class _Differentiable(_Widener):
    def lent_to_loop(self, constant: Any) -> Callable[[], Any]:
        """This changes no value, but has `grad` add up the steps' derivatives in float64."""
        if jax.typeof(constant).dtype != np.float32:
            return super().lent_to_loop(constant)
        wide = _as_type(constant, np.float64)
        return lambda: _as_type(wide, np.float32)
