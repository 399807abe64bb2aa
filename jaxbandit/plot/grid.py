"""A whole run's result against two settings."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError
from jaxbandit.plot import naming, style
from jaxbandit.results.checking import restored
from jaxbandit.results.summary import by_run

_MOST_TICKS, _MOST_NUMBERS = 14, 12


def heat_map(
    results: xr.Dataset,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    metric: naming.Metric = "regret",
    log_colour: bool = False,
) -> Axes:
    """Draw a result against two settings, each of the policies or of the environments.

    Args:
        x, y: Coordinates of the results: settings, or ``"policy"`` or ``"env"`` for their labels. By default, the two
            settings that vary, or else the environments and the policies.
        metric: A column of `summary`.
        log_colour: Ignored if a result is 0 or less.
    """
    results = restored(results)
    cells = _coordinates(results)
    x, y = _axes(cells, x, y)
    cells = cells[[x, y]].assign(**{"": by_run(results, metric).mean(axis=-1).ravel()}).dropna()
    if cells.empty:
        raise InputError(f"heat_map: nothing in these results has both {x} and {y}")
    if cells.duplicated([x, y]).any():
        raise InputError(f"heat_map: several results have the same {x} and {y}; select one of each, or name other axes")
    columns, rows = (
        np.sort(cells[name].unique()) if cells[name].dtype.kind in "fiu" else cells[name].unique() for name in (x, y)
    )
    grid = cells.pivot(index=y, columns=x, values="").reindex(index=rows, columns=columns).to_numpy()

    ax = style.axes_for(ax, [""])
    ax.grid(False)
    norm = LogNorm() if log_colour and np.nanmin(grid) > 0 else None
    image = ax.imshow(
        grid, origin="lower", aspect="auto", cmap="viridis_r" if metric == "regret" else "viridis", norm=norm
    )
    ax.figure.colorbar(image, ax=ax).set_label(naming.metric_title(results, metric))
    for axis, values in (ax.xaxis, columns), (ax.yaxis, rows):
        places = range(0, len(values), -(-len(values) // _MOST_TICKS))
        texts = [textwrap.fill(naming.setting_text(values[place]), 24) for place in places]
        turned: Any = {"rotation": 40, "ha": "right"} if axis is ax.xaxis and len("".join(texts)) > 55 else {}
        axis.set_ticks(places, texts, parse_math=False, fontsize="small", **turned)
    if max(grid.shape) <= _MOST_NUMBERS:
        for row, column in np.argwhere(np.isfinite(grid)):
            value = grid[row, column]
            ink = "black" if image.to_rgba(value)[1] > 0.6 else "white"
            text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
            ax.text(column, row, text, ha="center", va="center", fontsize="x-small", color=ink)
    style.label_axes(ax, x, y, False, False)
    return ax


def _coordinates(results: xr.Dataset) -> pd.DataFrame:
    """Return the labels and settings of each pair of environment and policy."""
    places = dict(zip(("env", "policy"), np.indices((results.sizes["env"], results.sizes["policy"])), strict=True))
    return pd.DataFrame(
        {
            name: coordinate.values[places[str(coordinate.dims[0])].ravel()]
            for name, coordinate in results.coords.items()
            if coordinate.ndim == 1 and (name in places or "setting" in coordinate.attrs)
        }
    )


def _axes(cells: pd.DataFrame, x: str | None, y: str | None) -> tuple[str, str]:
    given = [name for name in (x, y) if name is not None]
    for name in given:
        one_of("setting", name, list(cells.columns))
    if x == y and given:
        raise InputError(f"heat_map: x and y are both {x!r}")
    varied = [name for name in cells.columns.drop(["env", "policy"]) if cells[name].nunique() > 1]
    varied = sorted(varied, key=lambda name: cells[name].groupby(cells["env"]).nunique().max())  # the problem's first
    for candidates in varied, [*varied[:1], "policy"], ["env", *varied[-1:]], ["env", "policy"]:
        others = [name for name in candidates if name not in given]
        chosen = [name if name is not None else others.pop(0) if others else None for name in (x, y)]
        if None not in chosen and not cells.duplicated(chosen).any() and not cells[chosen].isna().any(axis=None):
            break
    return str(chosen[0]), str(chosen[1])
