import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandit as jb
from jaxbandit.core.keys import Purpose, philox, step_key


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # the known answers that Philox's authors publish for 4 words and 7 rounds
        ("0 0", "0 0 0 0", "5f6fb709 0d893f64 4f121f81 4f730a48"),
        ("ffffffff " * 2, "ffffffff " * 4, "5207ddc2 45165e59 4d8ee751 8c52f662"),
        ("a4093822 299f31d0", "243f6a88 85a308d3 13198a2e 03707344", "4dfccaba 190a87f0 c47362ba b6b5242a"),
    ],
)
def test_philox_known_answers(key, counter, expected):
    words = [np.uint32(int(word, 16)) for word in f"{key} {counter}".split()]
    assert philox(*words).tolist() == [int(word, 16) for word in expected.split()]


def words(seed, count, purposes=(Purpose.SELECT,)):
    """Return random words by run, step, purpose and child key."""

    def draw(run, step):
        keys = [step_key(jb.run_key(seed, run), step, purpose) for purpose in purposes]
        return jnp.stack(
            [jax.vmap(lambda key: jax.random.bits(key, (count,)))(jax.random.split(key, 3)) for key in keys]
        )

    return np.asarray(jax.jit(jax.vmap(jax.vmap(draw, (None, 0)), (0, None)))(jnp.arange(40), jnp.arange(24)))


def test_no_word_is_used_twice():
    drawn = [
        words(seed, count, list(Purpose)[:3]).ravel() for seed, count in [(0, 1), (0, 2), (0, 5), (1, 1), (2**32, 1)]
    ]
    drawn = np.concatenate(drawn)
    by_chance = drawn.size**2 / 2 / 2**32
    assert drawn.size - np.unique(drawn).size <= stats.poisson.isf(1e-4, by_chance)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_words_are_uniform_and_unrelated_to_their_neighbours(count):
    uniform = words(7, count, list(Purpose)[:2]) / 2**32
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-4
    for axis in range(4):
        products = (np.delete(uniform, 0, axis) - 0.5) * (np.delete(uniform, -1, axis) - 0.5)
        assert abs(products.mean()) < 4 / 12 / np.sqrt(products.size)


def test_a_large_tree_of_keys_has_no_two_alike():
    def children(keys):
        return jax.vmap(lambda key: jax.random.split(key, 100))(keys).ravel()

    levels = [jb.run_key(0, 0)[None]]
    for _ in range(3):
        levels.append(children(levels[-1]))
    paths = np.concatenate([np.asarray(jax.random.key_data(level))[:, 4:] for level in levels]).view(np.uint64)
    assert np.unique(paths).size == paths.size
