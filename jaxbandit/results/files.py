"""Results as netCDF files."""

import contextlib
import os
from pathlib import Path

import numpy as np
import xarray as xr

from jaxbandit.core.errors import InputError
from jaxbandit.results.migration import migrated
from jaxbandit.results.schema import FORMAT_VERSION
from jaxbandit.results.writing import write_file


def save(results: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write results to a netCDF file, which any netCDF reader can open.

    A file that is already there is kept, and is an error, unless it holds these same results or `overwrite` is set.
    """
    path = Path(os.path.expanduser(path))
    if not isinstance(results, xr.Dataset) or "format_version" not in results.attrs:
        raise InputError(
            f"save takes the Dataset that jb.simulate returns, and then a path; not {type(results).__name__}"
        )
    if path.exists() and not overwrite:
        with contextlib.suppress(InputError):
            if load(path).identical(results):
                return
        raise InputError(f"{path} exists and holds something else; choose another name, or pass overwrite=True")
    # HDF5 never sees the disk: it needs locks, and takes the process down with it after a failed write.
    write_file(path, results.to_netcdf(engine="h5netcdf"), overwrite=True)


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read results that `save` wrote, into memory. Nothing in the file is imported or run."""
    path = Path(os.path.expanduser(path))
    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    try:
        with path.open("rb") as file:
            results = xr.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"cannot read {path} as netCDF: {error}") from error
    version = results.attrs.get("format_version")
    if version is None:
        raise InputError(f"{path} is a netCDF file, but jaxbandit did not write it")
    if not any(np.array_equal(version, known) for known in range(1, FORMAT_VERSION + 1)):
        raise InputError(f"{path} has format {version}, and this jaxbandit reads up to {FORMAT_VERSION}; upgrade it")
    return migrated(results)
