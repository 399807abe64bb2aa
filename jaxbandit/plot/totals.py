"""How the runs ended."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxbandit.plot import naming, style
from jaxbandit.results.checking import restored
from jaxbandit.results.schema import span
from jaxbandit.results.summary import margin

_MOST_BARS = 120


def final_regret(results: xr.Dataset, ax: Axes | None = None, *, log_x: bool = False) -> Axes:
    """Draw the distribution of final regret over runs.

    The box spans the quartiles and the whiskers 5% to 95%. Runs beyond those are dots, and the mean is a diamond.
    """
    results = restored(results)
    names, parts = zip(*naming.series(results), strict=True)
    wrapped = [textwrap.fill(name, 44) for name in names]
    ax = style.axes_for(ax, [""], height=min(60, 1 + 0.14 * len(names) * max(2 + name.count("\n") for name in wrapped)))
    drawn = ax.boxplot(
        [part["final_regret"].values for part in parts],
        orientation="horizontal",
        whis=(5, 95),
        widths=0.55,
        patch_artist=True,
        showmeans=True,
        medianprops={"color": "black"},
        meanprops={"marker": "D", "markersize": 4, "markerfacecolor": "white", "markeredgecolor": "black"},
        flierprops={"marker": ".", "markersize": 3, "markeredgewidth": 0, "markerfacecolor": "0.3", "rasterized": True},
    )
    for number, box in enumerate(drawn["boxes"]):
        box.set_facecolor((style.line_style(number, len(names))["color"], 0.6))
    ax.set_yticks(range(1, len(names) + 1), wrapped, parse_math=False, fontsize="x-small")
    ax.yaxis.set_inverted(True)
    ax.grid(False, axis="y")
    ax.set_title("Box: quartiles. Whiskers: 5% to 95%. ◇: mean", fontsize="x-small", loc="right")
    title = naming.regret_title(results, f"Regret over {span(results)}, in {results.sizes['run']:,} runs")
    style.label_axes(ax, title, "Policy", log_x, False)
    return ax


def tail(results: xr.Dataset, ax: Axes | None = None, *, log_x: bool = False) -> Axes:
    """Draw the share of runs whose final regret is at least each value, on a log scale that shows the rare bad ones.

    A diamond marks the mean.
    """
    results = restored(results)
    names, parts = zip(*naming.series(results), strict=True)
    ax, runs, lines = style.axes_for(ax, names), results.sizes["run"], []
    ranks = np.unique(np.r_[np.geomspace(1, runs, 1000), np.linspace(1, runs, 500)].round().astype(int))
    for number, part in enumerate(parts):
        regrets, look = np.sort(part["final_regret"].values)[::-1], style.line_style(number, len(names))
        lines += ax.step(regrets[ranks - 1], ranks / runs, where="post", marker="o" if runs == 1 else "", **look)
        above = max(np.mean(regrets >= regrets.mean()), 1 / runs)
        ax.plot(regrets.mean(), above, marker="D", markersize=4, color=look["color"], markerfacecolor="white")
    style.label_axes(ax, naming.metric_title(results, "regret"), "Share of runs with at least this regret", log_x, True)
    style.add_legend(ax, lines, names, f"◇: mean of {runs:,} runs")
    return ax


def pulls(results: xr.Dataset, ax: Axes | None = None, *, log_y: bool = False) -> Axes:
    """Draw each arm's mean number of pulls, with its 95% interval: as bars, or as lines if bars would be too thin."""
    results = restored(results)
    names, parts = zip(*naming.series(results), strict=True)
    ax = style.axes_for(ax, names)
    arms, runs, width = results["arm"].values, results.attrs["runs"], 0.8 / len(names)
    handles: list[Artist] = []
    for number, part in enumerate(parts):
        mean, reach = part["pulls"].values, margin(runs) * part["pulls_sem"].values
        look = style.line_style(number, len(names))
        if len(names) * arms.size > _MOST_BARS or len(names) > len(style.COLOURS):
            handles += ax.plot(arms, mean, **look)
            ax.fill_between(arms, mean - reach, mean + reach, **style.band_style(look))
        else:
            places = arms - 0.4 + (number + 0.5) * width
            bars = ax.bar(
                places, mean, width, yerr=np.nan_to_num(reach), color=look["color"], error_kw={"linewidth": 0.8}
            )
            handles += bars.patches[:1]
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.grid(False, axis="x")
    style.label_axes(ax, "Arm", f"Mean pulls in {results.attrs['steps']:,} steps", False, log_y)
    style.add_legend(ax, handles, names, f"With 95% intervals, {runs:,} runs" if runs > 1 else "")
    return ax
