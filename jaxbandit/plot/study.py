"""A whole run's result against a policy's setting."""

import collections
import itertools
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from jaxbandit.core.checks import one_of
from jaxbandit.plot import naming, style
from jaxbandit.results.checking import restored
from jaxbandit.results.summary import by_run, summary


class _Line(NamedTuple):
    name: str
    members: list[int]
    setting: str | None  # None for one that is not part of a sweep
    values: np.ndarray


def parameter_study(
    results: xr.Dataset,
    ax: Axes | None = None,
    *,
    metric: naming.Metric = "reward",
    setting: str | None = None,
    log_x: bool = True,
    log_y: bool = False,
) -> Axes:
    """Draw each policy class's result against its swept setting, with 95% intervals, as in Sutton and Barto's
    Figure 2.6. Other settings that vary get a line each, and a policy that is not swept is a level line.
    If only the environment is swept, its setting goes on the x axis, with a line for each policy.

    Args:
        metric: A column of `summary`.
        setting: The one to put on the x axis. By default, the one with the most values in each class.
        log_x: Ignored if a value is 0 or less.
    """
    results = restored(results)
    by_run(results.isel(run=[0]), metric)  # to check that it is there
    along, lines = _swept_dimension(results, setting)
    other, table = "env" if along == "policy" else "policy", summary(results)
    drawn = list(itertools.product(results[other].values, lines))
    if along == "policy":
        names = [f"{line.name} on {env}" if results.sizes["env"] > 1 else line.name for env, line in drawn]
    else:
        names = [f"{policy} on {line.name}" if len(lines) > 1 else str(policy) for policy, line in drawn]
    ax = style.axes_for(ax, names)
    handles: list[Artist] = []
    for number, (label, line) in enumerate(drawn):
        rows, look = (
            table.xs(label, level=other).loc[results[along].values[line.members]],
            style.line_style(number, len(names)),
        )
        mean, low, high = (rows[f"{metric}{end}"].to_numpy() for end in ("", "_low", "_high"))
        if line.setting:
            handles += ax.plot(line.values, mean, marker="o", markersize=3.5, **look)
            ax.fill_between(line.values, low, high, **style.band_style(look))
        else:
            handles.append(ax.axhline(mean[0], **look))
            ax.axhspan(*np.nan_to_num([low[0], high[0]], nan=mean[0]), **style.band_style(look))

    swept = dict.fromkeys(line.setting for line in lines if line.setting)
    title = naming.metric_title(results, metric)
    style.label_axes(ax, ", ".join(swept) or "No setting is swept", title, False, log_y)
    values = np.concatenate([line.values for line in lines])
    if log_x and values.size and values.min() > 0:
        _use_log_axis(ax, values)
    if metric in ("optimal", "recommends_best") and not log_y:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    runs = results.sizes["run"]
    style.add_legend(ax, handles, names, f"Bands: 95% intervals, {runs:,} runs" if runs > 1 else "")
    return ax


def _use_log_axis(ax: Axes, values: np.ndarray) -> None:
    doubles = bool(np.all(np.log2(values) % 1 == 0))
    ax.set_xscale("log", base=2 if doubles else 10)
    if doubles and np.unique(values).size <= 12:
        ax.set_xticks(np.unique(values))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"1/{1 / x:g}" if x < 1 else f"{x:g}"))


def _swept_dimension(results: xr.Dataset, chosen: str | None) -> tuple[str, list[_Line]]:
    found = {dim: naming.settings_along(results, dim) for dim in ("policy", "env")}
    if chosen is not None:
        one_of("setting", chosen, [name for each in found.values() for name in each if each[name].dtype.kind in "fiu"])
    lines = {dim: _lines(results, dim, settings, chosen) for dim, settings in found.items()}
    along = next((dim for dim in lines if any(line.setting for line in lines[dim])), "policy")
    return along, lines[along]


def _lines(results: xr.Dataset, dim: str, settings: dict[str, np.ndarray], chosen: str | None) -> list[_Line]:
    numeric = [name for name, values in settings.items() if values.dtype.kind in "fiu" and chosen in (None, name)]
    classes, lines = np.broadcast_to(results[f"{dim}_class"].values, results.sizes[dim]), []
    for kind in dict.fromkeys(classes):
        members = np.flatnonzero(classes == kind).tolist()
        distinct = {name: np.unique(values[members]) for name, values in settings.items()}
        counts = {name: np.isfinite(distinct[name]).sum() for name in numeric}
        across = max((name for name in counts if counts[name] > 1), key=counts.__getitem__, default=None)
        others = [name for name in settings if name != across and distinct[name].size > 1]
        groups, seen = collections.defaultdict(list), collections.Counter[tuple[str, float]]()
        for member in members:
            if across and np.isfinite(settings[across][member]):
                rest = "".join(f", {name}={naming.setting_text(settings[name][member])}" for name in others)
                seen[rest, settings[across][member]] += 1  # a repeat differs in a setting that is a list, such as means
                groups[rest, seen[rest, settings[across][member]]].append(member)
            else:
                lines.append(_Line(str(results[dim].values[member]), [member], None, np.empty(0)))
        for (rest, repeat), grouped in groups.items():
            values, name = settings[str(across)][grouped], f"{kind}({across}{rest})" + f" #{repeat}" * (repeat > 1)
            lines.append(_Line(name, [grouped[n] for n in values.argsort()], across, np.sort(values)))
    return lines
