"""What a running or finished experiment shows."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxbandit.ab import settings, split_check, wording
from jaxbandit.ab.data.options import Reading
from jaxbandit.ab.data.records import Record, read_record
from jaxbandit.ab.distribution import Distribution
from jaxbandit.ab.lifts import Lifts, Weighting
from jaxbandit.ab.past import fair_counts, posterior_after
from jaxbandit.ab.rules import Rule, dunnett
from jaxbandit.core.checks import POSITIVE, one_of
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import listed, option
from jaxbandit.reading.table import Source

#: With no lift given, the sequential interval is tuned to one of this many standard deviations.
_USUAL_EFFECT = 0.05


def readout(
    data: Source,
    *,
    daily_looks: bool = False,
    lift: float | None = None,
    split: settings.Numbers | Literal["adaptive"] | None = None,
    method: Literal["weighted", "stratified"] | None = None,
    floor: float | None = None,
    less_is_better: bool = False,
    alpha: float = 0.05,
    **options: Any,
) -> pd.DataFrame:
    """Estimate each variant's lift over the control, in a way that holds when the traffic and the rates move.

    >>> data = pd.DataFrame({"day": [1, 1, 2, 2], "variant": ["A", "B", "A", "B"]})
    >>> data = data.assign(visitors=[9000, 1000, 1000, 9000], conversions=[450, 50, 100, 900])
    >>> readout(data, split="adaptive").loc["B", ["lift", "chance_best"]].astype(float).round(2).tolist()
    [0.0, 0.5]

    Args:
        data: A DataFrame or a CSV file, with `day`, `variant`, `visitors` and `conversions`, or in any other shape that
            `read_csv` accepts.
        daily_looks: Give wider intervals, which hold however often you look and whenever you stop.
        lift: The difference that those are tuned to find. Keep it the same at every look.
        split: The shares that were meant, with the control's first or as a dict. By default they are even.
            ``"adaptive"`` says that they were meant to move.
        method: How periods are combined for one look. By default ``"weighted"``, unless a variant has been starved of
            traffic. A plan's rule says which to use.
        floor: The least share in `next_share`. By default 10%, or half of an even share if that is less.
        less_is_better: For a metric such as errors or waiting time.
        alpha: The probability that any of the intervals misses.
        options: As for `read_csv`.

    Returns:
        A row for each variant, the control first; docs/readout.md explains the columns. ``attrs["findings"]`` says what
        they mean in sentences.
    """
    settings.check_alpha(alpha)
    daily_looks, sign = (
        settings.flag("daily_looks", daily_looks),
        -1 if settings.flag("less_is_better", less_is_better) else 1,
    )
    if lift is not None:
        POSITIVE("the size of lift", abs(lift) if isinstance(lift, int | float) else lift)
    if method is not None:
        one_of("method", method, ("weighted", "stratified"))
    if isinstance(data, pd.DataFrame) and "variants" in data.attrs:  # from read_csv
        if data.attrs["split_moves"]:
            raise InputError("read_csv has added up days whose split differs; give readout the file itself")
        options = {"control": data.index[0], **options}
    record = read_record(data, Reading.of(options))
    names, whole, fair = [*map(str, record.names)], record.periods.summed(1), fair_counts(record)
    if lift is not None and whole.squares is None and abs(lift) >= 1:
        raise InputError(f"lift is a difference of two rates, so it cannot be {lift:g}; write 2 points as 0.02")
    floor = settings.floor_for(floor, len(names))
    rule = _sequential_rule(record, alpha, lift) if daily_looks else _rule_for_one_look(record, alpha, method)
    lifts = Lifts.of(whole if rule.weighting == "pooled" else record.periods, rule.weighting).summed()
    estimate, low, high = (np.r_[0, each[:, 0]] for each in (lifts.lift, *_interval(lifts, rule)))
    chances = posterior_after(fair, record.distributions).chance_best(sign)
    p_value, split_warning = _checked_split(record, split)
    table = pd.DataFrame(
        {
            "visitors": whole.visitors[:, 0].astype(int),
            "rate" if whole.squares is None else "mean": whole.means[:, 0],
            "lift": estimate,
            "lift_low": low,
            "lift_high": high,
            "better": low > 0 if sign > 0 else high < 0,
            "harmful": high < 0 if sign > 0 else low > 0,
            "chance_best": chances,
            "next_share": floor + (1 - floor * len(names)) * chances,
            "split_p_value": p_value,
            "wrong_split": p_value < split_check.LEVEL,
            "daily_looks": rule.effect is not None,
        },
        record.names,
    )
    how = _how_to_read(record, rule, alpha)
    tomorrow = f"The next split is Thompson sampling's, with a floor of {wording.percent(floor)} for each variant."
    table.attrs = {
        "findings": [*split_warning, _verdict(table), *how, *_few_large_values(record), tomorrow, *record.notes],
        "rule": str(rule),
    }
    return table


def _interval(lifts: Lifts, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    variance = lifts.variance
    if not lifts.is_continuous:  # with no conversions at all, the visitors still bound the lift
        variance = np.where(np.isfinite(variance), variance, 1 / lifts.weight**2)
    return lifts.interval(rule.critical_z(variance))


def _is_any_starved(record: Record) -> bool:
    """Whether a challenger's comparison with the control all but stopped, on some day after it began."""
    by_day = np.array([np.bincount(record.days, row) for row in record.periods.visitors])
    information = by_day[0] * by_day[1:] / np.maximum(by_day[0] + by_day[1:], 1)
    least = 0.04 / len(by_day) * by_day.sum(axis=0)
    has_begun = np.maximum.accumulate(information >= np.maximum(least, 1e-9), axis=1)
    return bool((has_begun & (information < least)).any())


