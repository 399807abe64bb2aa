"""Families of reward distributions with one parameter, the mean: their KL divergences, and the inverses of those.

All keep their digits when two means are close, as they are after 10⁸ pulls.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandit.core.multiply_add import polynomial

#: The lowest and highest reward in each.
FAMILIES = {
    "bernoulli": (0.0, 1.0),
    "gaussian": (-math.inf, math.inf),
    "poisson": (0.0, math.inf),
    "exponential": (0.0, math.inf),
}


class Mean(NamedTuple):
    """A mean with its logarithms, which a policy can keep from one step to the next."""

    value: Array
    log: Any
    log_rest: Any  # of 1 − value

    @classmethod
    def of(cls, family: str, value: "ArrayLike | Mean") -> "Mean":
        if isinstance(value, Mean):
            return value
        value = jnp.asarray(value, float)
        log_rest = jnp.log1p(-value) if family == "bernoulli" else None
        return cls(value, None if family == "gaussian" else jnp.log(value), log_rest)


def divergence(
    family: str, first: ArrayLike | Mean, second: ArrayLike | Mean, noise_std: ArrayLike | None = None
) -> Array:
    """Return the KL divergence from the distribution with the `first` mean to the one with the `second`."""
    (p, log_p, log_rest_p), (q, log_q, log_rest_q) = Mean.of(family, first), Mean.of(family, second)
    gap = p - q
    if family == "gaussian":
        return jnp.where(gap == 0, 0, (gap / jnp.asarray(noise_std)) ** 2 / 2)
    log_ratio = _refined(log_p - log_q, gap, p + q)
    if family == "exponential":
        return jnp.where(gap == 0, 0, jnp.where(q > 0, jnp.maximum(gap / q - log_ratio, 0), jnp.inf))
    rest = -gap
    if family == "bernoulli":
        rest = jnp.where(p == 1, 0, (1 - p) * _refined(log_rest_p - log_rest_q, -gap, (1 - p) + (1 - q)))
    return jnp.maximum(jnp.where(p == 0, 0, p * log_ratio) + rest, 0)


def _refined(log_ratio: Array, gap: Array, total: Array) -> Array:
    """Where two numbers are close, the difference of their logs has few digits. It is 2 atanh(gap / total)."""
    near = gap / total
    series = polynomial(near * near, [2 / power for power in range(1, 14 if near.dtype.itemsize == 4 else 32, 2)])
    return jnp.where(jnp.abs(near) < 1 / 3, near * series, log_ratio)


def highest_mean(family: str, mean: ArrayLike | Mean, budget: ArrayLike, noise_std: ArrayLike | None = None) -> Array:
    """Return the highest q with ``divergence(family, mean, q) ≤ budget``."""
    (p, log_p, _), budget = Mean.of(family, mean), jnp.asarray(budget, float)
    if family == "gaussian":
        return p + jnp.asarray(noise_std) * jnp.sqrt(2 * budget)
    if family == "poisson":
        return p + _poisson_rise(p, budget)
    if family == "exponential":
        return jnp.where(p == 0, 0, p * jnp.exp(_exponential_log_ratio(budget)))
    return _bernoulli_highest(p, log_p, budget)


def _halley_step(value: Array, slope: Array, bend: Array) -> Array:
    """Halley's method triples the digits each time. It takes a value and two derivatives, or any multiple of those."""
    tiny = float(jnp.finfo(value.dtype).tiny)
    return -value * slope / jnp.maximum(slope * slope - value * bend / 2, slope * slope / 2 + tiny)


def _root(curve: Callable[[Array], tuple[Array, Array, Array]], x: Array) -> Array:
    for _ in range(2 if jnp.finfo(x.dtype).bits == 32 else 3):
        x = jnp.maximum(x + _halley_step(*curve(x)), 0)
    return x


def _bernoulli_highest(p: Array, log_p: Array, budget: Array) -> Array:
    """Solve for u = ln((1 − p) / (1 − q)), in which the divergence is convex, and straight when it is large."""
    info = jnp.finfo(p.dtype)
    tiny = float(info.eps) ** 3
    low, scale = jnp.maximum(p, tiny), 1 / jnp.maximum(1 - p, tiny)
    odds, target = low * scale, jnp.minimum(budget * scale, 64)
    # u − target starts as `near` and levels off at `most`. From this fitted blend, float32 needs a single step.
    near, most = jnp.sqrt(2 * target * low), -odds * jnp.maximum(log_p, math.log(tiny))
    u = target + near * most * lax.rsqrt(near * (0.7 * near + 0.6 * most) + most * most + float(info.tiny))
    for _ in range(1 if info.bits == 32 else 2):
        filled = -jnp.expm1(-u)
        q = p + (1 - p) * filled
        miss = u - odds * jnp.log1p(filled / odds) - target
        step = _halley_step(miss * q, filled, low * (1 - filled) / jnp.maximum(q, tiny))
        u += step
    # The step was short, so series can follow it, and leave one of Newton's to make.
    grown = (1 - filled) * step * (1 - step * (1 / 2 - step * (1 / 6 - step / 24)))
    rise = (1 - p) * grown
    half = rise / jnp.maximum(2 * q + rise, tiny)
    miss += step - odds * half * (2 + half * half * (2 / 3 + half * half * (2 / 5)))
    q += rise
    return jnp.maximum(q - (1 - q) * miss * q / jnp.maximum(filled + grown, float(info.eps) * q + tiny), p)


def _poisson_rise(p: Array, budget: Array) -> Array:
    low = jnp.maximum(p, budget * 1e-20 + 1e-30)

    def curve(rise: Array) -> tuple[Array, Array, Array]:
        scale = 1 / (low + rise)
        return rise - low * jnp.log1p(rise / low) - budget, rise * scale, low * scale * scale

    return _root(curve, jnp.sqrt(2 * budget * low) + 0.85 * budget)


def _exponential_log_ratio(budget: Array) -> Array:
    def curve(u: Array) -> tuple[Array, Array, Array]:
        filled = -jnp.expm1(-u)
        return u - filled - budget, filled, 1 - filled

    reach = jnp.sqrt(2 * budget)
    return _root(curve, budget + reach / (1 + reach))
