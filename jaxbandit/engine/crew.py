"""Threads that each take a batch of tiles through time, in calls short enough to stop and to save between."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import itertools
import operator
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandit.core.describing import label
from jaxbandit.core.errors import SimulationError
from jaxbandit.engine import contract, schedule
from jaxbandit.engine.accounts import Flight
from jaxbandit.engine.base import Played, Tile, Worker
from jaxbandit.engine.model import Model, Parted
from jaxbandit.engine.pace import CALL_SECONDS, Pace
from jaxbandit.engine.recording import CURVES, Fault, Numbers, Totals

#: The least time between copies of a batch's state for the checkpoint.
COPY_SECONDS = 1.0
_FAULT = operator.attrgetter("fault")


@dataclass(frozen=True)
class Request:
    runs: int
    seed: np.ndarray
    recorded: np.ndarray
    quantiles: Sequence[float]
    threads: int | None
    warmup: int


class Pair(NamedTuple):
    policy: Parted
    env: Parted
    variables: Mapping[str, np.ndarray]  # where its results go
    key: str

    @property
    def numbers(self) -> Numbers:
        return Numbers(self.policy.numbers, self.env.numbers)

    def __str__(self) -> str:
        return f"{label(self.policy.original)} on {label(self.env.original)}"


class Crew:
    """`workers` makes them for each device, and the threads take turns among those."""

    def __init__(
        self,
        model: Model,
        workers: Sequence[Callable[[], Worker]],
        threads: int,
        pace: Pace,
        pairs: Sequence[Pair],
        request: Request,
        saves: bool,
    ) -> None:
        self.model, self.pairs, self.request, self.saves = model, pairs, request, saves
        self.threads, self.pace = threads, pace
        self._makers, self._idle = itertools.cycle(workers), queue.SimpleQueue[Worker]()
        self._executor = concurrent.futures.ThreadPoolExecutor(self.threads, "jaxbandit")
        self._stopping, self._running = threading.Event(), set[concurrent.futures.Future[list[Flight]]]()
        self._pulls_made: collections.deque[int] = collections.deque()
        self._unstarted = len(workers)
        #: The latest copy of each tile that has not yet been added up, by setting and first run.
        self.flights: dict[tuple[int, int], Flight] = {}

    def submit(self, batch: list[Flight]) -> concurrent.futures.Future[list[Flight]]:
        future = self._executor.submit(self._play, batch)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def stop(self) -> None:
        """Give the calls that are under way a moment to end, and to leave their state."""
        self._stopping.set()
        self._executor.shutdown(wait=False, cancel_futures=True)
        concurrent.futures.wait(self._running.copy(), timeout=3 * CALL_SECONDS)

    def pulls_made(self) -> int:
        """Return those since this was last called."""
        return sum(self._pulls_made.popleft() for _ in range(len(self._pulls_made)))

    def _play(self, batch: list[Flight]) -> list[Flight]:
        if batch[0].step < self.model.spec.steps:
            worker = self._worker()
            try:
                self._fly(worker, batch)
            finally:
                self._idle.put(worker)
        return batch

    def _worker(self) -> Worker:
        self._unstarted -= 1
        if self._unstarted < 0:  # every device has one
            with contextlib.suppress(queue.Empty):
                return self._idle.get_nowait()
        return next(self._makers)()

    def _fly(self, worker: Worker, batch: list[Flight]) -> None:
        steps, runs = self.model.spec.steps, sum(flight.runs for flight in batch)
        tiles = [Tile(self.pairs[each.setting].numbers, each.first_run, each.runs) for each in batch]
        worker.begin(tiles, [flight.state for flight in batch] if batch[0].step else None)
        first_step = step = batch[0].step
        for _ in range(2) if self.pace.fixed_seconds is None else ():  # in the first, a GPU's driver may compile
            self.pace.learn_fixed_cost(self._timed(worker, step, 0)[2])
        copy_due = time.monotonic() + COPY_SECONDS
        while step < steps:
            if self._stopping.is_set():
                if self.saves and step > first_step:
                    self._leave_copies(batch, worker.states())
                raise concurrent.futures.CancelledError
            chunk, all_played, seconds = self._timed(worker, step, self.pace.most_steps(worker.width))
            step, length = int(chunk.stops[-1]), int(chunk.stops[-1]) - step
            self.pace.learn(worker.width, length, seconds)
            rows = int(chunk.recorded.sum())
            for flight, played in zip(batch, all_played, strict=True):
                flight.step, flight.seconds = step, flight.seconds + seconds * flight.runs / runs
                self._take_in(flight, played, rows)
            self._pulls_made.append(runs * length)
            if self.saves and (step == steps or time.monotonic() > copy_due):
                started = time.monotonic()
                self._leave_copies(batch, worker.states() if step < steps else [each.state for each in batch])
                copy_due = time.monotonic() + max(COPY_SECONDS, 100 * (time.monotonic() - started))

    def _timed(self, worker: Worker, step: int, most_steps: int) -> tuple[schedule.Chunk, list[Played], float]:
        request, model = self.request, self.model
        chunk = schedule.chunk_from(step, (request.warmup, model.spec.steps), request.recorded, model.rows, most_steps)
        started = time.monotonic()
        return chunk, worker.play(request.seed, chunk), time.monotonic() - started

    def _leave_copies(self, batch: list[Flight], states: list[list[np.ndarray]]) -> None:
        self.flights |= {
            (each.setting, each.first_run): dataclasses.replace(
                each, curves=[*each.curves], regrets=[*each.regrets], state=state
            )
            for each, state in zip(batch, states, strict=True)
        }

    def _take_in(self, flight: Flight, played: Played, rows: int) -> None:
        pair = self.pairs[flight.setting]
        if played.may_be_faulty and (fault := Fault(*played.by_run(_FAULT))).step.any():
            raise self._explained(pair, flight, fault)
        if rows or not flight.curves:
            flight.curves.append(np.array([part[:rows] for part in played.curves], float))
            flight.regrets += [] if played.regrets is None else [played.regrets.T[:rows].copy()]
        if flight.step == self.request.warmup:
            flight.totals = [*-_exact_totals(played)]
            flight.totals[len(CURVES) :] = [np.zeros(flight.runs)]
        if flight.step == self.model.spec.steps:
            flight.state = [*map(np.array, played.pulls())]
            if self.request.warmup:
                flight.totals = [*(_exact_totals(played) + flight.totals)]
            else:
                flight.totals = played.by_run(Totals.by_run)
            suspects = flight.totals if played.may_be_faulty else []
            if not all(np.isfinite(values).all() for values in (*flight.curves, *suspects[: len(CURVES)])):
                raise SimulationError(f"{pair}: the rewards are so large that their sums overflow; scale them down")
            if any(np.isnan(values).any() for values in suspects[len(CURVES) :]):
                raise SimulationError(f"{pair}: after the last step, the policy gave an arm a NaN score")

    def _explained(self, pair: Pair, flight: Flight, fault: Fault) -> SimulationError:
        lane = int(np.flatnonzero(fault.step)[0])
        when = f"run {flight.first_run + lane}, step {fault.step[lane]}"
        arm, reward = int(fault.arm[lane]), float(fault.reward[lane])
        return contract.fault_error(pair.policy.original, pair.env.original, self.model.spec, when, arm, reward)


def _exact_totals(played: Played) -> np.ndarray:
    """Include what rounding has left out of the sums, without which the difference of two would have few digits."""
    totals = np.array(played.by_run(Totals.by_run), float)
    totals[:2] += played.by_run(Totals.carries)
    return totals
