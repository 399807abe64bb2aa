"""Rows that must not simply be added: they hold the same people again, or belong to different experiments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, Labels, heading_key, listed, option
from jaxbandit.reading.table import Table

_SEPARATE = re.compile(r"(ab)?(experiment|exp|test|study|metric|goal|kpi|measure|event)(id|key|name|type)?")
_SEGMENT = re.compile(
    "device|country|region|city|market|browser|platform|source|medium|channel|segment|language|gender|age$|^os$|store"
    "|site|hour|week|month|year|day|usertype|cohort"
)


def merged_people(user: Column, variants: Labels, days: np.ndarray, rows: Counts, reading: Reading) -> Counts:
    """Leave each person one row, on their first day, or refuse if the user has not said to. Others get no visitors."""
    if reading.repeats == "keep" or len(user.distinct.names) == len(days):
        return rows
    people = np.where(user.missing(), -1 - np.arange(len(days)), user.distinct.codes)
    people, found = pd.factorize(people)
    if len(found) == len(people):
        return rows
    order = np.lexsort((days, people))
    firsts = order[np.r_[True, np.diff(people[order]) != 0]]
    is_mixed = np.bincount(people, variants.codes != variants.codes[firsts][people]) > 0
    if reading.repeats is None:
        theirs = people == (is_mixed if is_mixed.any() else np.bincount(people) > 1).argmax()
        repeating = (np.bincount(people) > 1).sum()
        seen = listed([repr(variants.names[code]) for code in pd.unique(variants.codes[theirs])])
        raise InputError(
            f"{user.heading} {user.at(theirs)[1]} is in rows {listed(user.cells.index[theirs].tolist())}, under "
            f"{seen}, so the rows are not separate visitors ({repeating:,} of {len(found):,} people repeat). "
            f"{option('repeats', 'merge')} counts each person once and leaves out any who met several variants; "
            "--repeats keep counts every row"
        )
    visitors, totals = np.zeros((2, len(people)))
    visitors[firsts], totals[firsts] = ~is_mixed, np.bincount(people, rows.totals) * ~is_mixed
    return Counts(visitors, np.minimum(totals, 1) if rows.squares is None else totals, rows.squares)


def segments(
    table: Table, columns: Mapping[str, Column], cells: np.ndarray, visitors: np.ndarray | None, reading: Reading
) -> np.ndarray:
    """Number the groups of rows, within a day, that variants are compared in. Refuse groups that may not be added.

    `cells` numbers the pairs of variant and day. `visitors` is None if each row is one visitor.
    """
    asked = [table.named(heading) for heading in reading.added_over]
    found = [column.labels().codes for column in asked]
    for column, labels in _splitting(table, [*columns.values(), *asked], cells, visitors is not None, found):
        key = heading_key(column.heading)
        if _SEPARATE.fullmatch(key) or not _SEGMENT.search(key) or _is_copied(cells, visitors):
            raise InputError(
                f"the column {column.heading!r} splits the rows into {listed([*map(repr, labels.names)])}, which may "
                "be different experiments or metrics. Pick one with "
                f"{option('where', f'{column.heading}={labels.names[0]}')}. If they are different visitors in one "
                f"experiment, add them with {option('add_over', column.heading)}"
            )
        found.append(labels.codes)
    return combined([np.zeros(len(cells), int), *found])


def _splitting(
    table: Table, used: Sequence[Column], cells: np.ndarray, are_sums: bool, found: list[np.ndarray]
) -> Iterator[tuple[Column, Labels]]:
    """Yield the other columns that tell rows of one variant and day apart, given those `found` so far."""
    others = [column for column in table.columns if column not in used and column.heading]
    for column in sorted(others, key=lambda column: not _SEPARATE.fullmatch(heading_key(column.heading))):
        if not (are_sums or _SEPARATE.fullmatch(heading_key(column.heading))):
            return
        labels, groups = column.labels(), combined([cells, *found])
        # Another measurement, such as revenue, also differs between rows. But it does not pair the variants' rows up.
        is_grouping = np.bincount(labels.codes).min() > 1 or not column.holds_numbers()
        if is_grouping and len(labels.names) < len(cells) and combined([groups, labels.codes]).max() > groups.max():
            yield column, labels


def _is_copied(cells: np.ndarray, visitors: Any) -> bool:
    by_cell = pd.Series(visitors).groupby(cells)
    return bool((by_cell.nunique() == 1).all() and by_cell.first().nunique() > 1)


def combined(codes: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations from 0, in order."""
    found = codes[0]
    for each in codes[1:]:
        found = pd.factorize(found * (each.max() + 1) + each, sort=True)[0]
    return found


def as_daily(
    rows: Counts, series: np.ndarray, days: np.ndarray, where: Column, reading: Reading
) -> tuple[Counts, bool]:
    """Turn running totals into each day's counts. Also return whether rows taken as daily could be such totals.

    `series` numbers each variant's rows within a segment. With no column of days, rows go by their order.
    """
    order = np.lexsort((days, series))
    earlier = np.full(len(order), -1)
    earlier[order[1:]] = np.where(np.diff(series[order]) == 0, order[:-1], -1)
    before = rows.at(earlier)
    before = Counts(*(part if part is None else part * (earlier >= 0) for part in before))  # type: ignore[arg-type]
    visitors, totals = rows.visitors - before.visitors, rows.totals - before.totals
    falls = (visitors < 0) | ((totals < 0) & (rows.squares is None))
    if reading.rows == "running":
        where.refuse(falls, "{} has less than it had before, so the rows are not running totals")
        new = Counts(visitors, totals, None if rows.squares is None else 0 * totals)
        if rows.squares is None:  # conversions that come late can outnumber a day's new visitors
            where.refuse(
                totals > visitors, "{} gained more conversions than visitors; keep only each variant's last row"
            )
            return new, False
        return new._replace(squares=np.maximum(rows.squares - before.joined(new).squares, 0)), False
    is_later = earlier >= 0
    if reading.rows or not is_later.any() or falls.any() or (visitors[is_later] > 0).mean() < 0.75:
        return rows, False
    # Over two or three days, daily counts often rise a little by chance.
    firsts, lasts = ~is_later, ~np.isin(np.arange(len(order)), earlier)
    if is_later.sum() >= 3 * firsts.sum() or rows.visitors[lasts].sum() >= 1.25 * rows.visitors[firsts].sum():
        raise InputError(
            "no variant's counts ever fall, so they may be running totals. If so, add "
            f"{option('rows', 'running')}; if each row has only its own day's visitors, add --rows daily"
        )
    return rows, True
