"""A column of dates, times or numbered days, as periods in order."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd

from jaxbandit.reading.column import AMOUNT, Column, Labels, numbers

_TIME_OF_DAY = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|(?i:\d{1,2}[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d{1,2},? )\d{2,4}")


def holds_dates(column: Column) -> bool:
    return column.cells.dtype.kind == "M" or all(_DATE.match(str(cell).strip()) for cell in column.cells.iloc[:5])


def holds_moments(column: Column) -> bool:
    """Whether it holds dates or Unix time, and not durations or times of day."""
    if column.cells.dtype.kind != "M" and column.holds_numbers():
        return bool(pd.to_numeric(pd.Series(column.first_texts), errors="coerce").min() > 1e7)
    return holds_dates(column)


def _without_times(column: Column) -> Column:
    """Shorten times such as 2024-01-31T09:30 to their days, in a way that is quick when every one is different."""
    if column.cells.dtype.kind == "M" or not re.match(r"\d{4}-\d\d-\d\d[ T]", column.first_texts[0]):
        return column
    days = [str(cell)[:10] for cell in column.cells.tolist()]
    return Column(column.heading, pd.Series(days, column.cells.index, object))


def periods(column: Column, whole_days: bool) -> np.ndarray:
    """Number each row's period from 0, in the order of time. With `whole_days`, the time of day is dropped."""
    return pd.factorize(moments(column, whole_days), sort=True)[0]


def moments(column: Column, whole_days: bool) -> np.ndarray:
    """Return each row's date by the local clock, or else a number that puts it in order."""
    column = _without_times(column) if whole_days else column
    column.refuse(column.missing(), "must be a day, not {}")
    if column.cells.dtype.kind == "M":
        times = column.cells.dt.tz_localize(None)
        return (times.dt.floor("D") if whole_days else times).to_numpy()
    if column.holds_numbers() and not holds_dates(column):
        (found,) = numbers([(column, AMOUNT)], ".")
        # Unix time counts seconds, or thousandths of them and so on, and a spreadsheet counts days.
        per_day = 86_400 * 1000 ** int(np.log10(found.max() / 1e8) / 3) if found.max() > 1e8 else 1
        return found // per_day if whole_days else found
    codes, texts = column.distinct.codes, column.texts
    if whole_days:
        days, distinct = pd.factorize(np.array([_TIME_OF_DAY.sub("", text) for text in texts], object))
        codes, texts = days[codes], distinct.tolist()
    return _from_text(column, Labels(codes, texts))[codes]


def _from_text(column: Column, labels: Labels) -> np.ndarray:
    texts = pd.Series(labels.names, dtype=object)
    if _DATE.search(labels.names[0]):
        readings = []
        for day_first in [False] if texts.str.match(r"\d{4}").all() else [False, True]:
            with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
                readings.append(pd.to_datetime(texts, dayfirst=day_first, utc=True))
        # Which rows share a day is never in doubt. For their order, 1/2 to 3/2 is three days and not three months.
        dates = min(readings, key=lambda dates: dates.max() - dates.min(), default=None)
        if dates is None:  # they are not all written one way
            dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
            column.refuse(dates.isna().to_numpy()[labels.codes], "must be a date, not {}")
        return dates.dt.tz_localize(None).to_numpy()
    numbered = texts.str.extract(r"^(\D*)(\d+)$")  # such as "Day 10"
    if numbered.notna().all(axis=None) and numbered[0].str.lower().nunique() == 1:
        return numbered[1].astype(float).to_numpy()
    return pd.factorize(texts.str.lower())[0]
