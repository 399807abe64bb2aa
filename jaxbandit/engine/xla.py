"""The xla engine: ``jit(vmap(scan))``, on JAX's default device."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.engine.base import Played, Tile, Worker
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import Numbers, Progress, Types, play_chunk
from jaxbandit.engine.schedule import Chunk
from jaxbandit.fuse import Moments

_COMPILER_OPTIONS: dict[str, Any] = {"cpu": {"xla_cpu_prefer_vector_width": 512}}
_STATE_BYTES = 2**28  # for all the runs in one call
_CHUNK_WORK = 2**17  # in steps × arms: short enough for Ctrl-C and progress


class XlaEngine:
    """Every call has the same width, padded if need be, because XLA's rounding can change with an array's shape."""

    name = "xla"

    def __init__(self, model: Model, types: Types, device: Any) -> None:
        self.model, self.types, self.jax_device = model, types, device
        self.device = "cpu" if device.platform == "cpu" else f"{device.platform} ({device.device_kind})"
        tile_runs, width = (32, 256) if device.platform == "cpu" else (256, 16384)
        run_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(types.progress))
        width = max(1, min(width, _STATE_BYTES // run_bytes))
        self.tile_width = min(tile_runs, width)
        self.tile_runs, self.tiles_per_call = (self.tile_width, self.tile_width), width // self.tile_width
        self.chunk_steps = max(1, _CHUNK_WORK // model.spec.arms)

    def _play(
        self, numbers: Numbers, seed: Array, chunk: Chunk, first_runs: Array, runs: Array, progress: Progress
    ) -> tuple[Progress, Moments, Array | None]:
        places = jnp.arange(self.tile_width, dtype=np.uint32)
        numbers = jax.tree.map(lambda leaf: leaf.repeat(self.tile_width, axis=0), numbers)
        play = jax.vmap(functools.partial(play_chunk, self.model), (0, None, None, 0, 0), (0, -1, 0))
        progress, curves, regrets = play(numbers, seed, chunk, (first_runs[:, None] + places).ravel(), progress)
        curves = curves.reshape(*curves.shape[:-1], self.tiles_per_call, self.tile_width)
        differences = jnp.where(places < runs[:, None], curves - curves[..., :1], 0)
        return progress, Moments(curves[..., 0], differences.sum(-1), (differences**2).sum(-1)), regrets

    @functools.cached_property
    def _compiled(self) -> Any:
        def stacked(types: Any, *count: int) -> Any:
            place = jax.sharding.SingleDeviceSharding(self.jax_device)
            return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*count, *x.shape), x.dtype, sharding=place), types)

        types, tiles = self.types, self.tiles_per_call
        lowered = jax.jit(self._play).lower(
            stacked(types.numbers, tiles),
            *stacked((types.seed, types.chunk)),
            *stacked((types.run, types.run), tiles),
            stacked(types.progress, tiles * self.tile_width),
        )
        return lowered.compile(_COMPILER_OPTIONS.get(self.jax_device.platform))

    def compile(self) -> None:
        self._compiled  # noqa: B018

    def worker(self, most_runs: int) -> Worker:
        width = self.tiles_per_call * self.tile_width
        progress = jax.tree.map(lambda x: np.zeros((width, *x.shape), x.dtype), self.types.progress)

        def play(tiles: Sequence[Tile], seed: np.ndarray, chunk: Chunk) -> list[Played]:
            nonlocal progress
            padded = [*tiles, *[tiles[0]] * (self.tiles_per_call - len(tiles))]
            numbers = jax.tree.map(lambda *leaves: np.stack(leaves), *(tile.numbers for tile in padded))
            first_runs, runs = np.array([(tile.first_run, tile.runs) for tile in padded], np.uint32).T
            with jax.enable_x64(self.model.policy.x64):  # that setting can differ between threads
                progress, moments, regrets = self._compiled(numbers, seed, chunk, first_runs, runs, progress)
            moments, totals, regrets = jax.device_get((moments, progress.totals, regrets))

            def played(n: int, tile: Tile) -> Played:
                lanes = slice(n * self.tile_width, n * self.tile_width + tile.runs)
                return Played(Moments(*(part[..., n] for part in moments)), totals, regrets, operator.itemgetter(lanes))

            return [played(n, tile) for n, tile in enumerate(tiles)]

        return play
