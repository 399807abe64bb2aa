"""What the driver asks of an engine."""

import concurrent.futures
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from jaxbandit.engine.pace import Pace
from jaxbandit.engine.recording import Numbers, Totals
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.tracing import Traced
from jaxbandit.fuse import Moments

T = TypeVar("T")


class Tile(NamedTuple):
    """Consecutive runs of one setting, whose curves are summed in one go."""

    numbers: Numbers
    first_run: int
    runs: int


class Played(NamedTuple):
    """What a tile gave in one chunk. It holds only until the worker's next call, which may overwrite its arrays.

    What has an entry for each run is read only when it is asked for, since that can take longer than a call.
    """

    curves: Moments  # each (rows, curves)
    pulls: Callable[[], Moments]  # each (arms,)
    #: Returns the arrays that a function selects from the Totals so far, each (runs,).
    by_run: Callable[[Callable[[Totals], Sequence[Any]]], list[np.ndarray]]
    may_be_faulty: bool
    regrets: np.ndarray | None  # (runs, rows), if the Model keeps them


class Worker(Protocol):
    """Takes some tiles through time. One thread uses it at a time."""

    #: The runs that a call computes for the present tiles, idle lanes included.
    width: int

    def begin(self, tiles: Sequence[Tile], states: list[list[np.ndarray]] | None) -> None:
        """Take on new tiles, from the start or else from what `states` once returned."""

    def play(self, seed: np.ndarray, chunk: Chunk) -> list[Played]: ...

    def states(self) -> list[list[np.ndarray]]:
        """Return a copy of the leaves of each tile's Progress, each with a first axis of runs."""


class Plan(NamedTuple):
    """How an engine will take on one study."""

    #: The runs in a setting's first tiles, and the most that later ones grow to. These decide the order of sums, so
    #: they depend on nothing but the Model and the kind of hardware.
    tile_runs: tuple[int, int]
    #: Whether a tile that ends with this many runs of its setting can share a call.
    can_mix: Callable[[int], bool]
    #: What a shared call can take, with each tile's runs rounded up to a multiple of `grain`.
    most_tiles: int
    most_runs: int
    grain: int
    #: Fewer runs than a multiple of this take as long as that multiple.
    width: int
    most_threads: int
    pace: Pace
    #: The most runs and tiles in any call, and the host's memory that a Worker takes.
    call_runs: int
    call_tiles: int
    worker_bytes: int


class Engine(Protocol):
    """One Model on one device, traced and ready to be compiled."""

    name: str
    device: str
    traced: Traced

    def plan(self, settings: int, runs: int) -> Plan: ...

    def workers(self, plan: Plan, numbers: Numbers) -> Callable[[], Worker]:
        """Compile, unless that has been done. The bulky arrays among `numbers` are those of all the settings."""


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start native work, such as compiling, and return a function that waits for it while answering Ctrl-C."""
    executor = concurrent.futures.ThreadPoolExecutor(1, "jaxbandit")
    future = executor.submit(work)
    executor.shutdown(wait=False)
    return functools.partial(awaited, future)


def awaited(future: concurrent.futures.Future[T], meanwhile: Callable[[], object] = tuple) -> T:
    while not concurrent.futures.wait([future], timeout=0.1).done:
        meanwhile()
    return future.result()
