"""From a table of any shape to each variant's counts in each period."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data import measures, names, overlap, roles
from jaxbandit.ab.data.options import Reading
from jaxbandit.ab.distribution import Distribution
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, Labels, heading_key, label_key, listed, option
from jaxbandit.reading.days import periods
from jaxbandit.reading.table import Source, Table, parsed, read_table

MAX_VARIANTS, _MAX_CELLS = 50, 20_000_000


@dataclass(frozen=True)
class Record:
    """An experiment's results. The control is first."""

    names: pd.Index
    #: With a column for each period: a day, or one segment's visitors on a day.
    periods: Counts
    #: For each period, its day's place in time.
    days: np.ndarray
    #: If the table gives them, the shares that were meant, laid out like `periods`.
    planned_shares: np.ndarray | None
    #: For a continuous metric with a row for each visitor.
    distributions: list[Distribution] | None
    #: Choices that were made in reading it, which the user should hear of.
    notes: list[str]


def read_record(source: Source, reading: Reading) -> Record:
    try:
        expected = roles.KNOWN | {*map(heading_key, reading.named_columns.values())}
        table, reading = _stacked(read_table(source, expected, reading.encoding).where(reading.where), reading)
        return _record(table, reading)
    except InputError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise InputError(f"{source}: {error}") from None


def _stacked(table: Table, reading: Reading) -> tuple[Table, Reading]:
    """Give a table with a column for each variant a row for each visitor. Return any other as it is."""
    if reading.variant_column is not None or roles.has_measures(table, reading):
        return table, reading
    side = roles.side_columns(table, reading)
    columns = [column for column in table.columns if column not in side]
    headings = [column.heading for column in columns]
    is_named = label_key(reading.control) in map(label_key, headings) or names.control_by_name(headings) is not None
    are_flags = all(column.flags() is not None for column in columns)
    if len(columns) < 2 or not is_named or not (are_flags or all(column.holds_numbers() for column in columns)):
        return table, reading
    measure = "converted" if are_flags else "value"
    day = roles.day_column(table, reading)
    days = {"day": day.cells} if day else {}
    parts = [pd.DataFrame({"variant": column.heading, measure: column.cells, **days}) for column in columns]
    cells = pd.concat([part[~column.missing()] for part, column in zip(parts, columns, strict=True)])
    return Table([*cells.columns], cells), Reading(control=reading.control, decimal=reading.decimal)


def _without_blanks(table: Table, reading: Reading, notes: list[str]) -> Table:
    columns = roles.roles_in(table, reading)
    variant, kept = columns["variant"], np.ones(len(table.cells), bool)
    for role, column in columns.items():
        if role == "user" or (role == "day" and reading.blanks != "drop"):  # a blank day is refused as it is read
            continue
        blank = column.missing()
        if role == "variant" and blank.any():  # unless the user has used it as a name
            picked = [values for (_, is_wanted), values in parsed(reading.where).items() if is_wanted]
            meant = {label_key(name) for values in ([reading.control], *picked) for name in values if name is not None}
            blank = blank & ~np.isin([*map(label_key, variant.distinct.names)], [*meant - {""}])[variant.distinct.codes]
        if not (blank := blank & kept).any():
            continue
        can_be_zero = role in roles.MEASURES and role not in ("std", "variance")
        if reading.blanks == "drop":
            kept &= ~blank
        elif reading.blanks is None or not can_be_zero:
            row, text = column.at(blank)
            remedy = f"leave such rows out with {option('blanks', 'drop')}"
            remedy += ", or count them as 0 with --blanks zero" * can_be_zero
            if role == "variant" and text:
                remedy += f". If {text!r} is a variant, name it with --control or --where"
            what = (column.heading if role == "value" else role) + f" ({text!r})" * bool(text)
            others = f", like {blank.sum() - 1:,} more" * int(blank.sum() > 1)
            raise InputError(f"row {row} has no {what}{others}; {remedy}")
    if not kept.any():
        raise InputError("every row has a blank")
    if not kept.all():
        notes.append(f"{(~kept).sum():,} of {len(kept):,} rows had a blank, and were left out.")
    return table.rows(kept)


def _without_totals(table: Table, reading: Reading) -> Table:
    """Drop the rows that a report adds to sum up the others, once their visitors show that they do."""
    columns = roles.roles_in(table, reading)
    if "visitors" not in columns:
        return table
    visitors = measures.numbers_in({"visitors": columns["visitors"]}, reading)["visitors"]
    is_total, named = np.zeros(len(visitors), bool), []
    for column in table.columns:
        if not column.holds_numbers() or column is columns.get("day"):
            codes, found = column.distinct
            says = names.may_say_total if column is columns["variant"] else names.says_total
            rows = np.array([isinstance(name, str) and says(name) for name in found])[codes]
            if rows.any() and not rows.all():
                is_total |= rows
                named.append((column, rows))
    if not named:
        return table
    times = visitors[is_total].sum() / max(visitors[~is_total].sum(), 1)  # there may be totals both ways, and of those
    if times in (1, 2, 3) and columns["variant"].cells[~is_total].nunique() > 1:
        return table.rows(~is_total)
    for column, rows in named:
        row, text = column.at(rows)
        if names.says_total(text):
            raise InputError(
                f"row {row}: {text!r} is not the sum of the others; remove it, or rename it if it is no total"
            )
    return table


