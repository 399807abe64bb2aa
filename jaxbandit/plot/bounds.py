"""Theory's lines, for the regret plot."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError
from jaxbandit.plot import naming
from jaxbandit.results import bounds
from jaxbandit.results.schema import Problem

_DASHES = {"lai-robbins": (0, (6, 2)), "ucb1": (0, (6, 2, 1, 2)), "epsilon": (0, (1, 2))}


def bound_lines(results: xr.Dataset, wanted: str | Sequence[str]) -> Iterator[tuple[str, np.ndarray, dict[str, Any]]]:
    """Yield each line's name, its values at the recorded steps, and its look."""
    kinds = list(wanted) if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]
    for kind in kinds:
        one_of("bound", kind, _DASHES)
    if kinds and "reward_distribution" not in results:
        raise InputError("these results do not hold the arms' means, which bounds need; simulate again to get them")
    envs = results.sizes["env"]
    for env in range(envs if kinds else 0):
        one = results.isel(env=env)
        means = np.atleast_1d(one["arm_means"].values)
        if not np.allclose(one["pulls"].sum("arm"), results.attrs["steps"], rtol=1e-4):
            raise InputError("bounds need all the arms, and these results have been cut to some of them")
        facts = {name: one[name].values.flat[0] for name in Problem._fields}
        problem = Problem(**facts | {"arm_means": means[~np.isnan(means)]})
        place, shade = f" on {one['env'].item()}" * (envs > 1), str(0.25 + 0.45 * env / envs)
        for kind in kinds:
            for name, values in _of_kind(one, problem, str(kind)):
                yield name + place, values, {"color": shade, "linestyle": _DASHES[str(kind)], "linewidth": 1}


def _of_kind(results: xr.Dataset, problem: Problem, kind: str) -> list[tuple[str, np.ndarray]]:
    steps = results["step"].values
    if kind == "lai-robbins":
        return [("Lai-Robbins lower bound (asymptotic)", bounds.lai_robbins(problem) * np.log(steps))]
    if kind == "ucb1":
        return [("UCB1's upper bound", bounds.ucb1(problem, steps))]
    epsilons = naming.settings_along(results, "policy").get("epsilon", np.full(results.sizes["policy"], np.nan))
    fixed = np.unique(epsilons[(results["policy_class"].values == "EpsilonGreedy") & np.isfinite(epsilons)])
    if not fixed.size:
        raise InputError("the bound 'epsilon' needs an EpsilonGreedy policy whose epsilon is a number")
    return [(f"Cost of exploring with ε = {each:g}", bounds.epsilon_slope(problem, each) * steps) for each in fixed]
