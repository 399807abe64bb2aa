"""Exact Beta draws, as ratios of Marsaglia and Tsang's (2000) gamma variables, arranged for vector lanes.

A first candidate is drawn for every entry at once, and a bound that needs no logarithm accepts most. Each lane then
works through just its own doubtful entries, so that no lane's rejection makes the others repeat theirs.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandit.core.draws import to_normal_pair, to_uniform, words
from jaxbandit.core.multiply_add import multiply_add, polynomial

Convert = Callable[[Array], Array]

_BLOCK = 12  # entries at a time: few enough for registers, and for a short search for the doubtful ones


def beta(key: Array, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Draw from Beta(alpha, beta), exactly, for shapes from tiny to huge. The arguments broadcast."""
    return jax.nn.sigmoid(beta_log_odds(key, alpha, beta))


def beta_log_odds(key: Array, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Draw ln(x / (1 − x)) for x from Beta(alpha, beta). It ranks as x does, and keeps its digits near 0 and 1."""
    return _drawn(key, alpha, beta, jnp.log, lambda log_odds: log_odds)


def beta_odds(key: Array, alpha: ArrayLike, beta: ArrayLike, scales: tuple[Array, Array] | None = None) -> Array:
    """Draw x / (1 − x), which is quicker. Beyond e^±40, as tiny shapes give, it only keeps the order of the draws.

    Args:
        scales: The `gamma_scale` of `alpha` and of `beta`, if they have been kept.
    """

    def from_log(log_odds: Array) -> Array:
        excess = log_odds - jnp.clip(log_odds, -40, 40)
        return jnp.where(excess < 0, excess, jnp.exp(jnp.minimum(log_odds, 40)) * (1 + excess))

    return _drawn(key, alpha, beta, lambda odds: odds, from_log, scales)


def _gamma_d(shape: Array) -> Array:
    return jnp.where(shape < 1, shape + 1, shape) - 1 / 3


def gamma_scale(shape: Array) -> Array:
    """Return what a normal is multiplied by for this shape. It is the slowest part of a draw, and worth keeping."""
    return lax.rsqrt(9 * _gamma_d(shape))


def _drawn(
    key: Array,
    alpha: ArrayLike,
    beta: ArrayLike,
    from_odds: Convert,
    from_log_odds: Convert,
    scales: tuple[Array, Array] | None = None,
) -> Array:
    shapes = jnp.broadcast_arrays(jnp.asarray(alpha, float), jnp.asarray(beta, float))
    columns, size = [x.ravel() for x in (*shapes, *(scales or map(gamma_scale, shapes)))], shapes[0].size
    block = functools.partial(_block, from_odds, from_log_odds)
    if size <= _BLOCK:
        return block(key, *columns).reshape(shapes[0].shape)
    blocks = -(-size // _BLOCK)
    width = -(-size // blocks)
    padded = (
        jnp.pad(column, (0, blocks * width - size), constant_values=filler).reshape(blocks, width)
        for column, filler in zip(columns, (1, 1, 0, 0), strict=True)  # with a scale of 0, a draw is seldom in doubt
    )
    drawn = lax.map(
        lambda row: block(jax.random.fold_in(key, row[0]), *row[1:]), (lax.iota(np.uint32, blocks), *padded)
    )
    return drawn.ravel()[:size].reshape(shapes[0].shape)


class _Candidate(NamedTuple):
    """For each of the two shapes, the gamma variable is d · (1 + y)³."""

    first: Array
    second: Array
    #: The 16 bits that their normals leave unused, which start the uniform that decides.
    spare: Array
    in_doubt: Array


def _candidate(first_word: Array, second_word: Array, first_d: Array, second_d: Array, *scales: Array) -> _Candidate:
    first, second = map(jnp.multiply, to_normal_pair(first_word, second_word), scales)
    spare = ((first_word & 255) << 8 | second_word & 255).astype(np.int32)

    def bound(y: Array, d: Array) -> Array:  # over 1 + y, this is at least `_cost`, and close to it
        return d * (y * y) ** 2 * multiply_add(0.15, y, 0.75)

    # The chance of acceptance, exp(−cost), is at least 1 − cost. A NaN shape is never in doubt.
    low, other_low = 1 + first, 1 + second
    most_cost = multiply_add(bound(first, first_d), other_low, bound(second, second_d) * low)
    in_doubt = (spare.astype(float) * 2.0**-16 * (low * other_low) <= most_cost) | (low <= 0) | (other_low <= 0)
    return _Candidate(first, second, spare, in_doubt)


def _cost(y: Array, d: Array) -> Array:
    """Return minus the log of the chance of acceptance, which is 3d · (y − y²/2 + y³/3 − ln(1 + y)).

    The textbook form subtracts terms of size d, and has no digits left by d = 10⁷.
    """
    series = (y * y) ** 2 * polynomial(y, [1 / 4, -1 / 5, 1 / 6, -1 / 7])
    direct = y * polynomial(y, [1, -1 / 2, 1 / 3]) - jnp.log(jnp.maximum(1 + y, 0))
    return 3 * d * jnp.where(jnp.abs(y) < 1 / 16, series, direct)


class _Settling(NamedTuple):
    passes: Array
    doubts: Array  # a bit for each entry that is still in doubt
    spare: Array  # that of the highest of those if it has been drawn again, and otherwise -1
    first: Array
    second: Array


def _block(from_odds: Convert, from_log_odds: Convert, key: Array, alpha: Array, beta: Array, *scales: Array) -> Array:
    first_key, retry_key, small_key = jax.random.split(key, 3)
    first_d, second_d = _gamma_d(alpha), _gamma_d(beta)
    places = lax.iota(np.int32, alpha.size)

    first_words, second_words = words(first_key, (2, alpha.size))
    found = _candidate(first_words, second_words, first_d, second_d, *scales)

    def settle_one(state: _Settling) -> _Settling:
        place = (lax.bitcast_convert_type(state.doubts.astype(np.float32), np.int32) >> 23) - 127  # the highest bit
        here = places == place
        first, second, spare, one_alpha, one_beta, *its_scales = lax.platform_dependent(
            [state.first, state.second, found.spare, alpha, beta, *scales],
            fused_gpu=lambda parts: [part[jnp.minimum(place.astype(np.uint32), alpha.size - 1)] for part in parts],
            default=lambda parts: [jnp.where(here, part, 0).sum(dtype=part.dtype) for part in parts],
        )
        d, other_d = _gamma_d(one_alpha), _gamma_d(one_beta)
        rest, word, other_word = words(jax.random.fold_in(retry_key, state.passes), (3,))
        uniform = (jnp.where(state.spare < 0, spare, state.spare).astype(float) + to_uniform(rest)) * 2.0**-16
        rejected = uniform <= -jnp.expm1(-_cost(first, d) - _cost(second, other_d))
        fresh = _candidate(word, other_word, d, other_d, *its_scales)
        again = rejected & fresh.in_doubt
        return _Settling(
            state.passes + 1,
            jnp.where(again, state.doubts, state.doubts ^ 1 << place),
            jnp.where(again, fresh.spare, -1),
            jnp.where(here, jnp.where(rejected, fresh.first, first), state.first),
            jnp.where(here, jnp.where(rejected, fresh.second, second), state.second),
        )

    doubts = jnp.where(found.in_doubt, 1 << places, 0).sum(dtype=np.int32)
    start = _Settling(jnp.uint32(0), doubts, jnp.int32(-1), found.first, found.second)
    settled = lax.while_loop(lambda state: state.doubts > 0, settle_one, start)
    odds = first_d * (1 + settled.first) ** 3 / (second_d * (1 + settled.second) ** 3)

    def shrunk() -> Array:  # G(a) = G(a + 1) · U^(1/a), in logs because the power underflows
        logs = jnp.log(to_uniform(words(small_key, (2, alpha.size))))
        change = jnp.where(alpha < 1, logs[0] / alpha, 0) - jnp.where(beta < 1, logs[1] / beta, 0)
        return jnp.where((alpha > 0) & (beta > 0), from_log_odds(jnp.log(odds) + change), jnp.nan)

    return lax.cond(jnp.any((alpha < 1) | (beta < 1)), shrunk, lambda: from_odds(odds))
