"""Spreads one Model's settings and runs over processes and threads, and adds up what comes back in a fixed order."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from jaxbandit.core.errors import CheckpointError
from jaxbandit.engine import dealing, tiling
from jaxbandit.engine.accounts import Account, Flight
from jaxbandit.engine.assignment import Assignment, thread_count
from jaxbandit.engine.cluster import Cluster, Solo
from jaxbandit.engine.crew import Crew, Pair, Request
from jaxbandit.engine.dealing import Report
from jaxbandit.engine.journal import Journal
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import BY_RUN

_NOTHING = Account()


def drive(
    model: Model,
    assignment: Assignment,
    pairs: Sequence[Pair],
    request: Request,
    journal: Journal,
    team: Solo,
    report: Report,
    spare_work: Callable[[], object],
) -> None:
    """Fill in each pair's variables, on the process that leads. `spare_work` is called once the engines are busy."""
    saved = list(journal.resume(pairs, request.runs))
    done, flights = [each.runs for each in saved], [flight for each in saved for flight in each.flights]
    accounts = {setting: each.account for setting, each in enumerate(saved) if 0 < each.runs < request.runs}
    saves, threads = journal.is_kept, request.threads
    if isinstance(team, Cluster):
        team.round += 1
        done, flights, saves, threads = dealing.briefed(team, done, flights, saves, threads)
    spans = np.diff(request.recorded, prepend=0)
    for setting, each in enumerate(saved):
        if each.account.runs == request.runs:  # it was stopped between its last tile and its result
            each.account.fill(pairs[setting].variables, spans, request.quantiles)
    del saved
    report(sum(done) * model.spec.steps, resumed=True)
    if not (left := len(pairs) * request.runs - sum(done)):
        return

    plan, workers = (
        assignment.engines[0][1],
        [engine.workers(own, pairs[0].numbers) for engine, own in assignment.engines],
    )
    crew = Crew(model, workers, assignment.threads, plan.pace, pairs, request, saves)

    def tiles() -> Iterator[Flight]:
        for flight in tiling.tiles(plan, done, request.runs, {(x.setting, x.first_run): x for x in flights}):
            if flight.step:
                report(flight.runs * flight.step, resumed=True)
            yield flight

    hands = crew.threads if team.size == 1 else team.size * thread_count(plan, 1, threads)
    batches = tiling.batches(plan, tiles(), -(-left // hands))

    def under_way() -> Iterable[tuple[Pair, Flight]]:
        return [
            (pairs[setting], flight)
            for (setting, first), flight in crew.flights.copy().items()
            if first >= reached[setting]
        ]

    reached = list(done)
    try:
        if not team.leads:
            assert isinstance(team, Cluster)
            dealing.follow(team, crew, batches)
            return
        for flight in dealing.in_order(team, crew, batches, lambda: journal.tend(under_way), report):
            pair, end = pairs[flight.setting], flight.first_run + flight.runs
            account = accounts.pop(flight.setting, _NOTHING).plus(flight)
            for name, values in zip(BY_RUN, flight.totals, strict=True):
                pair.variables[name][flight.first_run : end] = values
            journal.landed(pair, flight, account if flight.runs == tiling.full_size(plan, flight.first_run) else None)
            reached[flight.setting] = end
            crew.flights.pop((flight.setting, flight.first_run), None)
            if end < request.runs:
                accounts[flight.setting] = account
            else:
                account.fill(pair.variables, spans, request.quantiles)
                journal.finished(pair, request.runs)
            spare_work()
    except BaseException as error:
        crew.stop()
        if not isinstance(error, CheckpointError):
            with contextlib.suppress(CheckpointError):
                journal.tend(under_way, urgently=True)
        raise
    finally:
        crew.stop()
