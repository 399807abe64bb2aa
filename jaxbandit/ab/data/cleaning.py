"""Rows that hold no visitors of their own: those with a blank, and those that sum up the others."""

import numpy as np

from jaxbandit.ab.data import measures, names, roles
from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import label_key, option
from jaxbandit.reading.filters import parsed
from jaxbandit.reading.table import Table


def without_blanks(table: Table, reading: Reading, notes: list[str]) -> Table:
    columns = roles.roles_in(table, reading)
    variant, kept = columns["variant"], np.ones(len(table.cells), bool)
    for role, column in columns.items():
        if role == "user" or (role == "day" and reading.blanks != "drop"):  # a blank day is refused as it is read
            continue
        blank = column.missing()
        if role == "variant" and blank.any():  # unless the user has used it as a name
            picked = [values for (_, sign), values in parsed(reading.where).items() if sign == "="]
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


def without_totals(table: Table, reading: Reading) -> Table:
    """Drop the rows that a report adds to sum up the others, once their visitors show that they do."""
    columns = roles.roles_in(table, reading)
    if "visitors" not in columns:
        return table
    visitors = measures.numbers_in({"visitors": columns["visitors"]}, reading)["visitors"]
    is_total, named = np.zeros(len(visitors), bool), []
    for column in table.columns:
        if not column.holds_numbers() or column is columns.get("day"):
            codes, found = column.distinct
            rows = np.array([isinstance(name, str) and names.may_say_total(name) for name in found])[codes]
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
        if names.says_total(text) or (0.8 < times < 1.25 and len(column.texts) > 2):
            remedy = f"leave it out with {option('where', f'{column.heading}!={text}')}, or rename it if it is no total"
            raise InputError(f"row {row}: {text!r} is not the sum of the others; {remedy}")
    return table
