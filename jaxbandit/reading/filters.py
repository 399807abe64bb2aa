"""Picks some of a table's rows."""

import collections
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from jaxbandit.core.errors import InputError
from jaxbandit.reading import days
from jaxbandit.reading.column import AMOUNT, Column, label_key, listed, numbers
from jaxbandit.reading.table import Table

#: ``{"country": "FR"}`` or ``{"country": ["FR", "DE"]}``; or texts such as ``"country!=FR"`` and ``"day>=3"``.
Filter: TypeAlias = Mapping[str, Any] | Sequence[str] | str

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def parsed(conditions: Filter | None) -> dict[tuple[str, str], list[Any]]:
    """Return the values for each heading and sign."""
    found = collections.defaultdict[tuple[str, str], list[Any]](list)
    if isinstance(conditions, Mapping):
        for heading, values in conditions.items():
            found[str(heading), "="] += list(values) if pd.api.types.is_list_like(values) else [values]
        return found
    for text in conditions if isinstance(conditions, list | tuple) else [] if conditions is None else [conditions]:
        if not isinstance(text, str) or not (parts := re.fullmatch(r"(.+?)(!=|==|[<>]=?|=)(.*)", text, re.DOTALL)):
            raise InputError(f"a row filter is written COLUMN=VALUE, or likewise with != < <= > or >=; not {text!r}")
        found[parts[1].strip(), parts[2].replace("==", "=")].append(parts[3])
    return found


def filtered(table: Table, conditions: Filter | None) -> Table:
    """Keep the rows that meet every condition. Several values that one column is to equal are alternatives."""
    kept = np.ones(len(table.cells), bool)
    for (heading, sign), values in parsed(conditions).items():
        column = table.named(heading)
        if sign in _ORDERS:
            for value in values:
                kept &= _ORDERS[sign](*_comparable(column, value))
            continue
        codes, names = column.labels()
        keys = [*map(label_key, names)]
        for value in (value for value in values if label_key(value) not in keys):
            raise InputError(f"no row has {heading} = {value!r}; that column holds {listed([*map(str, names)])}")
        kept &= np.isin(keys, [*map(label_key, values)])[codes] == (sign == "=")
    if not kept.any():
        raise InputError("no row meets all the conditions")
    return table.rows(kept)


def _comparable(column: Column, bound: str) -> tuple[np.ndarray, Any]:
    is_dated = days.holds_dates(column)
    if not re.fullmatch(r"\d{4}-\d\d-\d\d" if is_dated else r"-?\d+(\.\d+)?", bound := bound.strip()):
        form = "a day such as 2024-01-31" if is_dated else "a number"
        raise InputError(f"{column.heading} can be compared only with {form}, not {bound!r}")
    if not is_dated:
        return numbers([(column, AMOUNT)])[0], float(bound)
    if pd.isna(day := pd.to_datetime(bound, format="%Y-%m-%d", errors="coerce")):
        raise InputError(f"there is no such day as {bound}")
    return days.moments(column, whole_days=True), day.to_datetime64()
