"""Whether two engines have played the same study."""

from collections.abc import Callable

import jax
import numpy as np
import xarray as xr

#: The most runs that rounding may send their own way in float32. Each must then be shown to agree in float64.
_MOST_TIPPED = 0.1


def _is_close(first: xr.DataArray, second: xr.DataArray, steps: int) -> np.ndarray:
    """A total's rounding grows with its terms, and not with what is left when they cancel."""
    size = np.nan_to_num(np.abs(second.values)).max() or 1
    floor = 1e-6 * steps if "run" in first.dims else 1e-6
    return np.isclose(first, second, rtol=0, atol=1e-4 * size + floor, equal_nan=True)


def difference(first: xr.Dataset, second: xr.Dataset, exact: bool = False) -> str | None:
    """Name the first variable that differs by more than rounding or, if `exact`, at all in any run."""
    for name in sorted(first.data_vars, key=lambda name: "run" not in first[name].dims):
        is_by_run = "run" in first[name].dims
        same = (
            first[name].values == second[name].values
            if exact and is_by_run
            else _is_close(first[name], second[name], first.attrs["steps"])
        )
        if not same.all():
            return f"{name} differs in {np.mean(~same):.2%} of its {'runs' if is_by_run else 'values'}"
    return None


def tipped_share(first: xr.Dataset, second: xr.Dataset) -> float:
    """Return the share of runs that ended differently."""
    by_run = (name for name in first.data_vars if "run" in first[name].dims)
    return 1 - np.all([_is_close(first[name], second[name], first.attrs["steps"]) for name in by_run], axis=0).mean()


def disagreement(play: Callable[[str], xr.Dataset], untied: Callable[[str], xr.Dataset] | None = None) -> str | None:
    """Say how the results that `play` gives for the two engines differ, if rounding cannot be the cause.

    Rounding may tip a near tie, and that run then goes its own way. In float64 it does not, so there all must agree.
    Where rewards take few values, exact ties tip in any precision, so `untied` may give a study without them.
    """
    results = play("fused"), play("xla")
    if not (found := difference(*results)) or not 0 < tipped_share(*results) <= _MOST_TIPPED:
        return found
    with jax.enable_x64():
        play = untied or play
        found = difference(play("fused"), play("xla"))
    return found and f"{found}, even in float64"
