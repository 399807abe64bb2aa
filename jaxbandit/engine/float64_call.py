"""Calls a function with 64-bit types enabled, from code that has them disabled.

``jax.enable_x64`` is not enough. A caller's ``grad`` or ``vmap`` may transform the function after that context has been
left, and would then mix 32-bit values into it. So the call is a primitive, whose every rule enters the context again.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

#: It takes and returns flat arrays, none of 64 bits, and closes over no tracer.
Function: TypeAlias = Callable[..., Sequence[Any]]

_CALL = Primitive("call_in_float64")
_CALL.multiple_results = True


def call_in_float64(function: Function, operands: Sequence[Any]) -> list[Any]:
    return _CALL.bind(*map(jnp.asarray, operands), function=jax.jit(function))


@_CALL.def_impl
def _called(*operands: Any, function: Function) -> Sequence[Any]:
    with jax.enable_x64():
        return function(*operands)


@_CALL.def_abstract_eval
def _types(*operands: Any, function: Function) -> list[Any]:
    with jax.enable_x64():
        return jax.make_jaxpr(function)(*operands).out_avals


def _varying(function: Function, operands: Sequence[Any], places: Sequence[int]) -> Function:
    """Return `function` of just the operands at `places`, with just its inexact results."""

    def part(*values: Any) -> list[Any]:
        given = dict(zip(places, values, strict=True))
        return [*filter(_is_inexact, function(*(given.get(n, x) for n, x in enumerate(operands))))]

    return part


def _is_inexact(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.inexact)


def _derivative(operands: Sequence[Any], tangents: Sequence[Any], function: Function) -> tuple[Any, Any]:
    places, count = [n for n, tangent in enumerate(tangents) if type(tangent) is not ad.Zero], len(operands)

    def pushed(*values: Any) -> Any:
        return jax.jvp(_varying(function, values[:count], places), [values[n] for n in places], [*values[count:]])[1]

    results = _CALL.bind(*operands, function=function)
    found = iter(call_in_float64(pushed, [*operands, *(tangents[n] for n in places)]))
    return results, [next(found) if _is_inexact(x) else ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]


def _transposed(cotangents: Sequence[Any], *operands: Any, function: Function) -> list[Any]:
    places, count = [n for n, operand in enumerate(operands) if ad.is_undefined_primal(operand)], len(operands)

    def pulled(*values: Any) -> Any:
        return jax.vjp(_varying(function, values[:count], places), *(values[n] for n in places))[1]([*values[count:]])

    anywhere = [ad.zeros_like_aval(x.aval) if n in places else x for n, x in enumerate(operands)]  # since it is linear
    found = iter(call_in_float64(pulled, [*anywhere, *map(ad.instantiate_zeros, cotangents)]))
    return [next(found) if n in places else None for n in range(count)]


def _batched(operands: Sequence[Any], axes: Sequence[Any], function: Function) -> tuple[Any, Any]:
    results = call_in_float64(jax.vmap(function, tuple(axes)), operands)
    return results, [0] * len(results)


ad.primitive_jvps[_CALL], ad.primitive_transposes[_CALL] = _derivative, _transposed
batching.primitive_batchers[_CALL] = _batched
mlir.register_lowering(_CALL, mlir.lower_fun(_called))
