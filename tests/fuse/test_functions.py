"""The polynomials, against NumPy's and SciPy's float64 answers."""

import jax
import numpy as np
import pytest
from jax import lax
from scipy import special

from tests.fuse.lanes import fused


def inputs(name, dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 100_000
    signs, tiny, huge = rng.choice([-1, 1], count), np.log(info.tiny), np.log(info.max)
    small = signs * 10 ** rng.uniform(-20, 0, count)
    spread = {
        "exp": rng.uniform(tiny + 0.01, huge - 0.01, count),
        "expm1": rng.uniform(-40, 40, count),
        "log": np.exp(np.r_[rng.uniform(tiny + 0.01, huge - 0.01, count), small]),
        "log1p": np.expm1(rng.uniform(-15, 40, count)),
        "logistic": rng.uniform(-80, 40, count),
        "tanh": rng.uniform(-12, 12, count),
        "erf_inv": signs * (1 - np.exp(rng.uniform(np.log(info.epsneg), 0, count))),
    }[name]
    return (spread if name == "log" else np.r_[spread, 0.999 * small, rng.uniform(-0.999, 0.999, count)]).astype(dtype)


#: Each function's reference, and its bound in units of the type's epsilon.
BOUNDS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 4),
    "log": (np.log, 2),
    "log1p": (np.log1p, 2),
    "logistic": (lambda x: special.expit(x.astype(np.longdouble)), 2),
    "tanh": (np.tanh, 4),
    "erf_inv": (special.erfinv, 6),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_relative_error_is_bounded(name, dtype):
    reference, bound = BOUNDS[name]
    x = inputs(name, dtype)
    with jax.enable_x64():
        ours = fused(getattr(lax, name), x)
    np.testing.assert_allclose(ours, reference(x.astype(float)), rtol=bound * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", [0, -np.inf, np.inf, np.nan, -800, 800], [1, 0, np.inf, np.nan, 0, np.inf]),
        ("log", [1, 0, -0.0, -1, np.inf, -np.inf, np.nan], [0, -np.inf, -np.inf, np.nan, np.inf, np.nan, np.nan]),
        ("log1p", [0, -1, -2, np.inf, np.nan], [0, -np.inf, np.nan, np.inf, np.nan]),
        ("erf_inv", [0, 1, -1, 1.5, np.inf, np.nan], [0, np.inf, -np.inf, np.nan, np.nan, np.nan]),
        ("tanh", [0, np.inf, -np.inf, np.nan], [0, 1, -1, np.nan]),
    ],
)
def test_edges_are_exact(name, x, expected, dtype):
    with jax.enable_x64():
        np.testing.assert_array_equal(fused(getattr(lax, name), np.array(x, dtype)), expected)


def test_float32_powers_are_rounded_correctly():
    rng = np.random.default_rng(0)
    x, y = np.float32(10 ** rng.uniform(-3, 3, 10_000)), np.float32(rng.uniform(-10, 10, 10_000))
    np.testing.assert_allclose(fused(lax.pow, x, y), x.astype(float) ** y, rtol=0.501 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("name", ["log1p", "expm1", "tanh", "sqrt", "erf_inv"])
def test_zero_keeps_its_sign(name):
    """A sampler may divide by it, and loop for ever on the wrong infinity."""
    assert np.signbit(fused(getattr(lax, name), np.float32([0.0, -0.0]))).tolist() == [False, True]
