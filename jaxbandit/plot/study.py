"""A whole run's result against a policy's setting."""

import collections
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from jaxbandit.core.checks import one_of
from jaxbandit.plot import style
from jaxbandit.results.schema import restored
from jaxbandit.results.summary import summary

Metric = Literal["reward", "regret", "optimal"]
_TITLES = {"reward": "Mean reward", "regret": "Regret", "optimal": "Best arm chosen"}


class _Line(NamedTuple):
    name: str
    policies: list[int]
    setting: str | None  # None for a policy that is not part of a sweep
    values: np.ndarray


def parameter_study(
    results: xr.Dataset,
    ax: Axes | None = None,
    *,
    metric: Metric = "reward",
    setting: str | None = None,
    log_x: bool = True,
    log_y: bool = False,
) -> Axes:
    """Draw each policy class's result against its swept setting, with 95% intervals, as in Sutton and Barto's
    Figure 2.6. Other settings that vary get a line each, and a policy that is not swept is a level line.

    Args:
        metric: A column of `summary`.
        setting: The one to put on the x axis. By default, the one with the most values in each class.
        log_x: Ignored if a value is 0 or less.
    """
    one_of("metric", metric, _TITLES)
    results = restored(results)
    lines, table = _lines(results, setting), summary(results)
    ax, names = style.axes_for(ax), []
    handles: list[Artist] = []
    for env, env_label in enumerate(results["env"].values):
        rows = table.loc[env_label].loc[results["policy"].values]
        for line in lines:
            mean, low, high = (rows[f"{metric}{end}"].to_numpy()[line.policies] for end in ("", "_low", "_high"))
            look = style.line_style(len(handles))
            shade: dict[str, Any] = {"color": look["color"], "alpha": style.BAND_OPACITY, "linewidth": 0}
            if line.setting:
                handles += ax.plot(line.values, mean, marker="o", markersize=3.5, **look)
                ax.fill_between(line.values, low, high, **shade)
            else:
                handles.append(ax.axhline(mean[0], **look))
                ax.axhspan(*np.nan_to_num([low[0], high[0]], nan=mean[0]), **shade)
            names.append(style.with_env(results, line.name, env))

    swept = dict.fromkeys(line.setting for line in lines if line.setting)
    title = f"{_TITLES[metric]} over {results.attrs['steps']:,} steps"
    style.label_axes(ax, ", ".join(swept) or "No setting is swept", title, False, log_y)
    values = np.concatenate([line.values for line in lines])
    if log_x and values.size and values.min() > 0:
        _use_log_axis(ax, values)
    if metric == "optimal" and not log_y:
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


def _lines(results: xr.Dataset, chosen: str | None) -> list[_Line]:
    settings = {
        coordinate.attrs["setting"]: coordinate.values
        for coordinate in results.coords.values()
        if "setting" in coordinate.attrs and coordinate.dims == ("policy",)
    }
    numeric = [name for name, values in settings.items() if values.dtype.kind in "fiu"]
    if chosen is not None:
        one_of("setting", chosen, numeric)
    classes, lines = np.broadcast_to(results["policy_class"].values, results.sizes["policy"]), []
    for kind in dict.fromkeys(classes):
        members = np.flatnonzero(classes == kind).tolist()
        distinct = {name: np.unique(values[members]) for name, values in settings.items()}
        counts = {name: np.isfinite(distinct[name]).sum() for name in numeric if chosen in (None, name)}
        across = max((name for name in counts if counts[name] > 1), key=counts.__getitem__, default=None)
        others = [name for name in settings if name != across and distinct[name].size > 1]
        groups = collections.defaultdict(list)
        for policy in members:
            if across and np.isfinite(settings[across][policy]):
                groups["".join(f", {name}={_text(settings[name][policy])}" for name in others)].append(policy)
            else:
                lines.append(_Line(str(results["policy"].values[policy]), [policy], None, np.empty(0)))
        for rest, policies in groups.items():
            values = settings[across][policies]
            ordered = [policies[n] for n in values.argsort()]
            lines.append(_Line(f"{kind}({across}{rest})", ordered, across, np.sort(values)))
    return lines


def _text(value: Any) -> str:
    return str(value) if not isinstance(value, np.floating) else "None" if np.isnan(value) else f"{value:.7g}"
