"""The names that figures give to metrics, settings and series."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from jaxbandit.results.schema import regret_note, span

Metric = Literal["reward", "regret", "optimal", "recommends_best"]


def regret_title(results: xr.Dataset, title: str) -> str:
    return f"{title}\n{regret_note(results)}".strip()


def metric_title(results: xr.Dataset, metric: str) -> str:
    if metric == "recommends_best":
        return f"Best arm recommended after {results.attrs['steps']:,} steps"
    if metric == "regret":
        return regret_title(results, f"Regret over {span(results)}")
    return f"{'Mean reward' if metric == 'reward' else 'Best arm chosen'} over {span(results)}"


def settings_along(results: xr.Dataset, dim: str) -> dict[str, np.ndarray]:
    along = [coordinate for coordinate in results.coords.values() if coordinate.dims == (dim,)]
    return {coordinate.attrs["setting"]: coordinate.values for coordinate in along if "setting" in coordinate.attrs}


def setting_text(value: Any) -> str:
    return str(value) if not isinstance(value, np.floating) else "None" if np.isnan(value) else f"{value:.7g}"


def series(results: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Return the name and the results of each pair of environment and policy."""
    found = []
    for env, policy in np.ndindex(results.sizes["env"], results.sizes["policy"]):
        pair = results.isel(env=env, policy=policy)
        place = f" on {pair['env'].item()}" if results.sizes["env"] > 1 else ""
        found.append((f"{pair['policy'].item()}{place}", pair))
    return found
