import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandit.fuse import CpuKernel, Source, UnsupportedError
from tests.fuse.lanes import fused, loaded_call


@pytest.mark.parametrize("lanes", [1, 4, 16])
@pytest.mark.parametrize("width", [3, 50])
def test_pooling_keeps_the_variance_of_values_far_from_zero(lanes, width):
    values = (1e4 + np.random.default_rng(0).standard_normal((203, width))).astype(np.float32)
    kernel = CpuKernel(Source(lambda _, row: (lax.map(jnp.negative, row), ()), (), values[0]), lanes)
    call, count = loaded_call(kernel, values)
    for used in (count, 5):  # the second shows that nothing is left over from the first
        ((first, differences, squares),) = call.run(used)
        exact = -values[:used].astype(float)
        np.testing.assert_array_equal(first, exact[0])
        np.testing.assert_allclose(differences / used, (exact - first).mean(0), atol=1e-6)
        np.testing.assert_allclose(squares / used - (differences / used) ** 2, exact.var(0), rtol=1e-4)


def test_subnormals_are_zero_inside_a_kernel_and_only_there():
    small = np.array([1e-30], np.float32)
    assert fused(lambda x: x * 1e-10, small) == 0
    assert small * np.float32(1e-10) > 0


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: jnp.fft.rfft(x).real, "complex64|fft"),
        (lambda x: x.astype(jnp.bfloat16) + 1, "bfloat16"),
        (lambda x: x.at[0].apply(jnp.exp), "apply"),
        (lambda x: jax.debug.print("{}", x), "debug"),
        (lambda x: jnp.linalg.eigh(x.reshape(2, 2)), "eigh"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_line(function, complaint):
    with pytest.raises(
        UnsupportedError, match=rf"({complaint}).* at .*test_kernel.py:{function.__code__.co_firstlineno}"
    ):
        fused(function, np.ones((2, 4), np.float32))


@pytest.mark.parametrize(
    "link", [lambda x: x.reshape(6, 5).T.ravel(), lambda x: x[::-1], lambda x: x.view("u4").view("f4")]
)
def test_a_long_chain_of_rearrangements(link):
    def chain(x):
        return functools.reduce(lambda x, _: link(x), range(601), x)

    values = np.arange(30, dtype=np.float32)
    np.testing.assert_array_equal(fused(chain, values[None])[0], chain(values))
