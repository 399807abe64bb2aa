"""From a table of any shape to each variant's counts in each period."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data import cleaning, measures, names, overlap, roles
from jaxbandit.ab.data.options import Reading
from jaxbandit.ab.data.running import as_daily
from jaxbandit.ab.data.stacking import stacked
from jaxbandit.ab.distribution import Distribution
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, Labels, heading_key, listed, option
from jaxbandit.reading.days import periods
from jaxbandit.reading.filters import filtered
from jaxbandit.reading.table import Source, Table, read_table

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
        table, reading = stacked(filtered(read_table(source, expected, reading.encoding), reading.where), reading)
        return _record(table, reading)
    except InputError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise InputError(f"{source}: {error}") from None


def _record(table: Table, reading: Reading) -> Record:
    notes: list[str] = []
    table = cleaning.without_blanks(cleaning.without_totals(table, reading), reading, notes)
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
        segments = overlap.segments(
            table, columns, 2 * cells + values["conversions"].astype(int), rows.visitors, reading
        )
    elif measures.has_a_row_for_each_visitor(columns, values, cells, reading):
        results = values["value" if "value" in values else "conversions"]
        rows = Counts(np.ones(len(results)), results, 0 * results if "value" in values else None)
        segments = overlap.segments_of_visitors(table, columns, variants, reading)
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
        overlap.check_sums(columns, overlap.combined([cells, segments.codes]), rows, reading)
        series = overlap.combined([variants.codes, segments.codes])
        rows, is_unsure = as_daily(rows, series, days, columns["variant"], reading)
        if is_unsure:
            notes.append(
                f"Each variant's rows were added up. If they are running totals, add {option('rows', 'running')}."
            )

    sources = [
        f"the {role} from {each.heading!r}" for role, each in columns.items() if role != heading_key(each.heading)
    ]
    notes += [f"This reads {listed(sources, 9)}."] * bool(sources)
    notes += [f"Variants are compared within each {listed([*map(repr, segments.names)])}."] * bool(segments.names)
    places = overlap.combined([days, segments.codes])
    shape = len(variants.names), int(places.max()) + 1
    if shape[0] * shape[1] > _MAX_CELLS:
        raise InputError(
            f"it has {shape[1]:,} periods, and the limit for {shape[0]} variants is {_MAX_CELLS // shape[0]:,}"
        )
    counts = rows.grouped(variants.codes * shape[1] + places, shape)
    _check_variants(counts, variants, columns["variant"])
    first = names.control_among(variants.names, reading.control, columns["variant"].heading)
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
        if is_sum and len(variants.names) > 2 and visitors > 99 and code != names.control_by_name(variants.names):
            raise InputError(f"the row {name!r} is the sum of the others; name it Total, or Control if it is that")
    if whole.squares is not None and not whole.summed(0).squares.any():  # type: ignore[union-attr]
        raise InputError("every visitor has the same value, so there is nothing to test")
