"""The layout of the Dataset that `simulate` returns."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

#: Raised whenever an earlier `load` would misread a saved file. `load` must go on opening every earlier one.
FORMAT_VERSION = 2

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
    "recommends_best": (("run",), "each run's chance of recommending a best arm at the end"),
    "pulls": (("arm",), "mean pulls of each arm"),
    "pulls_sem": (("arm",), "standard error of pulls"),
}
DIMENSIONS = ("env", "policy", "quantile", "step", "run", "arm")
EXTENT = ("scored_from", "scored_to", "runs_played")
_RESERVED = {*VARIABLES, *DIMENSIONS, "env_class", "policy_class", "regret_against", "reward_family", "reward_std"}
_RESERVED |= {
    "arm_means",
    "env_key",
    "policy_key",
    *EXTENT,
    "reward_distribution",
    "rewards_come_late",
}

EACH_STEP, IN_HINDSIGHT = "the best arm at each step", "the best single arm in hindsight"


class Problem(NamedTuple):
    """What results say of an environment beyond its settings, so that a saved file can have bounds drawn on it."""

    regret_against: str
    reward_family: str  # or ""
    reward_std: float  # or NaN
    arm_means: np.ndarray  # empty unless they are fixed
    #: For fixed means: a family that the rewards follow exactly, or "bounded" for any others from 0 to 1. Or else "".
    reward_distribution: str
    rewards_come_late: bool


class Entry(NamedTuple):
    """A policy or environment, as results describe it."""

    label: str
    kind: str
    settings: Mapping[str, Any]
    key: str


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

    def dataset(
        self, problems: Sequence[Problem], arguments: Mapping[str, Any], provenance: Mapping[str, str]
    ) -> xr.Dataset:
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
            **{name: arguments[name] for name in ("steps", "runs", "seed", "warmup")},
            **provenance,
        }
        scored = extent(self.arrays["pulls"].shape[:2], arguments["steps"], arguments["warmup"], arguments["runs"])
        return xr.Dataset(variables | scored, {**self._labels(), **self._facts(problems), **self.axes}, attributes)

    def _facts(self, problems: Sequence[Problem]) -> dict[str, Any]:
        means = np.full((len(problems), len(self.axes["arm"])), np.nan)
        for row, problem in zip(means, problems, strict=True):
            row[: problem.arm_means.size] = problem.arm_means
        facts = {name: ("env", [getattr(problem, name) for problem in problems]) for name in Problem._fields}
        return {**facts, "arm_means": (("env", "arm"), means)}

    def _labels(self) -> dict[str, Any]:
        settings = {dim: _setting_columns(entries) for dim, entries in self.entries.items()}
        uses = collections.Counter(name for columns in settings.values() for name in columns)
        labels: dict[str, Any] = {}
        for dim, entries in self.entries.items():
            labels[dim] = unique([entry.label for entry in entries])
            labels[f"{dim}_class"] = (dim, [entry.kind for entry in entries])
            labels[f"{dim}_key"] = (dim, [entry.key for entry in entries])
            for name, column in settings[dim].items():
                labels[f"{dim}_{name}" if name in _RESERVED or uses[name] > 1 else name] = (
                    dim,
                    column,
                    {"setting": name},
                )
        return labels


def extent(shape: tuple[int, ...], steps: Any, warmup: int, runs: int) -> dict[str, Any]:
    """Return variables for the steps that count and the runs. A join keeps just the first study's attributes."""
    sizes = zip(EXTENT, (warmup + 1, steps, runs), strict=True)
    return {name: (("env", "policy"), np.full(shape, size)) for name, size in sizes}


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
    named = {name: x.get("function") if isinstance(x, dict) else x for name, x in settings.items()}
    own = {name: value for name, value in named.items() if isinstance(value, int | float | str)}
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


def scored_steps(results: xr.Dataset) -> int:
    """Return how many steps count toward each run's totals."""
    return int(results.attrs["steps"] - results.attrs.get("warmup", 0))


def span(results: xr.Dataset) -> str:
    """Say which steps those are."""
    return f"{'the last ' * bool(results.attrs.get('warmup'))}{scored_steps(results):,} steps"


def regret_note(results: xr.Dataset) -> str:
    """Say what regret is against, unless that is the usual thing in every environment."""
    in_hindsight = np.atleast_1d(results.get("regret_against", EACH_STEP)) == IN_HINDSIGHT
    if not in_hindsight.any():
        return ""
    return f"against {IN_HINDSIGHT}" + ("" if in_hindsight.all() else ", where rewards are a table")
