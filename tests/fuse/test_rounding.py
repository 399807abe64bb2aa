"""Each operation is rounded on its own, as in NumPy, so a value equals itself wherever it is read."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandit.core.multiply_add import multiply_add
from tests.fuse.lanes import fused

LENGTHS = [5, 24, 25, 101]


def factors(length):
    return np.random.default_rng(0).uniform(0.1, 1, (3, 200, length)).astype(np.float32)


@pytest.mark.parametrize("length", LENGTHS)
def test_arithmetic_matches_numpy_exactly(length):
    def formulas(a, b, c):
        return a * b + c, c - a * b, a * b - (a * b).max(axis=-1, keepdims=True), (a * b + b * c) / (a - c * c)

    for ours, theirs in zip(fused(formulas, *factors(length)), formulas(*factors(length)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("length", LENGTHS)
def test_equal_rows_of_a_matrix_product_tie(length):
    products = fused(lambda a, b, _: jnp.stack([a] * 30) @ b, *factors(length))
    assert (products == products[:, :1]).all()


def test_a_multiply_add_is_rounded_once():
    a, b, _ = factors(3)
    np.testing.assert_array_equal(fused(multiply_add, a, b, -(a * b)), a.astype(float) * b - a * b)


def test_a_multiply_add_can_be_differentiated_and_batched():
    a, b, c = factors(3)
    slopes = jax.vmap(jax.grad(lambda *row: multiply_add(*row).sum(), (0, 1, 2)), (1, None, 1))(a, b[:, 0], c)
    np.testing.assert_array_equal(slopes, [[b[:, 0]] * 3, a.T, np.ones((3, 200))])


@pytest.mark.parametrize("length", [2, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_negative_zero_is_less_than_zero(length, dtype):
    def extremes(x):
        pairs = (x[0], x[-1]), (x[0], 0.0), (-0.0, x[0])
        return jnp.stack([x.max(), x.min(), *(f(*pair) for f in (jnp.maximum, jnp.minimum) for pair in pairs)])

    zeros = np.array([[0, 0], [0, -0.0], [-0.0, 0], [-0.0, -0.0]], dtype).repeat(length // 2, axis=1)
    with jax.enable_x64():
        is_negative = np.signbit(fused(extremes, zeros))
    assert is_negative.astype(int).tolist() == [
        [0, 0, 0, 0, 0, 0, 0, 1],
        [0, 1, 0, 0, 0, 1, 0, 1],
        [0, 1, 0, 0, 1, 1, 1, 1],
        [1, 1, 1, 0, 1, 1, 1, 1],
    ]
