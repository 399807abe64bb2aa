"""What the gradient check found, as a table and as a figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandit.plot import style


class Row(NamedTuple):
    check: str
    error: float
    limit: float


@dataclass
class Findings:
    """For one policy."""

    policy: str
    rows: list[Row] = field(default_factory=list)
    #: By check and precision, the error in each random problem.
    errors: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    #: Sample sizes, the error of their means, and what it should be.
    convergence: tuple[np.ndarray, ...] = ()
    #: By baseline, the variance that was sampled and the exact one.
    variances: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: Steps, and the share of the gradient that the inclusive baseline leaves at each.
    shrinkage: tuple[np.ndarray, ...] = ()


@dataclass
class GradientReport:
    findings: Sequence[Findings]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each (policy, check), with its `error`, its `limit` and whether it `passed`."""
        rows = [(found.policy, *row, row.error <= row.limit) for found in self.findings for row in found.rows]
        return pd.DataFrame(rows, columns=["policy", *Row._fields, "passed"]).set_index(["policy", "check"])

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    def __repr__(self) -> str:
        lines = []
        for policy, rows in self.table.groupby(level="policy", sort=False):
            lines += ["", f"{policy:<68}{'error':>9}{'limit':>8}"]
            for (_, check), error, limit, passed in rows.itertuples():
                lines.append(f"  {'ok' if passed else 'FAILED':<7}{check:<59}{error:>9.2g}{limit:>8g}")
        return "\n".join(lines[1:])

    def figure(self) -> Figure:
        from matplotlib import pyplot  # it is slow to import

        figure, grid = pyplot.subplots(2, 2, figsize=(8.5, 6.4), layout="constrained")
        for draw, ax in zip((_errors, _convergence, _variances, _shrinkage), grid.flat, strict=True):
            draw(style.axes_for(ax, []), self.findings)
        names = [found.policy for found in self.findings]
        legend = figure.legend(
            grid[0, 1].lines[: len(names)], names, loc="outside upper center", ncols=2, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        return figure


_THEORY: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": "dashed"}


def _dots(number: int, size: float = 5) -> dict[str, Any]:
    return {"color": style.COLOURS[number], "marker": "os"[number], "markersize": size, "linestyle": "", "alpha": 0.8}


def _finish(ax: Axes, title: str, x: str, y: str, log_x: bool, log_y: bool) -> None:
    ax.set_title(title, loc="left", fontsize="medium")
    style.label_axes(ax, x, y, log_x, log_y)


def _errors(ax: Axes, findings: Sequence[Findings]) -> None:
    for number, found in enumerate(findings):
        for place, (errors, row) in enumerate(zip(found.errors.values(), found.rows, strict=False)):
            across = place + 0.7 * ((number + np.linspace(0.1, 0.9, errors.size)) / len(findings) - 0.5)
            ax.plot(across, np.maximum(errors, 1e-20), **_dots(number, 1.5))
            ax.plot([place - 0.45, place + 0.45], [row.limit] * 2, **_THEORY)
    ax.set_xticks(range(4), ["\n".join(names) for names in findings[0].errors], fontsize="small")
    _finish(ax, "The update against jax.grad (dashed: limit)", "", "Error in each random problem", False, True)


def _convergence(ax: Axes, findings: Sequence[Findings]) -> None:
    for number, found in enumerate(findings):
        ax.plot(*found.convergence[:2], **_dots(number))
    for found in findings:
        ax.plot(*found.convergence[::2], **_THEORY)
    _finish(ax, "The mean update closes in (dashed: σ/√n)", "Samples, n", "Distance from the gradient", True, True)


def _variances(ax: Axes, findings: Sequence[Findings]) -> None:
    width = 0.8 / len(findings)
    for number, found in enumerate(findings):
        (sampled, exact), lefts = np.transpose(list(found.variances.values())), np.arange(3) - 0.4 + number * width
        bars = ax.bar(lefts, sampled, width, align="edge", color=style.COLOURS[number], alpha=0.8)
        ax.bar_label(bars, fmt="%.3g", fontsize="small", padding=2)
        ax.hlines(exact, lefts, lefts + width, **_THEORY)
    ax.margins(y=0.1)
    ax.set_xticks(range(3), ["None", "Average reward", "Best"])
    _finish(ax, "A baseline cuts the variance (dashed: exact)", "Baseline", "Variance of one sample", False, False)


def _shrinkage(ax: Axes, findings: Sequence[Findings]) -> None:
    steps = np.geomspace(1, 32, 100)
    ax.plot(steps, 1 - 1 / steps, **_THEORY)
    for number, found in enumerate(findings):
        ax.plot(*found.shrinkage, **_dots(number, 7 - 3 * number))
    _finish(
        ax, "The inclusive baseline shrinks it (dashed: 1 − 1/t)", "Step, t", "Expected update / gradient", True, False
    )
