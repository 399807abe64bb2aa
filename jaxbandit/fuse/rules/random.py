"""Random keys. A key type brings its own functions, written in JAX, so those are traced and lowered like any other."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.fuse import jaxprs
from jaxbandit.fuse.arrays import Array, Index, Shape, ravel
from jaxbandit.fuse.program import Value
from jaxbandit.fuse.rules.shapes import piecewise
from jaxbandit.fuse.site import Site, UnsupportedError, rule


@rule("random_wrap", whole_keys=True)
def _wrap(site: Site, words: Array) -> Sequence[Array]:
    def plane(word: int) -> Array:
        return site.result(lambda index: words[[*index, word]], words.cost)

    return [plane(word) for word in range(words.shape[-1])]


@rule("random_unwrap", whole_keys=True)
def _unwrap(site: Site, *words: Array) -> Array:
    cost = sum(word.cost + 1 for word in words)
    return site.result(lambda index: piecewise(index[-1], range(len(words)), lambda n: words[n][index[:-1]]), cost)


@rule("random_clone", whole_keys=True)
def _clone(site: Site, *words: Array) -> Sequence[Array]:
    return words


@functools.cache
def _traced(impl: Any, method: str, options: tuple[Any, ...], *types: tuple[Shape, np.dtype]) -> Any:
    """Trace one of a key type's functions, from planes to planes, over arrays of keys."""
    words = 0 if method == "seed" else impl.key_shape[0]

    def for_one(*operands: jax.Array) -> Any:
        key = [jnp.stack(operands[:words])] if words else []
        result = getattr(impl, method)(*key, *operands[words:], *options)
        return result if method == "random_bits" else jnp.unstack(result, axis=-1)

    def for_all(*operands: jax.Array) -> Any:
        operands = tuple(jnp.broadcast_arrays(*operands))
        function: Callable[..., Any] = for_one
        for _ in operands[0].shape:
            function = jax.vmap(function)
        return function(*operands)

    return jaxprs.trace(for_all, *types)


def _through(
    site: Site, keys: Any, method: str, options: tuple[Any, ...], operands: Sequence[Array]
) -> Sequence[Array]:
    types = [(array.shape, array.dtype) for array in operands]
    return site.call(_traced(jaxprs.key_impl(keys.aval), method, options, *types), operands)


@rule("random_seed", whole_keys=True)
def _seed(site: Site, seed: Array) -> Sequence[Array]:
    return _through(site, site.eqn.outvars[0], "seed", (), [seed])


@rule("random_split", whole_keys=True)
def _split(site: Site, *words: Array) -> Sequence[Array]:
    return _through(site, site.eqn.invars[0], "split", (site["shape"],), words)


@rule("random_fold_in", whole_keys=True)
def _fold_in(site: Site, *operands: Array) -> Sequence[Array]:
    return _through(site, site.eqn.invars[0], "fold_in", (), operands)


@rule("random_bits", whole_keys=True)
def _bits(site: Site, *words: Array) -> Sequence[Array]:
    if not jaxprs.draws_one_stream(site.eqn):
        raise UnsupportedError("drawing several streams of random bits at once")
    return _through(site, site.eqn.invars[0], "random_bits", (site["bit_width"], site["shape"]), words)


@rule("iota_2x32_shape")
def _counters(site: Site) -> Sequence[Array]:
    def low(index: Index) -> Value:
        return site.program.index(ravel(index, site.shape)).view(np.uint32)

    return [site.result(lambda _: site.program.constant(0, site.dtype), 0), site.result(low, 1)]


def _threefry(key0: jax.Array, key1: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    keys = key0, key1, key0 ^ key1 ^ np.uint32(0x1BD11BDA)
    a, b = a + keys[0], b + keys[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return a, b


@rule("threefry2x32")
def _threefry2x32(site: Site, *operands: Array) -> Sequence[Array]:
    """The generator of JAX's default keys, for code that makes a key of its own."""
    return site.call(jaxprs.trace(_threefry, *((array.shape, array.dtype) for array in operands)), operands)
