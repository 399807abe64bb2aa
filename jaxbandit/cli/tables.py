"""Tables for the terminal."""

from collections.abc import Iterator, Mapping

import pandas as pd
import xarray as xr
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxbandit.cli.terminal import empty_table
from jaxbandit.results.comparison import compare
from jaxbandit.results.schema import span
from jaxbandit.results.summary import summary
from jaxbandit.results.tables import readable

_MOST_ROWS = 100


def shown(table: pd.DataFrame, headings: Mapping[str, str], title: str = "", percent: tuple[str, ...] = ()) -> Table:
    """Lay out the columns and index levels named in `headings`. Those in `percent` are multiplied by 100."""
    scaled = [name for name in table if name.removesuffix("_low").removesuffix("_high").removesuffix("_sem") in percent]
    texts = readable(table.assign(**{name: 100 * table[name] for name in scaled})).reset_index()
    laid_out = empty_table(title)
    columns = []
    for name, heading in headings.items():
        cells = texts[name].astype(str).tolist()
        if name in table and pd.api.types.is_numeric_dtype(table[name]):
            laid_out.add_column(heading, justify="right", no_wrap=True)
            parts = [cell.partition(" ") for cell in cells]  # line up the figures, whatever follows them
            width = max(len(space + rest) for _, space, rest in parts)
            cells = [figure + (space + rest).ljust(width, "\N{NO-BREAK SPACE}") for figure, space, rest in parts]
        else:
            laid_out.add_column(heading, overflow="fold")
        columns.append(cells)
    for row in zip(*columns, strict=True):
        laid_out.add_row(*map(Text, row))
    return laid_out


def print_results(console: Console, results: xr.Dataset, baseline: str | None) -> None:
    compared = None if baseline is None else compare(results, baseline)
    console.print(*_rankings(summary(results)))
    console.print(f"Means over runs of {span(results)}, ± their 95% intervals. Reward is per step.")
    if compared is not None:
        console.print("", *_comparisons(compared))
        console.print("Paired differences, with intervals that hold all together at 95%.")


def size_of(results: xr.Dataset) -> str:
    sizes = results.sizes
    counts = {"setting": sizes["env"] * sizes["policy"], "run": sizes["run"], "step": int(results.attrs["steps"])}
    return " × ".join(f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items())


def _rankings(table: pd.DataFrame) -> Iterator[Table]:
    """Yield a table for each environment."""
    headings = {"rank": "#", "policy": "Policy", "regret": "Regret", "reward": "Reward", "optimal": "Best arm %"}
    for env, rows in table.groupby(level="env", sort=False):
        if len(rows) > _MOST_ROWS:
            env, rows = f"{env}: the best {_MOST_ROWS} of {len(rows):,}", rows.iloc[:_MOST_ROWS]
        against = f": regret against {rows['regret_against'].iloc[0]}" if "regret_against" in rows else ""
        yield shown(rows, headings, f"{env}{against}", percent=("optimal",))


def _comparisons(comparison: pd.DataFrame) -> Iterator[Table]:
    headings = {"policy": "Policy", "difference": "Extra regret", "wins": "Wins %", "verdict": "Verdict"}
    for env, rows in comparison.groupby(level="env", sort=False):
        yield shown(rows, headings, f"Against {rows['baseline'].iloc[0]} on {env}", percent=("wins",))
