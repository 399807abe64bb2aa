"""Ways to give ``jax.grad`` the right answer where plain code would give none, a NaN, or half of it."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import equinox.internal
import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def not_below_zero(x: Array) -> Array:
    """Undo rounding below 0. At 0 itself, ``maximum`` would halve the derivative."""
    return jnp.where(x < 0, 0, x)


def safe_sqrt(x: Array) -> Array:
    """Take a root whose derivative at 0 counts as 0, for an `x` that stays there."""
    return with_derivative_of(jnp.sqrt(lax.stop_gradient(x)), jnp.sqrt(jnp.where(x == 0, 1, x)))


@jax.custom_jvp
def with_derivative_of(value: T, stand_in: T) -> T:
    """Return `value`. Unless it is differentiated, `stand_in` is never worked out."""
    return value


with_derivative_of.defjvp(lambda primals, tangents: (with_derivative_of(*primals), tangents[1]))


def bounded_while_loop(going: Callable[[T], Array], body: Callable[[T], T], start: T, most_passes: int) -> T:
    """Run as ``lax.while_loop``, and take the slower form that can be reversed only under differentiation."""
    return _loop((eqx.filter_closure_convert(body, start), start), going=going, most_passes=most_passes)


@eqx.filter_custom_jvp
def _loop(arguments: tuple[Any, Any], *, going: Any, most_passes: int) -> Any:
    return lax.while_loop(going, lambda carry: arguments[0](carry), arguments[1])


@_loop.def_jvp
def _differentiated(primals: Any, tangents: Any, *, going: Any, most_passes: int) -> Any:
    def reversible(arguments: tuple[Any, Any]) -> Any:
        return equinox.internal.while_loop(going, *arguments, max_steps=most_passes, kind="bounded")

    return eqx.filter_jvp(reversible, primals, tangents)
