"""One column of a table, read as labels, yes and no, or numbers. Each distinct cell is looked at once."""

import contextlib
import functools
import re
import shlex
import unicodedata
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbandit.core.errors import InputError
from jaxbandit.reading import numerals

#: What databases, spreadsheets and analytics tools write for a missing value.
_MISSING = frozenset({
    "", "-", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n", "none", "(none)",
    "(not set)", "(blank)", "(empty)", "undefined", "unknown", "missing",
})  # fmt: skip
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai", "success", "1", "1.0", "1,0", "1.00"), 1.0)
_FLAGS |= dict.fromkeys(("false", "no", "n", "f", "falsch", "faux", "failure", "0", "0.0", "0,0", "0.00"), 0.0)
_SUCCESSES = "converted", "conversion", "clicked", "click", "purchased", "purchase", "bought", "signup", "signed up"
_NEGATION = re.compile(r"(no|not|non|un|did ?n[o'’]?t)[ _-]?")
_FIRST_ROWS = 1000
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))


def tidy(cell: Any) -> str:
    """Return a cell as it looks: with single spaces, and one spelling for each accented letter."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).translate(_INVISIBLE).split())


def label_key(cell: Any) -> str:
    """Return what labels share if they differ only in case, spaces or the way that a whole number or day is written."""
    return re.sub(
        r"(?<=^\d)(\d*)\.0$|(?<=-\d\d) 00:00:00$", r"\1", unicodedata.normalize("NFKC", tidy(cell)).casefold()
    )


def heading_key(heading: Any) -> str:
    return re.sub(r"[^\w%]|_", "", label_key(heading))


def option(name: str, value: str = "") -> str:
    """Name an option for both the command and Python."""
    flag = f"--{name.replace('_', '-')} {value and shlex.quote(value)}".strip()
    return f"{flag} ({name}={repr(value) if value else ''} in Python)"


def listed(items: Sequence[Any], most: int = 6) -> str:
    texts = [*map(str, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else "".join(texts)


class Labels(NamedTuple):
    codes: np.ndarray  # for each row, a place in `names`
    names: list[Any]


class Column:
    """`cells` is indexed by the rows' numbers. A file's cells are all text, and a DataFrame's keep their types."""

    def __init__(self, heading: str, cells: pd.Series) -> None:
        self.heading, self.cells = heading, cells
        self.is_numeric = pd.api.types.is_numeric_dtype(cells)

    @functools.cached_property
    def distinct(self) -> Labels:
        codes, found = pd.factorize(self.cells, use_na_sentinel=False)
        return Labels(codes, found.tolist())

    @functools.cached_property
    def texts(self) -> list[str]:
        return [str(cell).strip() for cell in self.distinct.names]

    def at(self, rows: np.ndarray) -> tuple[Any, str]:
        """Return the number and the text of the first row in a mask."""
        place = rows.argmax()
        return self.cells.index[place], tidy(self.cells.iloc[place])

    def refuse(self, rows: np.ndarray, cause: str) -> None:
        """Raise for the first row in a mask, if there is one. ``{}`` in `cause` stands for its cell."""
        if rows.any():
            row, text = self.at(rows)
            raise InputError(f"row {row}: {self.heading} {cause.replace('{}', repr(text[:60]))}")

    @functools.cached_property
    def first_texts(self) -> list[str]:
        """The distinct cells of the first rows, which tell what kind of column it is."""
        return [*map(tidy, self.cells.iloc[:_FIRST_ROWS].unique())]

    @functools.cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """Every cell as Python reads it, if it can, and a blank as NaN. That is far quicker than a closer look."""
        if self.is_numeric:
            return self.cells.to_numpy(float, na_value=np.nan)
        with contextlib.suppress(ValueError, TypeError):
            return np.where((cells := self.cells.to_numpy(object)) == "", np.nan, cells).astype(float)
        return None

    def missing(self) -> np.ndarray:
        if self.cells.dtype.kind == "M":
            return self.cells.isna().to_numpy()
        if self.plain_numbers is not None:
            return np.isnan(self.plain_numbers)
        return np.array([text.lower() in _MISSING for text in self.texts], bool)[self.distinct.codes]

    def labels(self) -> Labels:
        """Join the cells that look alike. Each label is spelled as it first is."""
        codes, cells = self.distinct
        merged, _ = pd.factorize(np.array([*map(label_key, cells)], object))
        firsts = [cells[place] for place in np.unique(merged, return_index=True)[1]]
        return Labels(merged[codes], [tidy(cell) if isinstance(cell, str) else cell for cell in firsts])

    def flags(self) -> np.ndarray | None:
        """If every cell says yes or no, return 1 or 0 for each row, and NaN for a missing one."""
        if len(self.first_texts) > 50 or len(self.distinct.names) > 50:
            return None
        keys = [*map(label_key, self.distinct.names)]
        known = _FLAGS | dict.fromkeys(_MISSING, np.nan)
        for key in keys:  # such as "no click" beside "click" or "clicked"
            if key not in known and (negation := _NEGATION.match(key)) and (stem := key[negation.end() :][:5]):
                others = [other for other in keys if other.startswith(stem)]
                known |= (dict.fromkeys(others, 1.0) | {key: 0.0}) if others else {}
        unknown = [key for key in dict.fromkeys(keys) if key not in known]
        if len(unknown) == 2 and sum(key in _SUCCESSES for key in unknown) == 1:  # such as "converted" and "bounced"
            known |= {key: float(key in _SUCCESSES) for key in unknown}
        return np.array([known[key] for key in keys])[self.distinct.codes] if set(keys) <= set(known) else None

    def holds_numbers(self) -> bool:
        texts = [text for text in self.first_texts if text.lower() not in _MISSING]
        return self.is_numeric or (bool(texts) and all(map(numerals.as_shares, texts)))


