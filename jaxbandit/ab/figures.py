"""A plan's two figures."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, PercentFormatter

from jaxbandit.ab import advice
from jaxbandit.ab.wording import percent
from jaxbandit.plot import style

if TYPE_CHECKING:
    from jaxbandit.ab.study import Study

_MARKERS = "osD^vP*X"


def traffic(study: "Study") -> Figure:
    from matplotlib import pyplot  # it is slow to import

    designs, variants = study.table.index, len(study.names)
    rows, edges = -(-len(designs) // 4), np.r_[0, study.timeline.ends] / (study.daily_visitors or 1)
    columns = max(1, min(variants, 110 // (8 + max(map(len, study.names)))))
    above = 0.35 + 0.22 * -(-variants // columns)
    height = 0.6 + 2.2 * rows + above
    # Fixed margins, since working them out would take longer than simulating.
    margins = {"left": 0.08, "right": 0.985, "bottom": 0.6 / height, "top": 1 - above / height}
    figure = pyplot.figure(figsize=(9.6, height))
    figure.subplots_adjust(**margins, wspace=0.1, hspace=0.35)
    low, high = (study.traffic_spread.loc[level] for level in study.traffic_spread.index.unique("quantile"))
    for place, design in enumerate(designs):
        ax, lines = style.axes_for(figure.add_subplot(rows, 4, place + 1), []), []
        mean, bottom, top = (
            part.loc[design].to_numpy()[[0, *range(len(edges) - 1)]] for part in (study.traffic, low, high)
        )
        for variant in range(variants):
            look = style.line_style(variant, variants)
            look["linewidth"] *= 1 + 0.8 * max(0, min(variants, 3) - 1 - variant)  # so that equal shares all show
            band: dict[str, Any] = style.band_style(look) | {"alpha": 0.13}
            ax.fill_between(edges, bottom[:, variant], top[:, variant], step="pre", **band)
            lines += ax.plot(edges, mean[:, variant], drawstyle="steps-pre", **look)
        ax.set(xlim=(0, edges[-1]), ylim=(-0.02, 1.02), yticks=[0, 0.5, 1])
        ax.set_title(design, y=1, fontsize="medium")
        ax.xaxis.set(major_locator=MaxNLocator(3, integer=True), major_formatter=EngFormatter(sep=""))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.tick_params(labelleft=place % 4 == 0, labelsize="small")
    figure.supxlabel("Days" if study.daily_visitors else "Visitors", fontsize="medium")
    figure.supylabel("Share of traffic: mean, and middle 80% of experiments", x=0.01, fontsize="medium")
    legend = figure.legend(lines, study.names, loc="upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def trade_off(study: "Study", ax: Axes | None) -> Axes:
    table = study.table
    ax, marks, names = style.axes_for(ax, []), [], []
    for row, colour, marker in zip(table.itertuples(), [*style.COLOURS, "0.5"], _MARKERS, strict=False):
        reach = {"xerr": 1.96 * row.power_sem, "yerr": 1.96 * row.conversions_lost_sem}
        ax.errorbar(row.power, row.conversions_lost, color=colour, linewidth=0.8, **reach)
        fill = "full" if row.recommended else "none"
        marks += ax.plot(row.power, row.conversions_lost, marker, color=colour, fillstyle=fill, markersize=8, mew=1.5)
        names.append(row.Index + " (recommended)" * row.recommended + " (breaks its level)" * (not row.keeps_level))
    if study.power is not None:
        ax.axvline(study.power, color="0.4", linestyle="dashed", linewidth=0.9)
        beside: dict[str, Any] = {
            "xytext": (-3, -3),
            "textcoords": "offset points",
            "ha": "right",
            "va": "top",
            "rotation": 90,
        }
        ax.annotate(
            f"{percent(study.power)} wanted",
            (study.power, 1),
            xycoords=ax.get_xaxis_transform(),
            color="0.4",
            fontsize="small",
            **beside,
        )
    style.label_axes(ax, "Power of each design's own rule", f"{advice.unit(study).capitalize()} lost", False, False)
    ax.set_xlim(max(0, min(table["power"].min(), study.power or 1) - 0.1), 1.02)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    style.add_legend(ax, marks, names, "Lower right is better. Bars: 95% intervals")
    return ax
