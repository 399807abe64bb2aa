"""Checks that results still make sense after users have cut or joined them."""

import numpy as np
import xarray as xr

from jaxbandit.core.errors import InputError
from jaxbandit.results.migration import migrated
from jaxbandit.results.schema import DIMENSIONS, EXTENT, VARIABLES

_OPTIONAL = ("regret_quantiles", "recommends_best")  # format 1 lacks the second
_APART = "Take each study on its own"


def restored(results: xr.Dataset) -> xr.Dataset:
    """Check that `results` are of one study, or could be. Bring back any dimension that selecting dropped."""
    if not isinstance(results, xr.Dataset):
        raise InputError(f"expected the Dataset that jb.simulate or jb.load returns, not {type(results).__name__}")
    needed = [*(name for name in VARIABLES if name not in _OPTIONAL), *(dim for dim in DIMENSIONS if dim != "quantile")]
    results = migrated(results)
    missing = [name for name in (*needed, *EXTENT) if name not in results.variables] + ["steps"] * (
        "steps" not in results.attrs
    )
    if missing:
        raise InputError(f"these are not whole jaxbandit results: they lack {', '.join(missing)}")
    if empty := [dim for dim, size in results.sizes.items() if size == 0]:
        raise InputError(f"these results are empty: no {empty[0]} is selected")
    dropped = [dim for dim in DIMENSIONS if dim in results.coords and dim not in results.dims]
    variables = {str(name): _in_order(results, str(name), dropped) for name in results.data_vars if name in VARIABLES}
    results = results.expand_dims(dropped).assign(variables)
    results = results.assign_attrs(_scored(results))
    _check_runs(results)
    _check_labels(results)
    return results


def _in_order(results: xr.Dataset, name: str, dropped: list[str]) -> xr.Variable:
    dims = ("env", "policy", *VARIABLES[name][0])
    variable = results[name].expand_dims([dim for dim in dropped if dim in dims])
    if set(variable.dims) != set(dims):
        raise InputError(
            f"{name} has the dimensions {variable.dims}, and not {dims}. Results can be joined along env or policy only"
        )
    return variable.transpose(*dims).variable


def _check_labels(results: xr.Dataset) -> None:
    for dim in DIMENSIONS:
        if dim in results.indexes and (repeats := results.indexes[dim].duplicated()).any():
            advice = "give them labels of their own" if dim in ("env", "policy") else "select each just once"
            raise InputError(f"these results have the {dim} {results[dim].values[repeats][0]} twice; {advice}")
    for dim, other in ("env", "policy"), ("policy", "env"):
        keys = results.get(f"{dim}_key")
        if keys is not None and other in keys.dims and (keys != keys.isel({other: 0}, drop=True)).any():
            raise InputError(
                f"these results join studies in which one {dim} label stands for different things. {_APART}"
            )


def _check_runs(results: xr.Dataset) -> None:
    for name in (name for name, (dims, _) in VARIABLES.items() if dims == ("run",) and name in results):
        for env, policy in np.argwhere(results[name].isnull().any("run").values)[:1]:
            raise InputError(
                f"{results['policy'].values[policy]} on {results['env'].values[env]} lacks {name} for some runs, "
                "as after masking results or joining studies of different sizes. Select only those that are there"
            )
    if (results["runs_played"] <= results["run"].max()).any():
        raise InputError(f"these results hold more runs than were played, as after a join along run. {_APART}")


def _scored(results: xr.Dataset) -> dict[str, int]:
    """Return the steps and the warm-up, which all pairs must share."""
    firsts, lasts = (
        np.unique(x.values[x.notnull().values]).astype(int) for x in (results["scored_from"], results["scored_to"])
    )
    for what, values in ("steps", lasts), ("warm-ups", firsts - 1):
        if values.size > 1:
            raise InputError(
                f"these results join studies with different {what}, {values[0]:,} and {values[1]:,}. {_APART}"
            )
    return {"steps": int(lasts[0]), "warmup": int(firsts[0]) - 1} if lasts.size else {}
