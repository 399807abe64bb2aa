"""Samplers for rewards and posteriors. They spend one 32-bit word a number, in float32 and float64 alike."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandit.core.families import divergence
from jaxbandit.core.multiply_add import multiply_add, polynomial
from jaxbandit.core.special import stirling_error


def words(key: Array, shape: tuple[int, ...] = ()) -> Array:
    return jax.random.bits(key, shape, np.uint32)


def to_uniform(word: Array) -> Array:
    """Map a random word into (0, 1), keeping all 32 bits near 0, where rare events are decided."""
    unit = multiply_add(word.astype(float), 2.0**-32, 2.0**-33)
    return jnp.minimum(unit, 1 - jnp.finfo(unit.dtype).epsneg)


def to_normal(word: Array) -> Array:
    """Map a random word to a standard normal, through the quantile function on a symmetric grid of 2**24 points."""
    odd = (lax.bitcast_convert_type(word, np.int32) >> 7) | 1
    return math.sqrt(2) * lax.erf_inv(odd.astype(float) * 2.0**-24)


def to_normal_pair(radius_word: Array, angle_word: Array) -> tuple[Array, Array]:
    """Map the top 24 bits of two words to two normals (Box and Muller, 1958), at half the cost of `to_normal`."""
    radius = jnp.sqrt(-2 * jnp.log(multiply_add((radius_word >> 8).astype(np.int32).astype(float), 2.0**-24, 2.0**-25)))
    sine, cosine = _on_a_circle(angle_word)
    return radius * sine, radius * cosine


def _on_a_circle(angle_word: Array) -> tuple[Array, Array]:
    half_angle = ((lax.bitcast_convert_type(angle_word, np.int32) >> 7) | 1).astype(float) * (math.pi * 2.0**-25)
    square = half_angle * half_angle

    def series(first: int) -> Array:  # Taylor's, which is finer than the grid of angles
        return polynomial(square, [(-1) ** (power // 2) / math.factorial(power) for power in range(first, 13, 2)])

    sine, cosine = half_angle * series(1), series(0)
    twice = 2 * sine
    return twice * cosine, multiply_add(-twice, sine, 1)


def to_index(word: Array, count: ArrayLike) -> Array:
    """Map a random word to an integer from 0 to ``count - 1``."""
    return lax.mulhi(word, jnp.asarray(count).astype(np.uint32)).astype(np.int32)


def normal(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Draw standard normals."""
    if (count := math.prod(shape)) < 2:
        return to_normal(words(key, shape))
    radius_words, angle_words = words(key, (2, -(-count // 2)))
    return jnp.concatenate(to_normal_pair(radius_words, angle_words))[:count].reshape(shape)


def bernoulli(key: Array, p: ArrayLike) -> Array:
    """Draw True with chance `p`, to within 2**-33 for small `p`. ``jax.random.bernoulli`` is 7% high at 1e-6."""
    return to_uniform(words(key, jnp.shape(p))) < p


def exponential(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Draw exponentials with mean 1."""
    return -jnp.log(to_uniform(words(key, shape)))


def student_t(key: Array, df: ArrayLike) -> Array:
    """Draw one value of Student's t, by the polar method of Bailey (1994)."""
    radius_word, angle_word = words(key, (2,))
    return jnp.sqrt(df * jnp.expm1(-2 / df * jnp.log(to_uniform(radius_word)))) * _on_a_circle(angle_word)[0]


def poisson(key: Array, mean: ArrayLike) -> Array:
    """Draw one Poisson count, as a float, for a mean up to 10⁷."""
    mean = jnp.asarray(mean, float)
    few = _poisson_by_search(key, jnp.where(mean < 10, mean, 0))
    return lax.cond(mean >= 10, lambda: _poisson_by_rejection(key, jnp.maximum(mean, 10)), lambda: few)


def _poisson_by_search(key: Array, mean: Array) -> Array:
    """Walk down the upper tail, whose first step, the chance of any event, is right even when it is tiny."""
    point = to_uniform(words(key))

    def further(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, mass, tail = state
        mass *= mean / (count + 1)
        return count + 1, mass, jnp.where(mass > 1e-12, tail - mass, 0)  # rounding may leave a tail that never ends

    start = jnp.zeros_like(mean), jnp.exp(-mean), -jnp.expm1(-mean)
    return lax.while_loop(lambda state: point < state[2], further, start)[0] + 0 * mean


def _poisson_by_rejection(key: Array, mean: Array) -> Array:
    """The transformed rejection of Hörmann (1993)."""
    b, whole = 0.931 + 2.53 * jnp.sqrt(mean), jnp.floor(mean)
    a = 0.02483 * b - 0.059

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        u, v = to_uniform(words(jax.random.fold_in(key, state[0]), (2,)))
        edge = jnp.minimum(u, 1 - u)
        count = whole + jnp.floor((2 * a / edge + b) * (u - 0.5) + (mean - whole + 0.43))
        some = jnp.maximum(count, 1)
        log_scale = jnp.where(count > 0, jnp.log(2 * math.pi * some) / 2 + stirling_error(some), 0)
        log_hat = jnp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b))
        return state[0] + 1, jnp.where(log_hat > -divergence("poisson", count, mean) - log_scale, -1, count)

    return lax.while_loop(lambda state: state[1] < 0, attempt, (jnp.uint32(1), -jnp.ones_like(mean)))[1]
