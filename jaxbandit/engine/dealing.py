"""Deals batches out to the processes, and gathers them in again in order."""

import collections
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

import numpy as np

from jaxbandit.core.checks import cores
from jaxbandit.core.errors import ClusterError
from jaxbandit.engine.accounts import Flight
from jaxbandit.engine.base import awaited
from jaxbandit.engine.cluster import Cluster, Solo
from jaxbandit.engine.crew import COPY_SECONDS, Crew
from jaxbandit.engine.store import Arrays

AHEAD = 4  # batches for each thread that may be played before an earlier one has been added up


class Report(Protocol):
    def __call__(self, pulls: int, resumed: bool = False) -> None:
        """Count the pulls made, or brought back from a checkpoint, since the last call."""


def in_order(
    team: Solo, crew: Crew, batches: Iterator[list[Flight]], tend: Callable[[], None], report: Report
) -> Iterator[Flight]:
    """Yield every finished tile. Batch n is played by process n mod their number."""

    def meanwhile() -> None:
        report(crew.pulls_made())
        if isinstance(team, Cluster):
            team.check()
            for rank in range(1, team.size):
                news = _unbundled(team.find(f"{team.round}/flights/{rank}", take=True) or {})
                crew.flights |= {(flight.setting, flight.first_run): flight for flight in news}
        tend()

    begun = (
        (number, batch, None if number % team.size else crew.submit(batch)) for number, batch in enumerate(batches)
    )
    waiting, looked = collections.deque(itertools.islice(begun, AHEAD * crew.threads * team.size)), time.monotonic()
    while waiting:
        number, batch, future = waiting.popleft()
        if future is None:
            assert isinstance(team, Cluster)
            played = sum(flight.runs * (crew.model.spec.steps - flight.step) for flight in batch)
            wanted = [(flight.setting, flight.first_run, flight.runs) for flight in batch]
            batch = _unbundled(team.wait(f"{team.round}/batch/{number}", take=True, meanwhile=meanwhile))
            if wanted != [(flight.setting, flight.first_run, flight.runs) for flight in batch]:
                raise ClusterError(f"process {number % team.size} cut the work otherwise; is its GPU short of memory?")
            team.put(f"{team.round}/taken/{number}", {})
            report(played)
        else:
            batch = awaited(future, meanwhile)
        waiting.extend(itertools.islice(begun, 1))
        yield from batch
        if time.monotonic() > looked + 0.1 or not waiting:
            meanwhile()
            looked = time.monotonic()


def follow(team: Cluster, crew: Crew, batches: Iterator[list[Flight]]) -> None:
    due = time.monotonic() + COPY_SECONDS

    def meanwhile() -> None:
        nonlocal due
        team.check()
        crew.pulls_made()
        if crew.saves and (started := time.monotonic()) > due:
            team.put(f"{team.round}/flights/{team.rank}", _bundled(crew.flights.copy().values()))
            due = time.monotonic() + max(COPY_SECONDS, 50 * (time.monotonic() - started))

    mine = itertools.islice(enumerate(batches), team.rank, None, team.size)
    begun, ahead = ((number, crew.submit(batch)) for number, batch in mine), AHEAD * crew.threads
    waiting, sent = collections.deque(itertools.islice(begun, ahead)), collections.deque[int]()
    while waiting:
        number, future = waiting.popleft()
        batch = awaited(future, meanwhile)
        team.put(f"{team.round}/batch/{number}", _bundled(batch))
        for flight in batch:
            crew.flights.pop((flight.setting, flight.first_run), None)
        sent.append(number)
        if len(sent) > ahead:
            team.wait(f"{team.round}/taken/{sent.popleft()}", take=True, meanwhile=meanwhile)
        waiting.extend(itertools.islice(begun, 1))


def briefed(
    team: Cluster, done: list[int], flights: list[Flight], saves: bool, threads: int | None
) -> tuple[list[int], list[Flight], bool, int]:
    """Give every process the leader's view of what is left, so that all cut it into the same batches."""
    if team.leads:
        options = np.array([saves, threads or cores()])
        team.put(f"{team.round}/flights", _bundled(flights))
        team.put(f"{team.round}/brief", {"done": np.array(done), "options": options})
    brief = team.wait(f"{team.round}/brief")
    return (
        brief["done"].tolist(),
        _unbundled(team.wait(f"{team.round}/flights")),
        bool(brief["options"][0]),
        int(brief["options"][1]),
    )


def _bundled(flights: Iterable[Flight]) -> Arrays:
    return {f"{x.setting} {x.first_run}/{name}": array for x in flights for name, array in x.arrays().items()}


def _unbundled(arrays: Mapping[str, np.ndarray]) -> list[Flight]:
    by_tile: dict[tuple[int, ...], dict[str, np.ndarray]] = collections.defaultdict(dict)
    for key, array in arrays.items():
        tile, name = key.split("/")
        by_tile[tuple(map(int, tile.split()))][name] = array
    return [Flight.of(tile[0], parts) for tile, parts in sorted(by_tile.items())]
