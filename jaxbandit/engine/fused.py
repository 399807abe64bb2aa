"""The fused engine: one native kernel, in which each vector lane plays one run."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbandit.core.keys import SHARED_BLOCK
from jaxbandit.engine.base import Played, Tile, Worker
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import Types, play_chunk
from jaxbandit.engine.schedule import Chunk
from jaxbandit.fuse import Call, Kernel, by_lane

_TILE_WORK = 6_000_000  # in runs × steps × arms: enough to dwarf the Python around a call, and yet share among cores
_CHUNK_WORK = 2**21  # in steps × arms: short enough for Ctrl-C and progress


def kernel_for(model: Model, types: Types, **options: Any) -> Kernel:
    def play(shared: Any, own: Any) -> tuple[Any, Any]:
        progress, curves, regrets = play_chunk(model, *shared, *own)
        return curves, (progress, regrets)

    shared, own = (types.numbers, types.seed, types.chunk), (types.run, types.progress)
    return Kernel(play, shared, own, memoised=[SHARED_BLOCK], **options)


class FusedEngine:
    name = "fused"
    tiles_per_call = 1

    def __init__(self, model: Model, types: Types) -> None:
        self.kernel = kernel_for(model, types)
        self.device, lanes = f"cpu ({self.kernel.target.name})", self.kernel.lanes
        groups = min(2048, _TILE_WORK // (model.spec.steps * model.spec.arms)) // lanes
        self.tile_runs = (groups * lanes, 8 * groups * lanes) if groups else (lanes, lanes)
        self.chunk_steps = _CHUNK_WORK // model.spec.arms

    def compile(self) -> None:
        self.kernel.compile()

    def worker(self, most_runs: int) -> Worker:
        call = Call(self.kernel, min(most_runs, self.tile_runs[1]))
        inputs, (run_numbers, earlier), (progress, regrets) = jax.tree.leaves(call.shared), call.own, call.separate
        places = np.arange(run_numbers.size, dtype=np.uint32).reshape(run_numbers.shape)

        def play(tiles: Sequence[Tile], seed: np.ndarray, chunk: Chunk) -> list[Played]:
            (tile,) = tiles
            for array, value in zip(inputs, [*tile.numbers.policy, *tile.numbers.env, seed, *chunk], strict=True):
                array[...] = value
            if chunk.start:
                jax.tree.map(np.copyto, earlier, progress)
            np.add(places, tile.first_run, out=run_numbers)
            (moments,) = call.run(tile.runs)
            return [Played(moments, progress.totals, regrets, lambda grouped: by_lane(grouped, tile.runs))]

        return play