class Kind(NamedTuple):
    """A kind of number."""

    name: str
    read: Callable[[str], dict[str, Decimal]]


COUNT, AMOUNT = Kind("a whole number", numerals.as_counts), Kind("a number", numerals.readings)
SHARE = Kind("a number or a percentage", numerals.as_shares)


def numbers(columns: Sequence[tuple[Column, Kind]], marks: Collection[str] = numerals.MARKS) -> list[np.ndarray]:
    """Read columns that share a decimal mark, which is one of `marks`. A missing cell gives NaN."""
    allowed, found = set(marks), [_readings(column, kind) for column, kind in columns]
    for (column, _), (by_mark, codes, missing) in zip(columns, found, strict=True):
        ruled_out = {mark: (np.isnan(by_mark[mark]) & ~missing)[codes] for mark in allowed}
        if not (allowed := {mark for mark, rows in ruled_out.items() if not rows.any()}):
            row, _ = column.at(max(ruled_out.values(), key=np.argmax))
            raise InputError(f"row {row}: the file uses both '.' and ',' to mark thousands or decimals")
    for (column, _), (by_mark, codes, missing) in zip(columns, found, strict=True):
        if len(allowed) > 1 and (unsure := (by_mark["."] != by_mark[","]) & ~missing).any():
            row, text = column.at(unsure[codes])
            both = " or ".join(f"{number.normalize():f}" for number in numerals.as_shares(text).values())
            raise InputError(f"row {row}: {text} could be {both}; give the decimal mark with {option('decimal', '.')}")
    return [by_mark[max(allowed)][codes] for by_mark, codes, _ in found]


def _readings(column: Column, kind: Kind) -> tuple[dict[str, np.ndarray], np.ndarray | slice, np.ndarray]:
    """Return the distinct cells' values under each decimal mark, each row's place among them, and which are missing."""
    codes: np.ndarray | slice = slice(None)
    if (plain := column.plain_numbers) is not None and (marks := _marks_of_plain(column, kind)):
        missing, plain = np.isnan(plain), np.where(kind is COUNT and plain != np.round(plain), np.nan, plain)
        by_mark = {mark: plain if mark in marks else plain * np.nan for mark in numerals.MARKS}
    else:
        codes, found = column.distinct.codes, [*map(kind.read, column.texts)]
        missing = np.array([text.lower() in _MISSING for text in column.texts], bool)
        by_mark = {mark: np.array([float(each.get(mark, np.nan)) for each in found]) for mark in numerals.MARKS}
    is_number = np.isfinite(by_mark["."]) | np.isfinite(by_mark[","])
    column.refuse((~is_number & ~missing)[codes], f"must be {kind.name}, not {{}}")
    return by_mark, codes, missing


def _marks_of_plain(column: Column, kind: Kind) -> Collection[str]:
    """Return the decimal marks under which the plain reading is right, or none if a point may mark thousands."""
    if column.is_numeric or "." not in "".join(map(str, column.cells.to_numpy(object))):
        return numerals.MARKS
    is_decimal = any("." in text and "," not in numerals.readings(text) for text in column.first_texts)
    return "." if is_decimal and kind is not COUNT else ""
