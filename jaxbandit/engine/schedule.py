"""Which steps are recorded, and how a long run is cut into short calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.core.checks import MAX_STEPS, is_number, whole_number
from jaxbandit.core.errors import InputError

DEFAULT_RECORDS = 2000
MAX_RECORDS = 1_000_000
MAX_ROWS = 2048


def recorded_steps(steps: int, record: Any) -> np.ndarray:
    if record is None:
        return _spaced(steps, DEFAULT_RECORDS)
    if isinstance(record, str) or not np.iterable(record):
        wants_all = is_number(record) and steps < np.asarray(record) <= MAX_STEPS and np.mod(record, 1) == 0
        return _spaced(steps, whole_number("record", steps if wants_all else record, 1, MAX_RECORDS))
    chosen = list(record)
    if not 1 <= len(chosen) <= MAX_RECORDS:
        raise InputError(f"record must list from 1 to {MAX_RECORDS:,} steps, not {len(chosen):,}")
    return np.unique([whole_number("each step in record", step, 1, steps) for step in chosen])


def _spaced(steps: int, count: int) -> np.ndarray:
    """Return `count` steps that end with the last, and leave no wide gap on either a linear or a log axis."""
    if count >= steps:
        return np.arange(1, steps + 1)
    if count == 1:
        return np.array([steps])
    top = steps - count + 1  # adding 0, 1, 2, ... afterwards keeps the steps distinct
    grid = np.geomspace(1, top, 4096)
    blend = (grid - 1) / (top - 1) + np.log(grid) / np.log(top)
    spaced = np.rint(np.interp(np.linspace(0, 2, count), blend, grid)).astype(int) + np.arange(count)
    for round_number in (digit * 10**power for digit in (2, 5, 1) for power in range(10)):  # people select these
        nearest = np.abs(spaced - round_number).argmin()
        if 0 < nearest < count - 1:
            spaced[nearest] = round_number
    return spaced


class Chunk(NamedTuple):
    """One call's stretch of time. Row i plays up to ``stops[i]``, and is recorded if ``recorded[i]``.

    Recorded rows come first. Then one may carry on to the chunk's end, and the rest are padding.
    """

    start: Any
    stops: Any
    recorded: Any


def rows_for(records: int) -> int:
    """Return the rows in a chunk. A power of two, so that similar studies share a kernel."""
    return min(MAX_ROWS, max(32, 1 << records.bit_length()))


def chunk_from(start: int, ends: Sequence[int], recorded: np.ndarray, rows: int, most_steps: int) -> Chunk:
    """Return the chunk that follows step `start`. It goes past none of `ends`."""
    end = min(start + most_steps, *(end for end in ends if end > start))
    first, last = recorded.searchsorted([start, end], side="right")
    stops = recorded[first:last][:rows]
    padded = np.full(rows, stops[-1] if len(stops) == rows else end, np.int32)
    padded[: len(stops)] = stops
    return Chunk(np.array(start, np.int32), padded, np.arange(rows) < len(stops))
