"""Rows that must not simply be added: they hold the same people again, or belong to different experiments."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxbandit.ab import split_check
from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, Labels, heading_key, listed, option
from jaxbandit.reading.days import holds_dates, periods
from jaxbandit.reading.table import Table

_SEPARATE = re.compile(r"(ab)?(experiment|exp|test|study|metric|goal|kpi|measure|event)(id|key|name|type)?")
#: Each visitor has just one of each of these.
_SEGMENT = re.compile(
    "(user|visitor|traffic|landing)?(device|country|region|city|market|browser|platform|source|medium|channel|language"
    "|gender|age|os|operatingsystem|store|site|hour|week|weekday|dayofweek|month|year|usertype|cohort|campaign)"
    "(id|code|name|type|category|group)?"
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


def _are_other_experiments(column: Column, labels: Labels) -> InputError:
    return InputError(
        f"the column {column.heading!r} splits the rows into {listed([*map(repr, labels.names)])}, which may be "
        f"different experiments or metrics. Pick one with {option('where', f'{column.heading}={labels.names[0]}')}. "
        f"If they are different visitors in one experiment, add them with {option('add_over', column.heading)}"
    )


def _others(table: Table, columns: Mapping[str, Column], reading: Reading) -> tuple[list[Column], list[Column]]:
    """Return the columns that the user has said to add over, and the rest that have no role."""
    asked = [table.named(heading) for heading in reading.added_over]
    others = [column for column in table.columns if column.heading and column not in (*columns.values(), *asked)]
    return asked, sorted(others, key=lambda column: not _SEPARATE.fullmatch(heading_key(column.heading)))


def _groups(table: Table, columns: Sequence[Column]) -> Labels:
    codes = combined([np.zeros(len(table.cells), int), *(column.labels().codes for column in columns)])
    return Labels(codes, [column.heading for column in columns])


def segments(
    table: Table, columns: Mapping[str, Column], cells: np.ndarray, visitors: np.ndarray, reading: Reading
) -> Labels:
    """Number the groups, within a day, that variants are compared in, and name their columns. Refuse any other column
    that tells rows of one variant and day apart. `cells` numbers those pairs.
    """
    found, others = _others(table, columns, reading)
    for column in others:
        labels, groups = column.labels(), combined([cells, _groups(table, found).codes])
        # Another measurement, such as revenue, also differs between rows. But it does not pair the variants' rows up.
        is_grouping = np.bincount(labels.codes).min() > 1 or not column.holds_numbers()
        if is_grouping and len(labels.names) < len(cells) and combined([groups, labels.codes]).max() > groups.max():
            if not _SEGMENT.fullmatch(heading_key(column.heading)) or _is_copied(cells, visitors):
                raise _are_other_experiments(column, labels)
            found.append(column)
    return _groups(table, found)


def segments_of_visitors(table: Table, columns: Mapping[str, Column], variants: Labels, reading: Reading) -> Labels:
    """The same for a row for each visitor, where a segment matters only if the split differs between its groups."""

    def moves_with(codes: np.ndarray) -> bool:
        shape = len(variants.names), codes.max() + 1
        return split_check.moves(
            np.bincount(variants.codes * shape[1] + codes, minlength=np.prod(shape)).reshape(shape)
        )

    found, others = _others(table, columns, reading)
    for column in others:
        key, is_dated = heading_key(column.heading), holds_dates(column)
        if _SEPARATE.fullmatch(key) and len((labels := column.labels()).names) > 1:
            raise _are_other_experiments(column, labels)
        if _SEGMENT.fullmatch(key) and len(column.first_texts) <= 50 and moves_with(column.labels().codes):
            found.append(column)
        # Such a column may also be a date of birth, or of the purchase.
        is_in_doubt = is_dated and "day" not in columns and reading.day_column is None and not column.missing().any()
        if is_in_doubt and moves_with(periods(column, whole_days=True)):
            raise InputError(
                f"the split between the variants changes with {column.heading!r}. If that is when each visitor was "
                f"given a variant, add {option('day_column', column.heading)}; if not, add --day-column none"
            )
    return _groups(table, found)


def check_sums(columns: Mapping[str, Column], groups: np.ndarray, rows: Counts, reading: Reading) -> None:
    """Refuse rows of counts that look like copies, or like one person's each. Those in a group would be added."""
    if reading.rows or (each := len(groups) / (groups.max() + 1)) == 1:
        return
    if "user" in columns or (each > 50 and np.median(rows.visitors) < 50):
        raise InputError(
            "each row looks like one person with several visits, which are not independent of each other. Compare "
            f"people, by naming their result with {option('value_column')}; or if every visit is a separate visitor, "
            f"add {option('rows', 'daily')}"
        )
    is_copy = pd.DataFrame({"group": groups, "visitors": rows.visitors, "totals": rows.totals}).duplicated().to_numpy()
    if "day" in columns:
        cause = f"has the same day and counts as an earlier row; remove it, or keep both with {option('rows', 'daily')}"
        columns["variant"].refuse(is_copy & (rows.visitors >= 50), f"{{}} {cause}")


def _is_copied(cells: np.ndarray, visitors: np.ndarray) -> bool:
    by_cell = pd.Series(visitors).groupby(cells)
    return bool((by_cell.nunique() == 1).all() and by_cell.first().nunique() > 1)


def combined(codes: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations from 0, in order."""
    found = codes[0]
    for each in codes[1:]:
        found = pd.factorize(found * (each.max() + 1) + each, sort=True)[0]
    return found
