"""The fused engine: one native kernel, in which each vector lane plays one run."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core.keys import block_for_several_steps
from jaxbandit.engine.base import Played, Tile, Worker
from jaxbandit.engine.model import Model
from jaxbandit.engine.pooling import Moments, deviation
from jaxbandit.engine.recording import Totals, Types, play_chunk
from jaxbandit.engine.schedule import Chunk
from jaxbandit.fuse import Kernel

_MOST_TILE_RUNS = 256  # their curves should stay in cache until they are summed
_TILE_WORK = 2**22  # in runs × steps × arms: enough to dwarf the Python around it, and no more, to keep cores busy
_CHUNK_WORK = 2**22  # in steps × arms: short enough for Ctrl-C and progress


def kernel_for(model: Model, types: Types, **options: Any) -> Kernel:
    return Kernel(
        lambda shared, own: play_chunk(model, *shared, *own),
        (types.numbers, types.seed, types.chunk),
        (types.run, types.progress),
        memoised=[block_for_several_steps.__name__],
        **options,
    )


@functools.lru_cache(maxsize=32)
def _summing_kernel(shape: tuple[int, ...], dtype: np.dtype, lanes: int) -> Kernel:
    """Return a kernel that sums a tile's curves, of `shape` (groups, rows, curves) in each lane, over its runs."""

    def sum_up(shared: tuple[Array, Array], own: tuple[Array, Array]) -> tuple[Array, Array]:
        (first, runs), (curves, lane) = shared, own

        def one_row(row: Array) -> tuple[Array, Array]:
            def add(group: Array, sums: Any) -> Any:
                terms = deviation(curves[group, row], first[row], group * lanes + lane < runs)
                return jax.tree.map(jnp.add, sums, terms)

            return lax.fori_loop(0, (runs + lanes - 1) // lanes, add, (jnp.zeros_like(first[0]),) * 2)

        return lax.map(one_row, jnp.arange(shape[1]))

    count, typed = jax.ShapeDtypeStruct((), np.int32), jax.ShapeDtypeStruct
    return Kernel(sum_up, (typed(shape[1:], dtype), count), (typed(shape, dtype), count), lanes=lanes, summed=True)


class FusedEngine:
    name = "fused"
    tiles_per_call = 1

    def __init__(self, model: Model, types: Types) -> None:
        self.kernel = kernel_for(model, types)
        self.device, lanes = f"cpu ({self.kernel.target.name})", self.kernel.lanes
        self.groups = max(1, min(_MOST_TILE_RUNS, _TILE_WORK // (model.spec.steps * model.spec.arms)) // lanes)
        self.tile_runs, self.chunk_steps = self.groups * lanes, _CHUNK_WORK // model.spec.arms
        _, curves = self.kernel.outputs
        self.summing = _summing_kernel((self.groups, *curves.shape), curves.dtype, lanes)

    def compile(self) -> None:
        self.kernel.compile()
        self.summing.compile()

    def worker(self) -> Worker:
        return _Worker(self)


class _Worker:
    def __init__(self, engine: FusedEngine) -> None:
        self.lanes = engine.kernel.lanes
        self.playing = engine.kernel.bind(engine.groups)
        self.progress, self.curves = self.playing.outputs
        self.places = np.arange(engine.tile_runs, dtype=np.uint32).reshape(-1, self.lanes)
        self.summing = engine.summing.bind(1, own=(self.curves[None], self.places[:1].astype(np.int32)))
        self.inputs = jax.tree.leaves(self.playing.shared)

    def __call__(self, tiles: Sequence[Tile], seed: np.ndarray, chunk: Chunk) -> list[Played]:
        (tile,), (run_numbers, earlier) = tiles, self.playing.own
        groups = -(-tile.runs // self.lanes)
        for array, value in zip(self.inputs, [*tile.numbers.policy, *tile.numbers.env, seed, *chunk], strict=True):
            array[...] = value
        if chunk.start:
            jax.tree.map(np.copyto, earlier, self.progress)
        np.add(self.places, tile.first_run, out=run_numbers)
        self.playing.run(groups)

        first, runs = self.summing.shared
        first[...], runs[...] = self.curves[0, ..., 0], tile.runs
        self.summing.run(1)

        def by_run(array: np.ndarray) -> np.ndarray:
            return array[:groups].swapaxes(1, -1).reshape(groups * self.lanes, *array.shape[1:-1])[: tile.runs]

        def totals() -> Totals:
            return jax.tree.map(by_run, self.progress.totals)

        differences, squares = self.summing.outputs
        faulty = bool(by_run(self.progress.totals.fault.step).any())
        return [
            Played(Moments(first, differences[0], squares[0]), totals, faulty, lambda: by_run(self.curves[:, :, 0]).T)
        ]