def _sequential_rule(record: Record, alpha: float, lift: float | None) -> Rule:
    variants, periods = record.periods.visitors.shape
    spread = np.sqrt(record.periods.summed(1).summed(0).variances.item())
    effect = abs(lift) if lift else _USUAL_EFFECT * (spread or 0.5)
    return Rule.sequential("stratified" if periods > 1 else "pooled", alpha, variants - 1, effect)


def _rule_for_one_look(record: Record, alpha: float, method: Weighting | None) -> Rule:
    visitors = record.periods.visitors
    if method is None and not split_check.moves(visitors):
        return Rule("weighted" if visitors.shape[1] > 1 else "pooled", dunnett(alpha, 1 / visitors.sum(axis=1)))
    method = method or ("stratified" if _is_any_starved(record) else "weighted")
    return Rule.for_a_moving_split(method, alpha, len(visitors) - 1)


def _checked_split(record: Record, split: Any) -> tuple[float, list[str]]:
    visitors = record.periods.visitors
    if isinstance(split, str):
        if split != "adaptive":
            raise InputError(f"split must be a share for each variant, or 'adaptive'; not {split!r}")
        if record.planned_shares is None:
            return np.nan, []
        split = None
    if split is None and record.planned_shares is not None:
        shares, meant = record.planned_shares, "by their planned shares"
    else:
        shares = settings.split_for(split, [*map(str, record.names)])[:, None]
        meant = "evenly" if split is None else "as was meant"
    p_value = split_check.mismatch(visitors, shares)
    moves = split_check.moves(visitors)
    remedy = f"give it with {option('split')}" + "; for a bandit or a ramp, use --split adaptive" * moves
    return p_value, wording.wrong_split(visitors.sum(axis=1), p_value, meant + " on each day" * moves, remedy)


def _few_large_values(record: Record) -> list[str]:
    visitors = record.periods.visitors.sum(axis=1)
    if (
        not record.distributions
        or visitors.min() >= 10 * Distribution.mixture(record.distributions, visitors).skew ** 2
    ):
        return []
    return ["The metric is skewed and a variant has few of its large values, so the intervals are only approximate."]


def _verdict(table: pd.DataFrame) -> str:
    def said(flag: str, one: str, several: str) -> list[str]:
        names = table.index[table[flag]].tolist()
        return [f"{listed(names, 12)} {one if len(names) == 1 else several} than the control."] if names else []

    found = said("better", "is better", "are better") + said(
        "harmful", "is harmful: it does worse", "are harmful: they do worse"
    )
    return " ".join(found) or "No variant is shown to differ from the control."


def _how_to_read(record: Record, rule: Rule, alpha: float) -> Iterator[str]:
    intervals = f"The intervals hold{' together' * (len(record.names) > 2)} at {wording.percent(1 - alpha)}"
    if rule.effect is None:
        yield (
            f"{intervals} for one look, on a day that was chosen beforehand. They do not allow daily looks: if you may "
            f"stop when the result looks good, use --daily-looks (daily_looks=True in Python)."
        )
    else:
        yield f"{intervals}, and allow daily looks: you may stop whenever you like."
    if (days := int(record.days.max()) + 1) > 1:
        yield f"Variants are compared within each of {days:,} periods ({rule}), so that a change over time is no lift."
    else:
        yield f"The data has no days, so the split is taken as steady. If it moved, give {option('day_column')}."
