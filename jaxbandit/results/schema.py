"""The layout of the Dataset that `simulate` returns."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxbandit.core.errors import InputError

#: Raised whenever a saved file's layout changes. `load` must go on opening every earlier one.
FORMAT_VERSION = 1

#: Each variable's dimensions after (env, policy), and its meaning.
VARIABLES = {
    "regret": (("step",), "mean cumulative pseudo-regret"),
    "regret_sem": (("step",), "standard error of regret"),
    "reward": (("step",), "mean reward per step since the previous recorded step"),
    "reward_sem": (("step",), "standard error of reward"),
    "optimal": (("step",), "share of best-arm choices since the previous recorded step"),
    "optimal_sem": (("step",), "standard error of optimal"),
    "regret_quantiles": (("quantile", "step"), "quantiles of cumulative pseudo-regret over runs"),
    "final_regret": (("run",), "each run's pseudo-regret"),
    "total_reward": (("run",), "each run's reward"),
    "optimal_pulls": (("run",), "each run's number of best-arm choices"),
    "pulls": (("arm",), "mean pulls of each arm"),
    "pulls_sem": (("arm",), "standard error of pulls"),
}
_DIMENSIONS = ("env", "policy", "quantile", "step", "run", "arm")
_RESERVED = {*VARIABLES, *_DIMENSIONS, "env_class", "policy_class"}


class Entry(NamedTuple):
    """A policy or environment, as results describe it."""

    label: str
    kind: str
    settings: Mapping[str, Any]


class Table:
    """Results being filled in, one pair of environment and policy at a time."""

    def __init__(self, envs: Sequence[Entry], policies: Sequence[Entry], axes: Mapping[str, np.ndarray]) -> None:
        self.entries, self.axes = {"env": envs, "policy": policies}, axes
        self.arrays = {
            name: np.empty((len(envs), len(policies), *(len(axes[dim]) for dim in dims)))
            for name, (dims, _) in VARIABLES.items()
            if all(dim in axes for dim in dims)
        }
        self.arrays["pulls"][...] = self.arrays["pulls_sem"][...] = np.nan

    def variables(self, env: int, policy: int) -> dict[str, np.ndarray]:
        """Return views of one pair's results, all of which must be filled in but for arms that it lacks."""
        return {name: array[env, policy] for name, array in self.arrays.items()}

    def dataset(self, arguments: Mapping[str, Any], provenance: Mapping[str, str]) -> xr.Dataset:
        described = {
            name: [
                {"label": entry.label, "class": entry.kind, "settings": entry.settings} for entry in self.entries[dim]
            ]
            for name, dim in (("envs", "env"), ("policies", "policy"))
        }
        variables = {
            name: (("env", "policy", *VARIABLES[name][0]), values, {"long_name": VARIABLES[name][1]})
            for name, values in self.arrays.items()
        }
        attributes = {
            "format_version": FORMAT_VERSION,
            "specification": json.dumps({**described, **arguments}),
            **{name: arguments[name] for name in ("steps", "runs", "seed")},
            **provenance,
        }
        return xr.Dataset(variables, {**self._labels(), **self.axes}, attributes)

    def _labels(self) -> dict[str, Any]:
        settings = {dim: _setting_columns(entries) for dim, entries in self.entries.items()}
        uses = collections.Counter(name for columns in settings.values() for name in columns)
        labels: dict[str, Any] = {}
        for dim, entries in self.entries.items():
            labels[dim] = unique([entry.label for entry in entries])
            labels[f"{dim}_class"] = (dim, [entry.kind for entry in entries])
            for name, column in settings[dim].items():
                labels[f"{dim}_{name}" if name in _RESERVED or uses[name] > 1 else name] = (
                    dim,
                    column,
                    {"setting": name},
                )
        return labels


def _setting_columns(entries: Sequence[Entry]) -> dict[str, list[Any]]:
    """Return each scalar setting's values. Where an entry has none, that is NaN, or "" in a column of text."""
    columns: dict[str, list[Any]] = {}
    scalars = [_scalars(entry.settings) for entry in entries]
    for name in dict.fromkeys(name for settings in scalars for name in settings):
        values = [settings.get(name) for settings in scalars]
        if any(isinstance(value, str) for value in values):
            columns[name] = ["" if value is None else str(value) for value in values]
        else:
            columns[name] = [np.nan if value is None else value for value in values]
    return columns


def _scalars(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the numbers and texts among `settings`, and among those of a policy that they wrap."""
    wrapped = [
        _scalars(value["settings"]) for value in settings.values() if isinstance(value, dict) and "settings" in value
    ]
    own = {name: value for name, value in settings.items() if isinstance(value, int | float | str)}
    return dict(collections.ChainMap(own, *wrapped))


def unique(labels: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    copies = collections.Counter[str]()
    for label in labels:
        numbered = label
        while numbered in taken:
            copies[label] += 1
            numbered = f"{label} #{copies[label] + 1}"
        taken[numbered] = None
    return list(taken)


def restored(results: xr.Dataset) -> xr.Dataset:
    """Check that `results` came from `simulate`, and bring back any dimension that selecting dropped."""
    if not isinstance(results, xr.Dataset):
        raise InputError(f"expected the Dataset that jb.simulate or jb.load returns, not {type(results).__name__}")
    needed = [*(name for name in VARIABLES if name != "regret_quantiles"), "env", "policy"]
    missing = [name for name in needed if name not in results.variables] + ["steps"] * ("steps" not in results.attrs)
    if missing:
        raise InputError(f"these are not whole jaxbandit results: they lack {', '.join(missing)}")
    if empty := [dim for dim, size in results.sizes.items() if size == 0]:
        raise InputError(f"these results are empty: no {empty[0]} is selected")
    dropped = [dim for dim in _DIMENSIONS if dim in results.coords and dim not in results.dims]
    return results.expand_dims(dropped).assign(
        {
            name: variable.expand_dims([dim for dim in dropped if dim in dims]).transpose(*dims).variable
            for name, variable in results.data_vars.items()
            if name in VARIABLES and (dims := ("env", "policy", *VARIABLES[str(name)][0]))
        }
    )
