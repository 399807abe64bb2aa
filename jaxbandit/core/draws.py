"""Samplers for rewards and posteriors. They spend one 32-bit word a number, in float32 and float64 alike."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike


def words(key: Array, shape: tuple[int, ...] = ()) -> Array:
    return jax.random.bits(key, shape, np.uint32)


def to_uniform(word: Array) -> Array:
    """Map a random word into (0, 1), keeping all 32 bits near 0, where rare events are decided."""
    unit = word.astype(float) * 2.0**-32 + 2.0**-33
    return jnp.minimum(unit, 1 - jnp.finfo(unit.dtype).epsneg)


def to_normal(word: Array) -> Array:
    """Map a random word to a standard normal, through the quantile function on a symmetric grid of 2**24 points."""
    odd = (lax.bitcast_convert_type(word, np.int32) >> 7) | 1
    return math.sqrt(2) * lax.erf_inv(odd.astype(float) * 2.0**-24)


def to_index(word: Array, count: ArrayLike) -> Array:
    """Map a random word to an integer from 0 to ``count - 1``."""
    return lax.mulhi(word, jnp.asarray(count).astype(np.uint32)).astype(np.int32)


def normal(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Draw standard normals."""
    return to_normal(words(key, shape))


def bernoulli(key: Array, p: ArrayLike) -> Array:
    """Draw True with chance `p`, to within 2**-33 for small `p`. ``jax.random.bernoulli`` is 7% high at 1e-6."""
    return to_uniform(words(key, jnp.shape(p))) < p


def beta(key: Array, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Draw from Beta(alpha, beta), exactly, for shapes from tiny to huge. The arguments broadcast."""
    return jax.nn.sigmoid(beta_log_odds(key, alpha, beta))


def beta_log_odds(key: Array, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Draw ln(x / (1 − x)) for x from Beta(alpha, beta). It ranks as x does, and keeps its digits near 0 and 1."""
    alpha, beta = jnp.broadcast_arrays(jnp.asarray(alpha, float), jnp.asarray(beta, float))

    def draw(entry: tuple[Array, Array, Array]) -> Array:
        index, *shapes = entry
        return _log_gamma_ratio(jax.random.fold_in(key, index), jnp.stack(shapes))

    # One entry at a time, so that a rejection repeats only that entry's work.
    return lax.map(draw, (lax.iota(np.uint32, alpha.size), alpha.ravel(), beta.ravel())).reshape(alpha.shape)


def _log_gamma_ratio(key: Array, shapes: Array) -> Array:
    """Draw ln(G₀ / G₁) for two gamma variables, by Marsaglia and Tsang (2000)."""
    small = shapes < 1
    d = jnp.where(small, shapes + 1, shapes) - 1 / 3
    c = lax.rsqrt(9 * d)

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, roots = state
        normal_words, uniform_words = words(jax.random.fold_in(key, count), (2, 2))
        y, uniform = c * to_normal(normal_words), to_uniform(uniform_words)
        # Since ln u ≤ u − 1 and the tail is at least −y⁴ / (4 min(1, 1 + y)), most draws pass without a logarithm.
        in_doubt = (1 - uniform) * jnp.minimum(1, 1 + y) <= 0.75 * d * (y * y) ** 2
        rejected = lax.cond(
            jnp.any(in_doubt & (roots == 0)),
            lambda: in_doubt & ((y <= -1) | (jnp.log(uniform) >= 3 * d * _log_series_tail(y))),
            lambda: in_doubt,
        )
        return count + 1, jnp.where((roots == 0) & ~rejected, 1 + y, roots)

    # A root of 0 marks a draw that is still waiting. A NaN shape is never rejected, so the loop ends.
    _, roots = lax.while_loop(lambda state: jnp.any(state[1] == 0), attempt, (jnp.uint32(1), jnp.zeros_like(d)))
    gammas = d * roots**3

    def shrink() -> Array:  # G(a) = G(a + 1) · U^(1/a), in logs because the power underflows
        logs = jnp.where(small, jnp.log(to_uniform(words(key, (2,)))) / shapes, 0)
        return jnp.where(jnp.all(shapes > 0), logs[0] - logs[1], jnp.nan)

    return jnp.log(gammas[0] / gammas[1]) + lax.cond(jnp.any(small), shrink, lambda: jnp.zeros((), d.dtype))


def _log_series_tail(y: Array) -> Array:
    """Return ln(1 + y) − (y − y²/2 + y³/3). Times 3d, it is the log of the chance of acceptance.

    The textbook form of that log subtracts terms of size d, and has no digits left by d = 10⁷.
    """
    series = (y * y) ** 2 * (-1 / 4 + y * (1 / 5 + y * (-1 / 6 + y / 7)))
    direct = jnp.log(1 + y) - y * (1 + y * (-1 / 2 + y * (1 / 3)))
    return jnp.where(jnp.abs(y) < 1 / 16, series, direct)
