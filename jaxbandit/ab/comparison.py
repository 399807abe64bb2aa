"""Plays every design in every scenario, on all cores, and gathers the figures into tables."""

import concurrent.futures
import functools
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbandit.ab import outcomes, sizing
from jaxbandit.ab.allocation import Steady
from jaxbandit.ab.counts import Counts
from jaxbandit.ab.designs import Design
from jaxbandit.ab.trial import Timeline
from jaxbandit.ab.world import World
from jaxbandit.core.checks import cores

_BLOCK = 10_000  # runs that go through the batches together
_COLUMNS = (
    "conversions_lost", "power", "right_winner", "wrong_winner", "catches_harm", "picks_best", "false_positives",
    "pooled_false_positives", "lift_bias", "lift_coverage", "visitors_used",
)  # fmt: skip
_BY_VARIANT = "wins", "found_better", "found_worse", "catches_harm"


def generator(seed: int, purpose: str, block: int = 0) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), block, seed])


class Comparison(NamedTuple):
    table: pd.DataFrame
    findings: pd.DataFrame
    traffic: pd.DataFrame
    traffic_spread: pd.DataFrame


def compared(
    designs: Mapping[str, Design],
    world: World,
    names: list[str],
    timeline: Timeline,
    power: float | None,
    fixed_size: sizing.Size,
    runs: int,
    seed: int,
) -> Comparison:
    """All designs meet the same true means. No result depends on the threads, or on the other designs."""
    groups: dict[Any, dict[str, Design]] = {}
    for name, design in designs.items():
        groups.setdefault(design.allocation, {})[name] = design

    def block(group: dict[str, Design], first: int) -> dict[str, outcomes.Outcome]:
        drawn = world.drawn(min(_BLOCK, runs - first), generator(seed, "means", first))
        rng = generator(seed, next(iter(group)), first)
        found = outcomes.outcomes(group, timeline, drawn, rng, keeps_spread=first == 0)
        if_equal = outcomes.false_positives(group, designs["fixed"].rule, timeline, drawn.levelled(), rng)
        return {name: each._replace(figures=each.figures | if_equal[name]) for name, each in found.items()}

    def search(group: dict[str, Design], wanted: float) -> dict[str, sizing.Size]:
        batched = {name: each for name, each in group.items() if each.peeks or not isinstance(each.allocation, Steady)}
        rng = generator(seed, f"size {next(iter(group))}")
        return sizing.batched_sizes(batched, world, timeline, wanted, runs, rng)

    executor = concurrent.futures.ThreadPoolExecutor(cores(), "jaxbandit")
    try:
        jobs = [(group, first) for group in groups.values() for first in range(0, runs, _BLOCK)]
        blocks, totals = executor.map(block, *zip(*jobs, strict=True)), dict[str, outcomes.Outcome]()
        searches = [executor.submit(search, group, power) for group in groups.values() if power]
        for found in blocks:
            totals |= {name: _joined(totals[name], each) if name in totals else each for name, each in found.items()}
        sizes = functools.reduce(dict.__or__, (each.result() for each in searches), dict.fromkeys(designs, fixed_size))
    finally:
        executor.shutdown(cancel_futures=True)

    rows = {name: _row(totals[name].figures) for name in designs}
    for name, row in rows.items():
        row |= dict(zip(("visitors_needed", "visitors_needed_sem"), sizes[name], strict=True)) if power else {}
        row["threshold"] = designs[name].rule.threshold
    by_variant = [_by_variant(totals[name].figures) for name in designs]
    index = pd.MultiIndex.from_product([designs, timeline.ends], names=["design", "visitors"])
    traffic = np.concatenate([totals[name].traffic for name in designs])
    spread = {level: pd.DataFrame(traffic[..., place], index, names) for place, level in enumerate(outcomes.SPREAD, 1)}
    return Comparison(
        pd.DataFrame(rows.values(), pd.Index(designs, name="design"), dtype=float),
        pd.concat(by_variant).set_axis(pd.MultiIndex.from_product([designs, names], names=["design", "variant"])),
        pd.DataFrame(traffic[..., 0] / runs, index, names),
        pd.concat(spread, names=["quantile"]),
    )


def _joined(first: outcomes.Outcome, second: outcomes.Outcome) -> outcomes.Outcome:
    first.traffic[..., 0] += second.traffic[..., 0]
    return first._replace(figures={name: each.joined(second.figures[name]) for name, each in first.figures.items()})


def _mean_and_error(figure: Counts) -> np.ndarray:
    errors = np.sqrt(figure.variances / np.maximum(figure.visitors, 1))
    return np.where(figure.visitors > 0, [figure.means, errors], math.nan).reshape(2, -1)


def _row(figures: Mapping[str, Counts]) -> dict[str, float]:
    row: dict[str, float] = {}
    for name in _COLUMNS:
        means, errors = _mean_and_error(figures[name])
        place = np.nan_to_num(means, nan=math.inf).argmin()  # of several harmful variants, the hardest to catch
        row |= {name: means[place], f"{name}_sem": errors[place]}
    return row


def _by_variant(figures: Mapping[str, Counts]) -> pd.DataFrame:
    columns = {}
    for name in _BY_VARIANT:
        for end, values in zip(("", "_sem"), _mean_and_error(figures[name]), strict=True):
            columns[name + end] = values if name == "wins" else np.r_[math.nan, values]
    return pd.DataFrame(columns)
