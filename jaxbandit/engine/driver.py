"""Spreads one Model's settings and runs over threads, and adds up what comes back in a fixed order."""

import collections
import concurrent.futures
import itertools
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandit.core.errors import SimulationError
from jaxbandit.core.settings import label
from jaxbandit.engine import contract, schedule
from jaxbandit.engine.base import Engine, Played, Tile
from jaxbandit.engine.model import Model, Parted
from jaxbandit.engine.pooling import Pool, moments_of
from jaxbandit.engine.quantiles import QuantileSketch
from jaxbandit.engine.recording import CURVES, Fault, Numbers
from jaxbandit.fuse import Moments


@dataclass(frozen=True)
class Request:
    runs: int
    seed: np.ndarray
    recorded: np.ndarray
    quantiles: Sequence[float]
    threads: int


class Pair(NamedTuple):
    policy: Parted
    env: Parted


class _TileResult(NamedTuple):
    tile: Tile
    moments: Moments
    per_run: np.ndarray  # (curves, runs)
    pulls: Moments
    regrets: np.ndarray | None


def drive(
    model: Model, engine: Engine, pairs: Sequence[Pair], request: Request, report: Callable[[int], None]
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the variables of each pair's result. `report` is given the pulls made since it was last called."""
    results = _Crew(model, engine, pairs, request).results(report)
    try:
        for setting, of_one_pair in itertools.groupby(results, lambda result: result.tile.setting):
            variables = _added_up(of_one_pair, request)
            if not all(
                np.isfinite(values).all() for name, values in variables.items() if request.runs > 1 or "sem" not in name
            ):
                names = " on ".join(label(part.original) for part in pairs[setting])
                raise SimulationError(f"{names}: the rewards are so large that their sums overflow; scale them down")
            yield variables
    finally:
        results.close()


def _added_up(results: Iterator[_TileResult], request: Request) -> dict[str, np.ndarray]:
    first = next(results)
    pool, pulls = Pool(first.moments.first), Pool(first.pulls.first)
    per_run, sketch = np.empty((len(CURVES), request.runs)), QuantileSketch()
    spans = np.diff(request.recorded, prepend=0)
    variables = {}
    with np.errstate(invalid="ignore"):  # overflow is reported by the caller
        for result in itertools.chain([first], results):
            tile = result.tile
            pool.add(result.moments, tile.runs)
            per_run[:, tile.first_run : tile.first_run + tile.runs] = result.per_run
            pulls.add(result.pulls, tile.runs)
            if result.regrets is not None:
                sketch.add(result.regrets)
        for name, mean, error in zip(CURVES, pool.mean().T, pool.standard_error().T, strict=True):
            steps = 1 if name == "regret" else spans
            variables[name], variables[f"{name}_sem"] = mean / steps, error / steps
    if request.quantiles:
        variables["regret_quantiles"] = sketch.quantiles(request.quantiles)
    totals = dict(zip(("final_regret", "total_reward", "optimal_pulls"), per_run, strict=True))
    return {**variables, **totals, "pulls": pulls.mean(), "pulls_sem": pulls.standard_error()}


class _Crew:
    """Threads that each take a batch of tiles through all its chunks."""

    def __init__(self, model: Model, engine: Engine, pairs: Sequence[Pair], request: Request) -> None:
        self.model, self.engine, self.pairs, self.request = model, engine, pairs, request
        self.local, self.stopping = threading.local(), threading.Event()
        self.pulls_made: collections.deque[int] = collections.deque()

    def tiles(self) -> Iterator[Tile]:
        """Small tiles share a small study among the cores, and larger ones make less of a large study's overhead."""
        runs, (smallest, largest) = self.request.runs, self.engine.tile_runs
        for setting, (policy, env) in enumerate(self.pairs):
            first = 0
            while first < runs:
                size = min(largest, smallest * max(1, first // (8 * smallest)), runs - first)
                yield Tile(setting, Numbers(policy.numbers, env.numbers), first, size)
                first += size

    def chunks(self) -> Iterator[schedule.Chunk]:
        return schedule.chunks(self.model.spec.steps, self.request.recorded, self.model.rows, self.engine.chunk_steps)

    def batches(self) -> Iterator[list[Tile]]:
        tiles = self.tiles()
        while batch := list(itertools.islice(tiles, self.engine.tiles_per_call)):
            yield batch

    def results(self, report: Callable[[int], None]) -> Generator[_TileResult, None, None]:
        executor = concurrent.futures.ThreadPoolExecutor(self.request.threads, "jaxbandit")
        submitted = (executor.submit(self.play, batch) for batch in self.batches())
        try:
            waiting = collections.deque(itertools.islice(submitted, 4 * self.request.threads))
            while waiting:
                finished, _ = concurrent.futures.wait([waiting[0]], timeout=0.1)
                report(sum(self.pulls_made.popleft() for _ in range(len(self.pulls_made))))
                if finished:
                    waiting.extend(itertools.islice(submitted, 1))
                    yield from waiting.popleft().result()
        finally:
            self.stopping.set()
            executor.shutdown(cancel_futures=True)

    def play(self, tiles: list[Tile]) -> list[_TileResult]:
        if not hasattr(self.local, "worker"):
            self.local.worker = self.engine.worker(self.request.runs)
        request = self.request
        shape = (len(tiles), len(Moments._fields), len(request.recorded), len(CURVES))
        moments = np.empty(shape)
        regrets: list[list[np.ndarray]] = [[] for _ in tiles]
        done = 0
        for chunk in self.chunks():
            if self.stopping.is_set():
                return []
            all_played, rows = self.local.worker(tiles, request.seed, chunk), int(chunk.recorded.sum())
            for n, played in enumerate(all_played):
                if played.by_run(played.totals.fault.step).any():
                    raise self.explained(tiles[n], played)
                for kept, part in zip(moments[n], played.moments, strict=True):
                    kept[done : done + rows] = part[:rows]
                if request.quantiles:
                    regrets[n].append(played.by_run(played.regrets).T[:rows].copy())
            done += rows
            self.pulls_made.append(sum(tile.runs for tile in tiles) * int(chunk.stops[-1] - chunk.start))
        return [_finished(*parts) for parts in zip(tiles, all_played, moments, regrets, strict=True)]

    def explained(self, tile: Tile, played: Played) -> SimulationError:
        fault, (policy, env) = Fault(*map(played.by_run, played.totals.fault)), self.pairs[tile.setting]
        lane = int(np.flatnonzero(fault.step)[0])
        when = f"run {tile.first_run + lane}, step {fault.step[lane]}"
        arm, reward = int(fault.arm[lane]), float(fault.reward[lane])
        return contract.fault_error(policy.original, env.original, self.model.spec, when, arm, reward)


def _finished(tile: Tile, played: Played, moments: np.ndarray, regrets: list[np.ndarray]) -> _TileResult:
    totals, by_run = played.totals, played.by_run
    per_run = np.array([by_run(totals.regret.total), by_run(totals.reward.total), by_run(totals.optimal)], np.float64)
    pulls = moments_of(by_run(totals.pulls))
    return _TileResult(tile, Moments(*moments), per_run, pulls, np.concatenate(regrets) if regrets else None)
