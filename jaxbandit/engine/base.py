"""What the driver asks of an engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxbandit.engine.recording import Numbers, Totals
from jaxbandit.engine.schedule import Chunk
from jaxbandit.fuse import Moments


class Tile(NamedTuple):
    """Consecutive runs of one setting, whose curves are summed in one go."""

    setting: int
    numbers: Numbers
    first_run: int
    runs: int


class Played(NamedTuple):
    """What a tile gave in one chunk. The arrays may be overwritten by the worker's next call."""

    moments: Moments  # each (rows, curves)
    totals: Totals
    regrets: Any  # at each row, if the Model keeps them
    #: Turns an array of `totals` or `regrets`, laid out as the engine likes, into one with the tile's runs first.
    by_run: Callable[[Any], np.ndarray]


#: Plays a chunk of some tiles, from the seed's two words. It keeps their progress for a call with the next chunk.
Worker = Callable[[Sequence[Tile], np.ndarray, Chunk], list[Played]]


class Engine(Protocol):
    """One Model, ready to run. Its sizes depend on the Model and the hardware alone, so the bits of a result do too."""

    name: str
    device: str
    #: The runs in a setting's first tiles, and the most that later ones grow to.
    tile_runs: tuple[int, int]
    tiles_per_call: int
    chunk_steps: int

    def compile(self) -> None:
        """Do the slow part of getting ready, unless it has been done."""

    def worker(self, most_runs: int) -> Worker:
        """Return a worker for one thread. No tile will have more than `most_runs`."""
