"""Settles, before any run, how one Model's work will be cut up and how many threads will share it."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxbandit.core.checks import cores
from jaxbandit.engine import limits
from jaxbandit.engine.base import Engine, Plan
from jaxbandit.engine.crew import Request
from jaxbandit.engine.dealing import AHEAD
from jaxbandit.engine.recording import CURVES
from jaxbandit.fuse import Moments


class Assignment(NamedTuple):
    #: One for each device, the narrowest first. Batches follow that one, and so fit them all.
    engines: Sequence[tuple[Engine, Plan]]
    threads: int


def thread_count(plan: Plan, devices: int, asked: int | None) -> int:
    return min(asked or max(cores(), devices * min(plan.most_threads, 2) * (devices > 1)), devices * plan.most_threads)


def assigned(engines: Sequence[Engine], settings: int, request: Request, results_bytes: int) -> Assignment:
    planned = sorted(((each, each.plan(settings, request.runs)) for each in engines), key=lambda x: x[1].most_runs)
    (first, plan), records = planned[0], len(request.recorded)
    model, wanted = first.traced.model, thread_count(plan, len(engines), request.threads)
    batches = settings * -(-request.runs // min(plan.width, plan.tile_runs[0]))  # at most
    waiting = min(AHEAD + 1, -(-batches // min(wanted, batches)))
    regrets = plan.call_runs * first.traced.types.progress.totals.regret.total.dtype.itemsize * model.keeps_regrets
    curves = plan.call_tiles * 8 * len(Moments._fields) * len(CURVES)
    thread_bytes = plan.worker_bytes + 2 * model.rows * regrets + waiting * records * (regrets + curves)
    threads = limits.threads_that_fit(
        str(model), min(wanted, batches), bool(request.threads), thread_bytes, results_bytes
    )
    return Assignment(planned, threads)
