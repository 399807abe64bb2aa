"""Printing in which users' text is never taken for markup."""

from collections.abc import Collection, Iterable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 1000  # a pipe has no edge to fold at
    return made


def empty_table(title: str = "") -> Table:
    return Table(box=box.SIMPLE_HEAD, title=Text(title), title_justify="left", pad_edge=False, collapse_padding=True)


def text_table(texts: pd.DataFrame, words: Collection[str] = ()) -> Table:
    """Lay out cells that are text already. All but the index and the columns of `words` are figures."""
    flat, laid_out = texts.reset_index(), empty_table()
    laid_out.show_edge = False
    for place, heading in enumerate(flat):
        is_figure = place > 0 and heading not in words
        wrapped = heading.replace(" ", "\n", 1) if is_figure and len(heading) > 9 else heading
        laid_out.add_column(wrapped, justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure)
    for row in flat.to_numpy():
        laid_out.add_row(*(Text(str(cell)) for cell in row))
    return laid_out


def print_paragraphs(console: Console, paragraphs: Iterable[str]) -> None:
    console.print("\n\n".join(paragraphs), width=min(console.width, 100))
