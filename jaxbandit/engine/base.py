"""What the driver asks of an engine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jaxbandit.engine.pooling import Moments
from jaxbandit.engine.recording import Numbers, Totals
from jaxbandit.engine.schedule import Chunk


class Tile(NamedTuple):
    """Consecutive runs of one setting, whose curves are summed in one go."""

    setting: int
    numbers: Numbers
    first_run: int
    runs: int


class Played(NamedTuple):
    """What a tile gave in one chunk. The arrays may be overwritten by the worker's next call."""

    moments: Moments  # each (rows, curves)
    totals: Callable[[], Totals]  # each with the runs as its first axis
    faulty: bool
    regrets: Callable[[], np.ndarray]  # (rows, runs)


#: Plays a chunk of some tiles, from the seed's two words. It keeps their progress for a call with the next chunk.
Worker = Callable[[Sequence[Tile], np.ndarray, Chunk], list[Played]]


class Engine(Protocol):
    """One Model, ready to run. Its sizes depend on the Model and the hardware alone, so the bits of a result do too."""

    name: str
    device: str
    tile_runs: int
    tiles_per_call: int
    chunk_steps: int

    def compile(self) -> None:
        """Do the slow part of getting ready, unless it has been done."""

    def worker(self) -> Worker:
        """Return a worker for one thread."""
