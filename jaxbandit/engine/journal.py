"""Saves a study's progress as it goes, and brings it back. docs/long-studies.md describes what is kept."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbandit.core.errors import CheckpointError
from jaxbandit.engine.accounts import Account, Flight
from jaxbandit.engine.admission import Applicant, admit, as_arrays
from jaxbandit.engine.crew import Pair
from jaxbandit.engine.recording import BY_RUN
from jaxbandit.engine.store import FILE_NAME, Arrays, Store

#: The least time between saves, and the least in multiples of how long the last one took.
SAVE_SECONDS, _SAVE_RATIO = 2.0, 50
#: Sums larger than the first are kept for later runs only if it took a second to work out each of the second.
_SMALL_SUMS, _BYTES_A_SECOND = 2**20, 2**22


class Saved(NamedTuple):
    """What there is of one pair. If its account has all the runs, its variables have been filled in."""

    runs: int
    account: Account
    flights: list[Flight]


class Journal:
    """This one keeps nothing."""

    is_kept = False

    def resume(self, pairs: Sequence[Pair], runs: int) -> Iterable[Saved]:
        return (Saved(0, Account(), []) for _ in pairs)

    def landed(self, pair: Pair, flight: Flight, account: Account | None) -> None:
        """Note a finished tile, with the account that includes it, unless more runs would make the tile larger."""

    def finished(self, pair: Pair, runs: int) -> None:
        """Note that a pair's variables are filled in."""

    def tend(self, flights: Callable[[], Iterable[tuple[Pair, Flight]]], urgently: bool = False) -> None:
        """Save, if it is time to, along with the tiles that are under way."""


class _KeptJournal(Journal):
    """A pair's names are its key and then `/result`, `/account`, `/runs/FIRST` or `/flight/FIRST`.

    `study` is the Identity of the latest study here, and `study finished` that of the latest to finish.
    """

    is_kept = True

    def __init__(self, store: Store, study: Applicant) -> None:
        with store.reading():
            self.may_add = admit(store, study)
        self.store, self.due = store, time.monotonic() + SAVE_SECONDS
        self.changes: dict[str, Arrays | Account | None] = {}
        self.steps_saved: dict[str, int] = {}  # of each flight in the file
        self.known = {name.partition("/")[0] for name in store.names()}

    def resume(self, pairs: Sequence[Pair], runs: int) -> Iterable[Saved]:
        for setting, pair in enumerate(pairs):
            with self.store.reading():
                saved = self._saved(setting, pair, runs) if pair.key in self.known else Saved(0, Account(), [])
            yield saved

    def _saved(self, setting: int, pair: Pair, runs: int) -> Saved:
        found, covered = self.store.read(f"{pair.key}/"), 0
        segments = {int(name[5:]): arrays["totals"] for name, arrays in found.items() if name.startswith("runs/")}
        for first, totals in sorted(segments.items()):
            covered = max(covered, first + totals.shape[1]) if first <= covered else covered
            for name, values in zip(BY_RUN, totals, strict=True):
                pair.variables[name][first : first + values.size] = values[: max(0, runs - first)]
        if "result" in found and found["result"]["runs"] == runs:
            for name in pair.variables.keys() - BY_RUN:
                kept = found["result"][name][..., : pair.variables[name].shape[-1]]  # the study may have more arms now
                pair.variables[name][..., : kept.shape[-1]] = kept
            saved = Saved(runs, Account(), [])
        else:
            account = Account.of(found["account"]) if "account" in found else Account()
            account = account if account.runs <= runs else Account()  # a longer extension was given up
            flights = [Flight.of(setting, arrays) for name, arrays in found.items() if name.startswith("flight/")]
            self.steps_saved |= {f"{pair.key}/flight/{flight.first_run}": flight.step for flight in flights}
            saved = Saved(account.runs, account, flights)
        if covered < saved.runs:
            raise self.store.damaged("some runs are missing")
        return saved

    def landed(self, pair: Pair, flight: Flight, account: Account | None) -> None:
        self.changes[f"{pair.key}/runs/{flight.first_run}"] = {"totals": np.array(flight.totals, float)}
        if self.steps_saved.pop(name := f"{pair.key}/flight/{flight.first_run}", None) is not None:
            self.changes[name] = None
        if account is not None:
            self.changes[f"{pair.key}/account"] = account

    def finished(self, pair: Pair, runs: int) -> None:
        means = {name: values for name, values in pair.variables.items() if name not in BY_RUN}
        self.changes[f"{pair.key}/result"] = {"runs": np.array(runs), **means}
        account = self.changes.get(name := f"{pair.key}/account")
        if isinstance(account, Account) and account.sketch.bytes > max(_SMALL_SUMS, account.seconds * _BYTES_A_SECOND):
            del self.changes[name]

    def tend(self, flights: Callable[[], Iterable[tuple[Pair, Flight]]], urgently: bool = False) -> None:
        if (started := time.monotonic()) < self.due and not urgently:
            return
        changes = {name: x.arrays() if isinstance(x, Account) else x for name, x in self.changes.items()}
        for pair, flight in flights():
            if self.steps_saved.get(name := f"{pair.key}/flight/{flight.first_run}") != flight.step:
                changes[name], self.steps_saved[name] = flight.arrays(), flight.step
        if changes:
            self.store.write(changes)
        self.changes = {}
        self.due = (now := time.monotonic()) + max(SAVE_SECONDS, _SAVE_RATIO * (now - started))


@dataclass(frozen=True)
class Replaceable:
    """A folder whose checkpoint may be deleted, if it is damaged or another study's."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


def _opened(folder: Path, study: Applicant) -> _KeptJournal:
    with contextlib.ExitStack() as unless_it_opens:
        journal = _KeptJournal(unless_it_opens.enter_context(contextlib.closing(Store(folder))), study)
        unless_it_opens.pop_all()
    return journal


@contextlib.contextmanager
def opened_journal(folder: str | os.PathLike[str], study: Applicant) -> Iterator[Journal]:
    path = Path(os.path.expanduser(folder))
    try:
        journal = _opened(path, study)
    except CheckpointError as error:
        if not (isinstance(folder, Replaceable) and error.reason in ("foreign", "damaged")):
            raise
        (path / FILE_NAME).unlink()
        journal = _opened(path, study)
    with contextlib.closing(journal.store):
        try:
            yield journal
        except CheckpointError:
            raise
        except BaseException:
            with contextlib.suppress(CheckpointError):
                journal.tend(tuple, urgently=True)
            raise
        if journal.may_add:
            journal.changes["study finished"] = as_arrays(study.identity)
        journal.tend(tuple, urgently=True)
