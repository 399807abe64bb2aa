"""What all the figures share: colours, legends and axes."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

#: Okabe and Ito's colour-blind-safe palette, without the yellow that fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dotted", "dashdot")

_WIDTH, _HEIGHT = 6.4, 4.2  # inches, before room is made for many names
_MOST_NAMES = len(COLOURS) * len(_DASHES)


def band_style(look: Mapping[str, Any]) -> dict[str, Any]:
    return {"color": look["color"], "alpha": 0.2, "linewidth": 0}


def line_style(number: int, count: int) -> dict[str, Any]:
    """Return the look of one of `count` lines. When colours and dashes run out, shades of viridis take over."""
    if count > _MOST_NAMES:
        return {"color": colormaps["viridis"](0.9 * number / (count - 1)), "linewidth": 1}
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number // len(COLOURS)], "linewidth": 1.2}


def axes_for(ax: Axes | None, names: Sequence[str], height: float = 0) -> Axes:
    """Style `ax`, or else new Axes with room for `names` beside them."""
    if ax is None:
        from matplotlib import pyplot  # only a new figure needs it, and it is slow to import

        beside = 0.055 * max(map(len, names)) if len(names) > len(COLOURS) else 0
        _, ax = pyplot.subplots(figsize=(_WIDTH + min(beside, 8), max(_HEIGHT, height)), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="0.92", linewidth=0.6)
    return ax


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
        longest = max(map(len, names))
        columns, size = max(1, 84 // (longest + 8)), "small" if longest < 60 else "xx-small"
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns, "fontsize": size}
        names = [textwrap.fill(name, 115) for name in names]
    else:
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "fontsize": "xx-small", "labelspacing": 0.35}
        if (every := -(-len(names) // _MOST_NAMES)) > 1:
            handles, names, note = handles[::every], names[::every], f"{note}\nOne line in {every} is named".strip()
    legend = ax.legend(
        handles, names, title=note, title_fontsize="x-small", alignment="left", frameon=False, borderaxespad=0, **place
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
