"""Means over runs, against time."""

from typing import Literal

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError
from jaxbandit.plot import style
from jaxbandit.results.schema import restored
from jaxbandit.results.summary import margin

Band = Literal["auto", "interval", "quantiles", "none"]


def regret(
    results: xr.Dataset, ax: Axes | None = None, *, band: Band = "auto", log_x: bool = False, log_y: bool = False
) -> Axes:
    """Draw mean cumulative regret.

    Args:
        band: ``"interval"`` is the 95% interval of the mean. ``"quantiles"`` spans the outermost quantiles that
            `simulate` was asked to record. ``"auto"`` takes those if there are two or more.
    """
    one_of("band", band, Band.__args__)  # type: ignore[attr-defined]
    results = restored(results)
    has_quantiles = results.sizes.get("quantile", 0) > 1
    if band == "quantiles" and not has_quantiles:
        raise InputError("band='quantiles' needs results simulated with two quantiles or more, such as (0.1, 0.9)")
    band = band if band != "auto" else "quantiles" if has_quantiles else "interval"
    return _curves(results, ax, "regret", "Cumulative regret", band, log_x, log_y)


def reward(results: xr.Dataset, ax: Axes | None = None, *, log_x: bool = False, log_y: bool = False) -> Axes:
    """Draw mean reward per step, with its 95% interval."""
    return _curves(restored(results), ax, "reward", "Mean reward", "interval", log_x, log_y)


def optimal(results: xr.Dataset, ax: Axes | None = None, *, log_x: bool = False, log_y: bool = False) -> Axes:
    """Draw the share of pulls that take a best arm, with its 95% interval."""
    ax = _curves(restored(results), ax, "optimal", "Best arm chosen", "interval", log_x, log_y)
    if not log_y:
        ax.set_ylim(0, 1.01)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _curves(results: xr.Dataset, ax: Axes | None, name: str, title: str, band: Band, log_x: bool, log_y: bool) -> Axes:
    note, (names, parts) = "", zip(*style.series(results), strict=True)
    ax, runs, steps = style.axes_for(ax, names), results.attrs["runs"], results["step"].values
    lines = []
    for number, part in enumerate(parts):
        mean, look = part[name].values, style.line_style(number, len(names))
        lines += ax.plot(steps, mean, marker="o" if steps.size == 1 else "", **look)
        if band == "quantiles":
            shares = [results["quantile"].values.min(), results["quantile"].values.max()]
            low, high = part["regret_quantiles"].sel(quantile=shares).values
            note = f"Bands: {100 * shares[0]:g}% to {100 * shares[1]:g}% of {runs:,} runs"
        elif band == "interval" and runs > 1:
            low, high = (mean + side * margin(runs) * part[f"{name}_sem"].values for side in (-1, 1))
            note = f"Bands: 95% intervals, {runs:,} runs"
        else:
            continue
        ax.fill_between(steps, low, high, **style.band_style(look))
    style.label_axes(ax, "Step", title, log_x, log_y)
    ax.margins(x=0.015)
    style.add_legend(ax, lines, names, note)
    return ax
