"""Means over runs, against time."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError
from jaxbandit.plot import naming, style
from jaxbandit.plot.bounds import bound_lines
from jaxbandit.results.checking import restored
from jaxbandit.results.summary import margin

Band = Literal["auto", "interval", "quantiles", "none"]


def regret(
    results: xr.Dataset,
    ax: Axes | None = None,
    *,
    band: Band = "auto",
    bounds: str | Sequence[str] = (),
    log_x: bool = False,
    log_y: bool = False,
) -> Axes:
    """Draw mean cumulative regret.

    Args:
        band: ``"interval"`` is the 95% interval of the mean. ``"quantiles"`` shades between the quantiles that
            `simulate` was asked to record, in nested pairs. ``"auto"`` takes those if there are two or more.
        bounds: Any of ``"lai-robbins"``, ``"ucb1"`` and ``"epsilon"``, for environments with fixed means; see `theory`.
    """
    one_of("band", band, Band.__args__)  # type: ignore[attr-defined]
    results = restored(results)
    has_quantiles = results.sizes.get("quantile", 0) > 1
    if band == "quantiles" and not has_quantiles:
        raise InputError("band='quantiles' needs results simulated with two or more, such as quantiles = [0.1, 0.9]")
    band = band if band != "auto" else "quantiles" if has_quantiles else "interval"
    title = naming.regret_title(results, "Cumulative regret")
    return _curves(results, ax, "regret", title, band, log_x, log_y, list(bound_lines(results, bounds)))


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


def _curves(
    results: xr.Dataset,
    ax: Axes | None,
    name: str,
    title: str,
    band: Band,
    log_x: bool,
    log_y: bool,
    extras: Sequence[tuple[str, np.ndarray, Mapping[str, Any]]] = (),
) -> Axes:
    note, (names, parts) = "", zip(*naming.series(results), strict=True)
    all_names = [*names, *(extra[0] for extra in extras)]
    ax, runs, steps = style.axes_for(ax, all_names), results.attrs["runs"], results["step"].values
    lines = []
    for number, part in enumerate(parts):
        mean, look, edges = part[name].values, style.line_style(number, len(names)), []
        lines += ax.plot(steps, mean, marker="o" if steps.size == 1 else "", **look)
        if band == "quantiles":
            shares = np.sort(results["quantile"].values)
            pairs = [shares[[n, -1 - n]] for n in range(shares.size // 2)]
            edges = [part["regret_quantiles"].sel(quantile=pair).values for pair in pairs]
            note = (
                f"Bands: {' and '.join(f'{100 * low:g}% to {100 * high:g}%' for low, high in pairs)} of {runs:,} runs"
            )
        elif band == "interval" and runs > 1:
            edges = [mean + np.outer([-1, 1], margin(runs) * part[f"{name}_sem"].values)]
            note = f"Bands: 95% intervals, {runs:,} runs"
        for low, high in edges:
            ax.fill_between(steps, low, high, **style.band_style(look) | {"alpha": 0.2 / len(edges) ** 0.5})
    for _, values, extra_look in extras:
        lines += ax.plot(steps, np.where(values > 0, values, np.nan) if log_y else values, **extra_look)
    style.label_axes(ax, "Step", title, log_x, log_y)
    ax.margins(x=0.015)
    style.add_legend(ax, lines, all_names, note)
    return ax
