"""Runs a function on the fused compiler and on XLA, with the same arguments."""

import jax
import numpy as np

from jaxbandit.fuse import Call, CpuKernel, Source, by_lane

COUNT = 37  # not a multiple of any lane count


def source_for(function, arguments, memoised=()):
    one_each = jax.tree.map(lambda array: array[0], arguments)
    return Source(lambda _, own: ((), function(*own)), (), one_each, memoised)


def kernel_for(function, arguments, memoised=(), lanes=None):
    return CpuKernel(source_for(function, arguments, memoised), lanes)


def loaded_call(kernel, arguments):
    count = len(jax.tree.leaves(arguments)[0])
    call = Call(kernel, count)
    for grouped, array in zip(jax.tree.leaves(call.own), jax.tree.leaves(arguments), strict=True):
        padded = array[np.arange(call.groups * kernel.lanes) % count]
        grouped[...] = np.moveaxis(padded.reshape(call.groups, kernel.lanes, *array.shape[1:]), 1, -1)
    return call, count


def fused(function, *arguments, **options):
    """Like ``jax.vmap(function)(*arguments)``."""
    call, count = loaded_call(kernel_for(function, arguments, **options), arguments)
    call.run(count)
    return jax.tree.map(lambda grouped: by_lane(grouped, count), call.separate)


def assert_matches_xla(function, *arguments, ulps=4, atol=0.0, truth=None, run=fused, **options):
    """`truth` gives exact answers. With it, a result that is nearer to them than XLA's is a match too."""
    # lax.map and not vmap, which would swap the operations under test for batched ones.
    expected = jax.jit(lambda *rows: jax.lax.map(lambda row: function(*row), rows))(*arguments)
    actual = run(function, *arguments, **options)
    for n, (ours, theirs) in enumerate(zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)):
        if truth:
            with np.errstate(all="ignore"):
                exact = truth(*(array.astype(float) for array in arguments[n]))
                theirs = np.where(abs(ours - exact) < abs(np.asarray(theirs) - exact), exact.astype(ours.dtype), theirs)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=ulps * np.finfo(ours.dtype).eps, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        sizes = np.array([0, 1e-30, 0.5, 1, 1.5, 2, 2.5, 3, 255, 256, 2.0**31, 2.0**32, 2.0**63, 1e30, np.inf], dtype)
        return np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, 8, 31, 32, 33, 63, 64, info.max - 1, info.max, info.min, info.min + 1]
    return np.array(values + ([-1, -2, -7] if dtype.kind == "i" else []), dtype)


def random_values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 2, shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def operands(dtype, arity):
    """Return every combination of edge values, followed by random ones."""
    rng, grids = np.random.default_rng(0), np.meshgrid(*[edge_values(dtype)] * arity)
    return tuple(np.concatenate([grid.ravel(), random_values(rng, dtype, 500)]) for grid in grids)
