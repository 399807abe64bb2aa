"""A column of dates, times or numbered days, as periods in order."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd

from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import AMOUNT, Column, Labels, numbers

_TIME_OF_DAY = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|(?i:\d{1,2}[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d{1,2},? )\d{2,4}")


def holds_dates(column: Column) -> bool:
    firsts = column.cells.iloc[:5]
    return column.cells.dtype.kind == "M" or all(_DATE.match(str(cell).strip()) for cell in firsts)


def _without_times(column: Column) -> Column:
    """Shorten times such as 2024-01-31T09:30 to their days, in a way that is quick when every one is different."""
    if column.cells.dtype.kind == "M" or not re.match(r"\d{4}-\d\d-\d\d[ T]", column.first_texts[0]):
        return column
    return Column(
        column.heading, pd.Series([str(cell)[:10] for cell in column.cells.tolist()], column.cells.index, object)
    )


def periods(column: Column, whole_days: bool) -> np.ndarray:
    """Number each row's period from 0, in the order of time. With `whole_days`, the time of day is dropped."""
    column = _without_times(column) if whole_days else column
    column.refuse(column.missing(), "must be a day, not {}")
    if column.cells.dtype.kind == "M":
        moments = column.cells.dt.floor("D") if whole_days else column.cells
    elif column.holds_numbers() and not holds_dates(column):
        (moments,) = numbers([(column, AMOUNT)], ".")
        if whole_days:  # Unix time counts seconds, or thousandths of them and so on, and a spreadsheet counts days
            per_second = 1000 ** int(np.log10(max(moments.max() / 1e8, 1)) / 3)
            moments = moments // (86_400 * per_second if moments.max() > 1e8 else 1)
    else:
        codes, texts = column.distinct.codes, column.texts
        if whole_days:
            days, found = pd.factorize(np.array([_TIME_OF_DAY.sub("", text) for text in texts], object))
            codes, texts = days[codes], found.tolist()
        moments = _order(column, Labels(codes, texts))[codes]
    return pd.factorize(moments, sort=True)[0]


def _order(column: Column, labels: Labels) -> np.ndarray:
    texts = pd.Series(labels.names, dtype=object)
    if _DATE.search(labels.names[0]):
        orders = []
        for day_first in [False] if texts.str.match(r"\d{4}").all() else [False, True]:
            with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
                orders.append(pd.factorize(pd.to_datetime(texts, dayfirst=day_first, utc=True), sort=True)[0])
        if not orders:  # they are not all written one way
            dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
            column.refuse(dates.isna().to_numpy()[labels.codes], "must be a date, not {}")
            orders.append(pd.factorize(dates, sort=True)[0])
        if (orders[0] != orders[-1]).any():
            row, text = column.at((orders[0] != orders[-1])[labels.codes])
            raise InputError(f"row {row}: {text} could start with the day or the month; write dates as 2024-01-31")
        return orders[0]
    numbered = texts.str.extract(r"^(\D*)(\d+)$")  # such as "Day 10"
    if numbered.notna().all(axis=None) and numbered[0].str.lower().nunique() == 1:
        return numbered[1].astype(float).to_numpy()
    return pd.factorize(texts.str.lower())[0]
