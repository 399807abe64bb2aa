"""Gives results that an earlier release saved what has been added since."""

import json

import numpy as np
import xarray as xr

from jaxbandit.core.describing import digest, settings_text
from jaxbandit.results.schema import extent, unique

#: The environments of release 0.2.0 that have fixed means and pay exactly their family.
_EXACT = ("Bernoulli", "Gaussian", "Poisson", "Exponential", "Gap")


def migrated(results: xr.Dataset) -> xr.Dataset:
    is_whole = {"env", "policy", "run", "pulls", "steps", "specification"} <= {*results.variables, *results.attrs}
    if "policy_key" in results.coords or "scored_to" in results or not is_whole:
        return results
    specification = json.loads(results.attrs["specification"])
    added = {}
    for name, dim in ("envs", "env"), ("policies", "policy"):
        labels = unique([entry["label"] for entry in specification[name]])
        keys = (digest(settings_text(entry["class"], entry["settings"])) + "-" for entry in specification[name])
        by_label = dict(zip(labels, keys, strict=True))
        added[f"{dim}_key"] = (
            results[dim].dims,
            np.vectorize(lambda label, found=by_label: found.get(label, ""))(results[dim]),
        )
    steps = _steps_of_each(results)
    sizes = extent(steps.shape, steps.values, results.attrs.get("warmup", 0), int(results["run"].max()) + 1)
    if "reward_family" in results.coords:
        family, kind = results["reward_family"], results["env_class"]
        unknown = np.where(family == "bernoulli", "bounded", "")
        added["reward_distribution"] = family.dims, np.where(kind.isin(_EXACT), family, unknown)
        added["rewards_come_late"] = kind.dims, (kind == "Delayed").values
    return results.assign_coords(added).assign({name: (steps.dims, size) for name, (_, size) in sizes.items()})


def _steps_of_each(results: xr.Dataset) -> xr.DataArray:
    """The attributes of a join are its first study's, so count the pulls. They fall short where arms have been cut."""
    pulls, stated = results["pulls"].sum({"arm"} & set(results.dims)).round(), results.attrs["steps"]
    agree = np.isclose(pulls, stated, rtol=1e-5)
    are_whole = bool(agree.any() or (pulls > stated).any())
    return pulls.where(~agree & are_whole & (pulls > 0), stated).astype(int)
