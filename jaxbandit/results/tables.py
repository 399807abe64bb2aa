"""Tables as text: for spreadsheets, Markdown, LaTeX and the terminal. In each, labels stay plain text."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from jaxbandit.core.errors import InputError
from jaxbandit.results.writing import write_file


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as text, with each figure and its interval or error in one cell, to the digits that it has."""
    if table.index.nlevels > 1 and table.index.get_level_values(0).nunique() > 1:  # each environment has its own scale
        return pd.concat([_readable(rows) for _, rows in table.groupby(level=0, sort=False, dropna=False)])
    return _readable(table)


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    columns, merged = {}, set()
    for name, column in table.items():
        low, high, error = (f"{name}_{end}" for end in ("low", "high", "sem"))
        if name in merged:
            continue
        if low in table and high in table:
            columns[name] = _with_margins(column, column - table[low], table[high] - column)
            merged |= {low, high}
        elif error in table:
            columns[name] = _with_margins(column, table[error], table[error])
            merged |= {error}
        else:
            columns[name] = [_plain(value) for value in column]
    return pd.DataFrame(columns, table.index)


def _plain(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    return "" if math.isnan(value) else f"{value:,.0f}" if 1000 <= math.fabs(value) < 1e15 else f"{value:.3g}"


def _with_margins(means: pd.Series, below: pd.Series, above: pd.Series) -> list[str]:
    """Show two digits of a typical margin, and the means to match."""
    margins, sizes = ((below + above) / 2).to_numpy(float), means.abs().to_numpy(float)
    known, largest = margins[np.isfinite(margins)], sizes.max(where=np.isfinite(sizes), initial=0)
    scale = (max(largest / 1e6, np.median(known[known > 0])) if known.any() else largest / 1000) or 1
    style = f"z,.{max(0, 1 - math.floor(math.log10(scale)))}f"
    is_even = np.allclose(below, above, rtol=1e-6, atol=1e-9 * largest, equal_nan=True)

    def cell(mean: float, down: float, up: float) -> str:
        if not math.isfinite(mean + down + up):
            return "" if math.isnan(mean) else f"{mean:{style}}".replace("inf", "∞")
        return f"{mean:{style}} " + (f"± {up:{style}}" if is_even else f"[{mean - down:{style}}, {mean + up:{style}}]")

    return list(map(cell, means, below, above))


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet needs the byte-order mark to read UTF-8, and the apostrophe not to run a label as a formula."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    return "\ufeff" + table.map(as_text).rename(columns=as_text).to_csv(index=False, lineterminator="\r\n")


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    is_labelled = not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
    return table.reset_index(drop=not is_labelled, allow_duplicates=True)


def _cells(table: pd.DataFrame, escape: Callable[[str], str]) -> tuple[list[list[str]], list[bool]]:
    """Return the heading and the rows, and whether each column holds numbers."""
    texts = readable(table)
    flat = _flat(texts)
    numeric = [pd.api.types.is_numeric_dtype(table[name]) for name in texts]
    numeric = [False] * (flat.shape[1] - len(numeric)) + numeric
    rows = [list(flat.columns), *flat.to_numpy().tolist()]
    return [[escape(" ".join(str(cell).split())) for cell in row] for row in rows], numeric


def _markdown(table: pd.DataFrame) -> str:
    (heading, *rows), numeric = _cells(table, lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text))
    rule = ["---:" if is_numeric else "---" for is_numeric in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))


def _latex(table: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        text = unicode_to_latex(text, unknown_char_warning=False).replace("|", r"\textbar{}").replace("--", "-{}-")
        text = re.sub(r"(^|[ \[])-(?=\d)", r"\1$-$", text)
        return f"{{{text}}}" if text.startswith(("[", "*")) else text  # else the \\ before it would take that in

    cells, numeric = _cells(table, escape)
    heading, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "".join("r" if is_numeric else "l" for is_numeric in numeric)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([r"% needs \usepackage{booktabs}", *lines, r"\end{tabular}", ""])


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {
    ".csv": lambda table: _csv(_flat(table)),
    ".md": _markdown,
    ".tex": _latex,
}


def export(table: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a table, such as `summary` or `compare` gives, as ``.csv``, ``.md`` or ``.tex``.

    CSV keeps every digit. The others show each figure with its interval. A file that is already there is kept, and is
    an error, unless it holds this same table or `overwrite` is set.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"export takes a table, such as jb.summary(results), and a path; not {type(table).__name__}")
    path = Path(os.path.expanduser(path))
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell what format to give {path}; end its name with one of: {', '.join(FORMATS)}")
    write_file(path, FORMATS[path.suffix.lower()](table).encode(), overwrite)