def _record(table: Table, reading: Reading) -> Record:
    notes: list[str] = []
    table = _without_blanks(_without_totals(table, reading), reading, notes)
    columns = roles.roles_in(table, reading)
    variants, values = columns["variant"].labels(), measures.numbers_in(columns, reading)
    if not 2 <= len(variants.names) <= MAX_VARIANTS:
        found = listed([*map(repr, variants.names)])
        raise InputError(f"it needs at least 2 variants and at most {MAX_VARIANTS}, but it has {found}")

    def days_and_cells(whole_days: bool) -> tuple[np.ndarray, np.ndarray]:
        days = periods(columns["day"], whole_days) if "day" in columns else np.zeros(len(table.cells), int)
        return days, overlap.combined([variants.codes, days])

    days, cells = days_and_cells(whole_days=True)
    distributions = None
    if measures.counts_outcomes(columns, values, cells):
        rows = Counts(values["visitors"], values["visitors"] * values["conversions"], None)
        segments = overlap.segments(table, columns, 2 * cells + (rows.totals > 0), rows.visitors, reading)
    elif measures.has_a_row_for_each_visitor(columns, values, cells, reading):
        results = values["value" if "value" in values else "conversions"]
        rows = Counts(np.ones(len(results)), results, 0 * results if "value" in values else None)
        segments = overlap.segments(table, columns, cells, None, reading)
        if "user" in columns:
            rows = overlap.merged_people(columns["user"], variants, days, rows, reading)
            if (people := int(rows.visitors.sum())) < len(results):
                notes.append(f"The {len(results):,} rows hold {people:,} people who each met only one variant.")
        if "value" in values:
            distributions = [
                rows.totals[(variants.codes == code) & (rows.visitors > 0)] for code in range(len(variants.names))
            ]
    else:
        days, cells = days_and_cells(whole_days=False)
        rows = measures.counts_by_row(columns, values)
        segments = overlap.segments(table, columns, cells, rows.visitors, reading)
        series = overlap.combined([variants.codes, segments])
        rows, is_unsure = overlap.as_daily(rows, series, days, columns["variant"], reading)
        if is_unsure:
            notes.append(
                f"Each variant's rows were added up. If they are running totals, add {option('rows', 'running')}."
            )

    places = overlap.combined([days, segments])
    shape = len(variants.names), int(places.max()) + 1
    if shape[0] * shape[1] > _MAX_CELLS:
        raise InputError(
            f"it has {shape[1]:,} periods, and the limit for {shape[0]} variants is {_MAX_CELLS // shape[0]:,}"
        )
    counts = rows.grouped(variants.codes * shape[1] + places, shape)
    _check_variants(counts, variants, columns["variant"])
    first = names.control_among(variants.names, reading.control)
    order = [first, *(code for code in range(shape[0]) if code != first)]
    for code in np.flatnonzero(counts.visitors @ counts.visitors[first] == 0):
        raise InputError(
            f"{variants.names[code]!r} never ran in the same period as the control, so its lift cannot be told from a "
            "change over time"
        )
    days_of_periods, planned = np.zeros(shape[1], int), np.zeros(shape)
    days_of_periods[places] = days
    if "share" in columns:
        planned[variants.codes, places] = measures.shares_in(columns["share"], values["share"])
    return Record(
        pd.Index([variants.names[code] for code in order], name="variant"),
        counts.at(order),
        days_of_periods,
        planned[order] if "share" in columns else None,
        distributions and [Distribution.of(distributions[code]) for code in order],
        notes,
    )


def _check_variants(counts: Counts, variants: Labels, column: Column) -> None:
    whole = counts.summed(1)
    for code, name in enumerate(variants.names):
        visitors, rows = whole.visitors[code].item(), variants.codes == code
        if visitors < (1 if counts.squares is None else 2):
            advice = f"leave it out with {option('where', f'{column.heading}!={name}')}"
            few = "no visitors" if visitors == 0 else "only one visitor, which shows no spread"
            raise InputError(f"row {column.at(rows)[0]}: the variant {name!r} has {few}; {advice}")
        is_sum = all(np.isclose(2 * part[code], part.sum(), rtol=1e-12, atol=0).all() for part in whole[:2])
        if is_sum and len(variants.names) > 2 and visitors > 99 and not names.says_control(name):
            raise InputError(f"the row {name!r} is the sum of the others; name it Total, or Control if it is that")
    if whole.squares is not None and not whole.summed(0).squares.any():  # type: ignore[union-attr]
        raise InputError("every visitor has the same value, so there is nothing to test")
