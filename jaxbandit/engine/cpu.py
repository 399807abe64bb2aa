"""The fused engine on a CPU: one native kernel, in which each vector lane plays one run."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxbandit.core.keys import SHARED_BLOCK
from jaxbandit.engine.base import Plan, Played, Tile, Worker, in_background
from jaxbandit.engine.model import is_bulky
from jaxbandit.engine.pace import Pace
from jaxbandit.engine.pooling import moments_of
from jaxbandit.engine.recording import Numbers
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.step import STEPS_AHEAD
from jaxbandit.engine.tracing import Traced
from jaxbandit.fuse import Call, CpuKernel, Moments, Source, by_lane, to_lanes

#: A first tile's operations, counted for one lane: enough to dwarf the Python around a call, yet share among cores.
_TILE_WORK = 4 * 10**8
_TILE_BYTES = 2**25
#: In vectors: a tile within a setting's first few is pooled outside the kernel, and up to the second share a call.
_FEW, _MIXED = 8, 32


def cpu_kernel(traced: Traced, **options: Any) -> CpuKernel:
    """Each lane has its own settings, so that a sweep with few runs of each fills the vector."""

    def play(shared: Any, own: Any) -> tuple[Any, Any]:
        (bulky, seed, chunk), (small, run, progress) = shared, own
        progress, curves, regrets = traced.play(eqx.combine(bulky, small), seed, chunk, run, progress)
        return curves, (progress, regrets)

    types = traced.types
    bulky, small = eqx.partition(types.numbers, is_bulky)
    shared, own = (bulky, types.seed, types.chunk), (small, types.run, types.progress)
    with jax.enable_x64(traced.x64):
        return CpuKernel(Source(play, shared, own, [SHARED_BLOCK, STEPS_AHEAD]), **options)


class CpuEngine:
    name = "fused"

    def __init__(self, traced: Traced) -> None:
        self.kernel, self.traced, self.pace = cpu_kernel(traced), traced, Pace()
        self._wait_for_code = in_background(self.kernel.compile)  # while the next Model is traced
        self.device, lanes = f"cpu ({self.kernel.target.name})", self.kernel.lanes
        self.most_groups = max(1, _TILE_BYTES // (traced.types.run_bytes * lanes))
        runs = min(2048, _TILE_WORK // (traced.model.spec.steps * self.kernel.innermost_work))
        groups = min(runs // lanes, self.most_groups // 8)
        self.tile_runs = (groups * lanes, 8 * groups * lanes) if groups else (lanes, lanes)

    def plan(self, settings: int, runs: int) -> Plan:
        lanes = self.kernel.lanes
        few = _FEW * lanes
        mixed = min(_MIXED, self.most_groups) * lanes if runs <= few else 0
        mixed = max(min(mixed, settings * runs), min(self.tile_runs[0], few, runs))
        call_runs = max(mixed, min(runs, self.tile_runs[1]))
        # Its state is there before and after a call, and in a copy for the checkpoint.
        worker_bytes = max(call_runs, lanes) * 3 * self.traced.types.run_bytes + self.kernel.scratch_bytes
        return Plan(
            tile_runs=self.tile_runs,
            can_mix=lambda runs_so_far: runs_so_far <= few,
            most_tiles=sys.maxsize,
            most_runs=mixed,
            grain=1,
            width=lanes,
            most_threads=sys.maxsize,
            pace=self.pace,
            call_runs=call_runs,
            call_tiles=max(1, mixed // min(runs, self.tile_runs[0])),
            worker_bytes=worker_bytes,
        )

    def workers(self, plan: Plan, numbers: Numbers) -> Callable[[], Worker]:
        self._wait_for_code()
        return functools.partial(_Worker, self.kernel, plan.call_runs, plan.most_runs, numbers)


class _Worker:
    def __init__(self, kernel: CpuKernel, capacity: int, mixed: int, numbers: Numbers) -> None:
        bulky = dict(enumerate(filter(is_bulky, jax.tree.leaves(numbers))))
        self.call, self.lanes = Call(kernel, capacity, mixed, borrowed=bulky), kernel.lanes
        (_, self.seed, self.chunk), (small, self.run_numbers, earlier) = self.call.shared, self.call.own
        self.progress, self.regrets = self.call.separate
        self.settings, self.earlier, self.later = map(jax.tree.leaves, (small, earlier, self.progress))

    def begin(self, tiles: Sequence[Tile], states: list[list[np.ndarray]] | None) -> None:
        counts = [tile.runs for tile in tiles]
        self.count, self.is_mixed = sum(counts), tiles[0].first_run + tiles[0].runs <= _FEW * self.lanes
        self.groups = -(-self.count // self.lanes)
        self.width = self.groups * self.lanes
        self.spans = [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(counts, initial=0))]
        small = ([x for x in (*tile.numbers.policy, *tile.numbers.env) if not is_bulky(x)] for tile in tiles)
        for grouped, values in zip(self.settings, zip(*small, strict=True), strict=True):
            if len(tiles) == 1:
                grouped[: self.groups] = values[0][..., None]
            else:
                to_lanes(grouped, np.repeat(values, counts, axis=0))
        to_lanes(
            self.run_numbers,
            np.concatenate([np.arange(x.first_run, x.first_run + x.runs, dtype=np.uint32) for x in tiles]),
        )
        for grouped, parts in zip(self.later, zip(*states, strict=True), strict=True) if states else ():
            to_lanes(grouped, np.concatenate(parts))

    def play(self, seed: np.ndarray, chunk: Chunk) -> list[Played]:
        for array, value in zip((self.seed, *self.chunk), (seed, *chunk), strict=True):
            array[...] = value
        for earlier, later in zip(self.earlier, self.later, strict=True) if chunk.start else ():
            earlier[: self.groups] = later[: self.groups]
        by_run, totals = functools.partial(by_lane, count=self.count), self.progress.totals
        if self.is_mixed:
            (each,) = self.call.run_apart(self.count)
            each = by_run(each[:, : int(chunk.recorded.sum())])
            curves = [moments_of(each[span]) for span in self.spans]
        else:
            curves = self.call.run(self.count)
        pulls, kept = (
            functools.cache(lambda: by_run(totals.pulls)),
            None if self.regrets is None else by_run(self.regrets),
        )
        may_be_faulty = bool(totals.are_suspect()[: self.groups].any())

        def played(moments: Moments, span: slice) -> Played:
            return Played(
                moments,
                lambda: moments_of(pulls()[span]),
                lambda chosen: [array.reshape(-1)[span].copy() for array in chosen(totals)],
                may_be_faulty,
                None if kept is None else kept[span],
            )

        return list(map(played, curves, self.spans))

    def states(self) -> list[list[np.ndarray]]:
        leaves = [by_lane(leaf, self.count) for leaf in self.later]
        return [[leaf[span].copy() for leaf in leaves] for span in self.spans]
