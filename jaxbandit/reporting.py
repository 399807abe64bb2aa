"""A study's tables and figures, from one call."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib import pyplot

from jaxbandit import plot
from jaxbandit.core.base import Policy
from jaxbandit.core.errors import InputError
from jaxbandit.results.checking import restored
from jaxbandit.results.comparison import compare
from jaxbandit.results.files import save
from jaxbandit.results.summary import summary, tails
from jaxbandit.results.tables import FORMATS, export
from jaxbandit.results.writing import replacing


def tables(results: xr.Dataset, baseline: str | int | Policy | None) -> dict[str, Callable[[], pd.DataFrame]]:
    return {
        "summary": partial(summary, results),
        "comparison": partial(compare, results, baseline),
        "tails": partial(tails, results),
    }


def write_figure(draw: Callable[[], Any], path: Path) -> None:
    """`draw` returns a matplotlib Figure, or Axes in one."""
    canvas = draw().figure
    try:
        with replacing(path) as draft:
            canvas.savefig(draft, dpi=200)
    finally:
        pyplot.close(canvas)


def report(
    results: xr.Dataset,
    folder: str | os.PathLike[str],
    *,
    baseline: str | int | Policy | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write what a paper needs into `folder`, and return the paths.

    That is `summary`, `compare` and `tails` as CSV, Markdown and LaTeX; `plot.regret`, `plot.final_regret` and
    `plot.tail` as PDF; and the results themselves. A file in the way is an error, unless `overwrite` is set.
    """
    whole, folder = restored(results), Path(os.path.expanduser(folder))
    makers = tables(whole, baseline)
    if baseline is None and min(whole.sizes["policy"], whole.sizes["run"]) < 2:
        del makers["comparison"]
    writers: dict[str, Callable[[Path], None]] = {"results.nc": partial(save, results, overwrite=True)}
    for name, make in makers.items():
        writers |= dict.fromkeys((name + ending for ending in FORMATS), partial(export, make(), overwrite=True))
    for draw in plot.regret, plot.final_regret, plot.tail:
        writers[f"{draw.__name__.replace('_', '-')}.pdf"] = partial(write_figure, partial(draw, whole))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not overwrite and (taken := [name for name in writers if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} already exists; choose another folder, or pass overwrite=True")
    for name, write in writers.items():
        write(folder / name)
    return [folder / name for name in writers]
