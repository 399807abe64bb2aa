"""What all the figures share: colours, labels, legends and axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

#: Okabe and Ito's colour-blind-safe palette, without the yellow that fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dotted", "dashdot")

FIGURE_OPTIONS: dict[str, Any] = {"figsize": (6.4, 4.2), "layout": "constrained"}
BAND_OPACITY = 0.2


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def line_style(number: int) -> dict[str, Any]:
    return {"color": colour(number), "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)], "linewidth": 1.2}


def axes_for(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # only a new figure needs it, and it is slow to import

        _, ax = pyplot.subplots(**FIGURE_OPTIONS)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="0.92", linewidth=0.6)
    return ax


def with_env(results: xr.Dataset, name: str, env: int) -> str:
    """Add the environment to a policy's name, if there is more than one."""
    return f"{name} on {results['env'].values[env]}" if results.sizes["env"] > 1 else name


def series(results: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Return the name and the results of each pair of environment and policy."""
    return [
        (with_env(results, str(results["policy"].values[policy]), env), results.isel(env=env, policy=policy))
        for env, policy in np.ndindex(results.sizes["env"], results.sizes["policy"])
    ]


def label_axes(ax: Axes, x: str, y: str, log_x: bool, log_y: bool) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if log_x:
        ax.set_xscale("log")
    if log_y:
        ax.set_yscale("log")


def add_legend(ax: Axes, handles: Sequence[Artist | Any], names: Sequence[str], note: str = "") -> None:
    """Put a short legend above the axes, and a long one beside them. Names stay text, whatever they hold."""
    if len(names) <= len(COLOURS):
        columns = max(1, 84 // (max(map(len, names)) + 8))
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns, "fontsize": "small"}
    else:
        size = "xx-small" if len(names) > 16 else "x-small"
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "ncols": -(-len(names) // 28), "fontsize": size}
    legend = ax.legend(
        handles, names, title=note, title_fontsize="x-small", alignment="left", frameon=False, borderaxespad=0, **place
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    legend.set_in_layout(len(names) <= 28)  # a wider one would squeeze the axes to nothing
