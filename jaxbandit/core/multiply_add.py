"""The fused multiply-add, which JAX lacks. The fused engine rounds every other product on its own."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import ArrayLike

_PRIMITIVE = Primitive("multiply_add")


def multiply_add(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """Return the floats ``a * b + c``. The fused engine rounds that just once, and XLA as it pleases."""
    dtype, shape = jnp.result_type(a, b, c), jnp.broadcast_shapes(*map(jnp.shape, (a, b, c)))
    return _PRIMITIVE.bind(*(jnp.broadcast_to(jnp.asarray(x, dtype), shape) for x in (a, b, c)))


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Use Horner's rule. The constant term comes first."""
    value = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = multiply_add(value, x, coefficient)
    return value


def _plainly(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def _batched(operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    moved = (x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True))
    return multiply_add(*moved), 0


def _type(a: Any, b: Any, c: Any) -> Any:
    return jax.core.ShapedArray(a.shape, a.dtype)


_PRIMITIVE.def_impl(_plainly)
_PRIMITIVE.def_abstract_eval(_type)
mlir.register_lowering(_PRIMITIVE, mlir.lower_fun(_plainly, multiple_results=False))
batching.primitive_batchers[_PRIMITIVE] = _batched
ad.defjvp(_PRIMITIVE, lambda change, a, b, c: change * b, lambda change, a, b, c: a * change, lambda change, *_: change)
