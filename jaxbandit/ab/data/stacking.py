"""Tables that have columns for each variant, turned into ones that have rows for each."""

import collections
import dataclasses
import re

import pandas as pd

from jaxbandit.ab.data import names, roles
from jaxbandit.ab.data.options import Reading
from jaxbandit.reading.column import Column, label_key
from jaxbandit.reading.table import Table


def stacked(table: Table, reading: Reading) -> tuple[Table, Reading]:
    """Return any other table as it is."""
    if reading.variant_column is not None or roles.has_measures(table, reading):
        return table, reading
    side = roles.side_columns(table, reading)
    columns = [column for column in table.columns if column not in side]
    if not (by_variant := _named_measures(columns) or _results(columns, reading)):
        return table, reading
    day, parts = roles.day_column(table, reading), []
    for name, measures in by_variant.items():
        cells = {role: column.cells for role, column in measures.items()} | ({"day": day.cells} if day else {})
        part = pd.DataFrame({"variant": name, **cells})
        parts.append(part[~next(iter(measures.values())).missing()])  # the columns may differ in length
    whole = pd.concat(parts)
    return Table([*whole.columns], whole), dataclasses.replace(reading, day_column=None, user_column=None)


def _named_measures(columns: list[Column]) -> dict[str, dict[str, Column]]:
    """Read headings such as control_visitors and control_conversions."""
    found = collections.defaultdict[str, dict[str, Column]](dict)
    for column in columns:
        for pattern in r"(?P<name>.+?)[ _-]+(?P<role>[^ _-]+)", r"(?P<role>[^ _-]+)[ _-]+(?P<name>.+)":
            if (parts := re.fullmatch(pattern, column.heading)) and roles.role_of(parts["role"]) in roles.MEASURES:
                found[parts["name"]][parts["role"].lower()] = column
                break
    layouts = {frozenset(measures) for measures in found.values()}
    return found if len(found) > 1 and len(layouts) == 1 and len(*layouts) > 1 else {}


def _results(columns: list[Column], reading: Reading) -> dict[str, dict[str, Column]]:
    """Read a visitor's result in each cell. Two rows of numbers are likelier to be counts."""
    headings = [column.heading for column in columns]
    is_named = label_key(reading.control) in map(label_key, headings) or names.control_by_name(headings) is not None
    if len(columns) < 2 or not is_named:
        return {}
    if all(column.flags() is not None for column in columns):
        return {column.heading: {"converted": column} for column in columns}
    are_values = all(column.holds_numbers() and len(column.cells) > 2 for column in columns)
    return {column.heading: {"value": column} for column in columns if are_values}
