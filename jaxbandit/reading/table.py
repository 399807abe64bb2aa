"""The one reader of tables: a CSV file as people save it, or a DataFrame."""

import csv
import io
import itertools
import os
import re
from codecs import lookup
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import webencodings

from jaxbandit.core.errors import InputError, unknown_name
from jaxbandit.reading import numerals
from jaxbandit.reading.column import Column, heading_key, option, tidy

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_HEADER_LINES, _HEADER_CHARACTERS = 100, 1_000_000


class Table:
    """`cells` has a column for each heading. Its index numbers the rows as a spreadsheet would, or a DataFrame does."""

    def __init__(self, headings: Sequence[str], cells: pd.DataFrame) -> None:
        self.cells = cells
        self.columns = [Column(heading, cells.iloc[:, place]) for place, heading in enumerate(headings)]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def rows(self, kept: np.ndarray) -> "Table":
        return self if kept.all() else Table(self.headings, self.cells[kept])

    def named(self, heading: str) -> Column:
        exact = [column for column in self.columns if column.heading == tidy(heading)]
        found = exact or [column for column in self.columns if heading_key(column.heading) == heading_key(heading)]
        if not found:
            raise InputError(unknown_name("column", heading, self.headings))
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {heading!r}; rename all but one")
        return found[0]


def read_table(source: Source, expected: Collection[str], encoding: str = "utf-8") -> Table:
    """Read a table whose header is the row with most of the `expected` headings, given as `heading_key` gives them."""
    if isinstance(source, pd.DataFrame):
        is_labelled = any(name is not None and name not in source.columns for name in source.index.names)
        cells = source.reset_index(allow_duplicates=True) if is_labelled else source
        cells = cells.loc[:, [all(map(pd.api.types.is_hashable, column.iloc[:99])) for _, column in cells.items()]]
        table = Table([*map(tidy, cells.columns)], cells if cells.index.is_unique else cells.reset_index(drop=True))
    elif isinstance(source, str | os.PathLike):
        try:
            table = _from_text(_text(Path(os.path.expanduser(source)), encoding), expected)
        except (csv.Error, pd.errors.ParserError) as error:
            raise InputError(f"it cannot be read as CSV, perhaps since a quote is never closed ({error})") from None
    else:
        raise InputError(f"the data must be a DataFrame or the path of a CSV file, not {type(source).__name__}")
    if table.cells.empty:
        raise InputError("there are no rows below the header")
    return table


def _text(path: Path, encoding: str) -> str:
    advice = f"save it as CSV UTF-8, or give its encoding with {option('encoding', 'windows-1252')}"
    try:
        text, _ = webencodings.decode(path.read_bytes(), webencodings.Encoding(encoding, lookup(encoding)), "strict")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    except (LookupError, TypeError) as error:
        raise InputError(f"unknown encoding {encoding!r}") from error
    except ValueError as error:
        raise InputError(f"it is not {encoding} text; {advice}") from error
    if not isinstance(text, str) or "\0" in text:
        raise InputError(f"it is not {encoding} text; {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _header(text: str, expected: Collection[str]) -> tuple[int, int, str, list[str]]:
    """Return the header's row number, the lines up to its end, the separator and the headings."""
    lines, candidates = text[:_HEADER_CHARACTERS].split("\n"), []
    for separator in ",;\t|":
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
        rows = [([*map(tidy, cells)], reader.line_num) for cells in itertools.islice(reader, _HEADER_LINES)]
        widest = max((sum(map(bool, cells)) for cells, _ in rows), default=0)
        for number, (cells, end) in enumerate(rows, 1):
            if width := sum(map(bool, cells)):
                known = 0 if any(map(numerals.as_shares, cells[:3])) else len({*map(heading_key, cells)} & {*expected})
                rank = known, width > 1 and width >= widest - 1, -number, width
                candidates.append((rank, (number, end, separator, cells)))
    if not candidates:
        raise InputError("it is empty")
    return max(candidates)[1]


def _from_text(text: str, expected: Collection[str]) -> Table:
    number, end, separator, headings = _header(text, expected)
    headings = headings[: max(place for place, heading in enumerate(headings, 1) if heading)]
    # Two spare columns catch rows that are too long, and a first line with as many makes pandas accept short ones.
    width = len(headings)
    body = separator.join(map(str, range(width + 2))) + "\n" + "".join(text.split("\n", end)[end:])
    options = {"skip_blank_lines": False, "skipinitialspace": True, "na_filter": False, "index_col": False}
    cells = pd.read_csv(io.BytesIO(body.encode()), sep=separator, usecols=range(width + 2), dtype=object, **options)
    cells.index += number + 1
    if (not_data := _are_not_data(cells, headings)).any():
        cells = cells[~not_data]
    is_long = (cells.iloc[:, width].to_numpy() != "") | (cells.iloc[:, width + 1].to_numpy() != "")
    for row, spare in cells.iloc[is_long, width:].iterrows():
        if any(map(tidy, spare)):
            advice = "put quotes around a number or name that holds the separator"
            raise InputError(f"row {row} has more cells than the header has headings; {advice}")
    return Table(headings, cells.iloc[:, :width])


def _are_not_data(cells: pd.DataFrame, headings: list[str]) -> np.ndarray:
    """Mark empty rows, comments, a rule under the header, and the header again."""
    width, found = len(headings), np.zeros(len(cells), bool)
    first, last = (cells.iloc[:, place].to_numpy() for place in (0, width - 1))
    suspects = (last == headings[-1]) | (first == headings[0]) & bool(headings[0])
    blank = np.flatnonzero(last == "")
    suspects[blank[(cells.iloc[blank, 1:].to_numpy() == "").all(axis=1)]] = suspects[:1] = True
    for place, row in zip(np.flatnonzero(suspects), cells[suspects].to_numpy(), strict=True):
        row = [*map(tidy, row)]
        is_comment = row[0].startswith(("#", "```")) and not any(row[1:])
        found[place] = is_comment or row[:width] == headings or bool(re.fullmatch(r"(:?-{3,}:?)*", "".join(row)))
    return found
