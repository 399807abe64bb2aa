"""Refuses a study that cannot fit, before any of it is built."""

from jaxbandit.core.checks import MAX_PAIRS
from jaxbandit.core.errors import InputError
from jaxbandit.engine.free_memory import free_bytes
from jaxbandit.engine.quantiles import CAPACITY
from jaxbandit.engine.recording import BY_RUN, CURVES

_NEGLIGIBLE = 2**26


def _size(count: float) -> str:
    for unit in "kB", "MB", "GB", "TB":
        if (count := count / 1000) < 1000 or unit == "TB":
            break
    return f"{count:,.1f} {unit}"


def _check(what: str, needs: dict[str, int]) -> None:
    """`needs` holds the bytes of each part, by the advice for making that part smaller."""
    total = sum(needs.values())
    if total > _NEGLIGIBLE and total > (free := free_bytes()):
        advice = max(needs, key=needs.__getitem__)
        raise InputError(f"{what} would need {_size(total)} of memory, and {_size(free)} is free; {advice}")


def check_results(pairs: int, runs: int, records: int, quantiles: int, arms: int = 1) -> int:
    """Return the bytes that they take."""
    if pairs > MAX_PAIRS:
        raise InputError(
            f"this study has {pairs:,} pairs of policy and environment, and the limit is {MAX_PAIRS:,}; "
            "sweep fewer values, or split it"
        )
    sketch = 12 * records * min(runs, CAPACITY * max(1, (runs // CAPACITY).bit_length())) if quantiles else 0
    needs = {
        "use fewer runs or settings": 8 * runs * (pairs * len(BY_RUN) + 1),
        "record fewer steps, as with record = 100, or use fewer settings": 8
        * pairs
        * records
        * (2 * len(CURVES) + quantiles),
        "record fewer steps, or ask for no quantiles": sketch,
        "use fewer arms or settings": 16 * pairs * arms,
    }
    _check(f"the results of {pairs:,} settings × {runs:,} runs, with {records:,} recorded steps,", needs)
    return sum(needs.values())


def check_state(name: str, run_bytes: int, runs_at_once: int) -> None:
    advice = "use fewer arms or features, or a shorter window or delay"
    _check(f"{name}, whose state takes {_size(run_bytes)} a run,", {advice: 4 * run_bytes * runs_at_once})


def threads_that_fit(name: str, threads: int, is_chosen: bool, thread_bytes: int, results_bytes: int) -> int:
    """Return how many of `threads` there is memory for. A number that the user has chosen must fit whole."""
    if (
        results_bytes + threads * thread_bytes <= _NEGLIGIBLE
        or (room := free_bytes() - results_bytes) >= threads * thread_bytes
    ):
        return threads
    threads = threads if is_chosen else max(1, room // thread_bytes)
    advice = "use fewer threads" if threads > 1 else "use fewer arms or features, or record fewer steps"
    needs = {advice: threads * thread_bytes, "use fewer runs or settings": results_bytes}
    _check(f"{name}, at {_size(thread_bytes)} for each of {threads:,} threads,", needs)
    return threads
