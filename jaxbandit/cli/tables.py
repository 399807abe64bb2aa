"""The summary, for the terminal and for spreadsheets."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from jaxbandit.results.files import replacing


def rankings(summary: pd.DataFrame) -> Iterator[Table]:
    """Yield a table for each environment."""
    for env, rows in summary.groupby(level="env", sort=False):
        table = Table(
            box=box.SIMPLE_HEAD, title=Text(str(env)), title_justify="left", pad_edge=False, collapse_padding=True
        )
        table.add_column("#", justify="right")
        table.add_column("Policy", overflow="fold")
        for heading in ("Regret", "Reward", "Best arm %"):
            table.add_column(heading, justify="right", no_wrap=True)
        columns = [_with_margins(rows, "regret"), _with_margins(rows, "reward"), _with_margins(100 * rows, "optimal")]
        for (_, policy), rank, *cells in zip(rows.index, rows["rank"], *columns, strict=True):
            table.add_row(str(rank), Text(policy), *cells)
        yield table


def _with_margins(rows: pd.DataFrame, name: str) -> list[str]:
    """Show two digits of a typical margin, and the means to match."""
    means, margins = rows[name], rows[f"{name}_high"] - rows[name]
    scale = max(means.abs().max() / (1000 if margins.isna().all() else 1e6), margins.fillna(0).median()) or 1
    decimals = max(0, 1 - math.floor(math.log10(scale)))
    texts = [f" ± {margin:,.{decimals}f}" if margin >= 0 else "" for margin in margins]
    return [f"{mean:,.{decimals}f}{text.ljust(max(map(len, texts)))}" for mean, text in zip(means, texts, strict=True)]


def write_csv(summary: pd.DataFrame, path: Path) -> None:
    """A spreadsheet needs the byte-order mark to read UTF-8, and the apostrophe not to run a label as a formula."""
    as_text = summary.rename(
        index=lambda label: f"'{label}" if label.lstrip().startswith(("=", "+", "-", "@")) else label
    )
    with replacing(path) as draft:
        as_text.to_csv(draft, encoding="utf-8-sig")
