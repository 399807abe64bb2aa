"""Gives results that an earlier release saved what has been added since."""

import json

import numpy as np
import xarray as xr

from jaxbandit.core.describing import digest, settings_text
from jaxbandit.results.schema import scored_range, unique

#: The environments of release 0.2.0 that have fixed means and pay exactly their family.
_EXACT = ("Bernoulli", "Gaussian", "Poisson", "Exponential", "Gap")


def migrated(results: xr.Dataset) -> xr.Dataset:
    if "scored_to" in results or not {"env", "policy", "steps", "specification"} <= {
        *results.coords,
        *results.attrs,
    }:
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
    dims = (*results["env"].dims, *results["policy"].dims)
    scored = scored_range(
        tuple(results.sizes[dim] for dim in dims), results.attrs["steps"], results.attrs.get("warmup", 0)
    )
    if "reward_family" in results.coords:
        family, kind = results["reward_family"], results["env_class"]
        unknown = np.where(family == "bernoulli", "bounded", "")
        added["reward_distribution"] = family.dims, np.where(kind.isin(_EXACT), family, unknown)
        added["rewards_come_late"] = kind.dims, (kind == "Delayed").values
    return results.assign_coords(added).assign({name: (dims, steps) for name, (_, steps) in scored.items()})
