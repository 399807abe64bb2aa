"""Special functions that run fused, and keep their digits in float32 at counts of 10⁸."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandit.core.multiply_add import polynomial

_MOST_TERMS, _MOST_STEPS = 2000, 30


def stirling_error(x: Array) -> Array:
    """Return ln Γ(x) − ((x − ½) ln x − x + ½ ln 2π). Differences of ln Γ itself have no digits left by x = 10⁶."""
    small = jnp.minimum(x, 8)
    raised = jnp.where(x < 8, x + 8, x)
    product = math.prod((small + n) / (small + 8) for n in range(1, 8))
    shift = (small + 0.5) * jnp.log1p(8 / small) - 8 - jnp.log(product)
    series = polynomial((1 / raised) ** 2, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
    return series / raised + jnp.where(x < 8, shift, 0)


class BetaLogOdds:
    """The log-odds of a Beta(a, b) variable, measured as a shift from those of its mean."""

    def __init__(self, a: Array, b: Array) -> None:
        self.flipped = a > b  # work from the nearer end, where there are digits to spare
        self.total, self.fewer = a + b, jnp.where(self.flipped, b, a)
        self.near = self.fewer / self.total
        errors = stirling_error(self.total) - stirling_error(a) - stirling_error(b)
        self.log_peak = jnp.log(a / self.total * b / (2 * math.pi)) / 2 + errors

    def at(self, shift: Array) -> tuple[Array, Array]:
        """Return how far the variable is then above its mean, and the log of the density of the log-odds there."""
        signed = jnp.minimum(jnp.where(self.flipped, -shift, shift), 80)
        grown = self.near * jnp.expm1(signed)
        rise = (1 - self.near) * grown / (1 + grown)
        return jnp.where(self.flipped, -rise, rise), self.log_peak + self.fewer * signed - self.total * jnp.log1p(grown)


def beta_upper_quantile(a: Array, b: Array, tail: ArrayLike) -> Array:
    """Return the value that Beta(a, b) exceeds with chance `tail`. Shapes are at least ½, and `tail` at most ½.

    Halley's method solves for the shift in log-odds from the mean, in which the log of the tail is concave.
    """
    total, surprise, log_odds = a + b, -jnp.log(tail), BetaLogOdds(a, b)
    tolerance = float(jnp.finfo(total.dtype).eps) ** (1 / 3)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, shift, _ = state
        rise, log_density = log_odds.at(shift)
        hazard = _hazard(a, b, rise)
        miss = jnp.log(hazard) - log_density - surprise
        step = miss / jnp.maximum(hazard - miss * (hazard - total * rise) / 2, hazard / 2)
        return count + 1, shift - step, jnp.any(jnp.abs(miss) > tolerance)

    start = jnp.int32(0), _rough_shift(a, b, surprise), jnp.bool_(True)
    _, shift, _ = lax.while_loop(lambda state: state[2] & (state[0] < _MOST_STEPS), improve, start)
    return a / total + log_odds.at(shift)[0]


def _rough_shift(a: Array, b: Array, surprise: Array) -> Array:
    """Formula 26.5.22 of Abramowitz and Stegun, from a rough normal quantile."""
    squared = jnp.maximum(2 * surprise - jnp.log(4 * math.pi * surprise - 4.7), 0)
    inverse_a, inverse_b = (1 / (2 * jnp.maximum(shape, 1) - 1) for shape in (a, b))
    spread, excess = (inverse_a + inverse_b) / 2, (squared - 3) / 6
    skew = (inverse_b - inverse_a) * (excess + 5 / 6 - 2 / 3 * spread)
    return jnp.maximum(2 * (jnp.sqrt(squared * spread * (1 + jnp.maximum(excess, 0) * spread)) + skew), 0)


def _hazard(a: Array, b: Array, rise: Array) -> Array:
    """Return the density of the log-odds over its upper tail, at `rise` above the mean.

    This is the continued fraction of DiDonato and Morris (1992), summed by Steed's method. Written in terms of
    `rise`, it subtracts no large numbers.
    """
    total = a + b
    above, below, lead = a / total + rise, b / total - rise, 1 + total * rise
    tolerance = 16 * float(jnp.finfo(total.dtype).eps)

    def term(n: ArrayLike) -> tuple[Array, Array]:
        inverse = 1 / (b + (2 * n - 1))
        weight = n * (a - n) * below * inverse
        numerator = (b + (n - 1)) * inverse * (total + (n - 1)) * below * weight
        return numerator, n + weight + (b + n) / (b + (2 * n + 1)) * (lead + n * (1 + above))

    def extend(state: tuple[Array, ...]) -> Any:
        n, value, change, ratio = state
        numerator, denominator = term(n)
        following = 1 / (denominator + numerator * ratio)
        change *= -numerator * ratio * following
        return n + 1, value + change, change, following

    def unsettled(state: tuple[Array, ...]) -> Array:
        n, value, change, _ = state
        return jnp.any(jnp.abs(change) > tolerance * value) & (n < _MOST_TERMS)

    numerator, denominator = term(1)
    change = numerator / denominator
    start = jnp.full((), 2, total.dtype), b / (b + 1) * lead + change, change, 1 / denominator
    return lax.while_loop(unsettled, extend, start)[1]
