"""``jaxbandit show`` and ``jaxbandit plot``, from a saved file."""

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from jaxbandit.cli import tables, terminal
from jaxbandit.core.errors import InputError
from jaxbandit.results.checking import restored
from jaxbandit.results.files import load


def _loaded(path: Path) -> xr.Dataset:
    path = Path(os.path.expanduser(path))
    return restored(load(path / "results.nc" if os.path.isdir(path) else path))  # noqa: PTH112


def show_file(path: Path, baseline: str | None) -> None:
    results, console = _loaded(path), terminal.console()
    tables.print_results(console, results, baseline)
    made = results.attrs
    version = json.loads(made["versions"])["jaxbandit"]
    console.print(
        f"{tables.size_of(results)}, from seed {made['seed']}; by jaxbandit {version}, on the {made['engine']} "
        f"engine, in {made['precision']}, on {made['device']}."
    )


def plot_file(path: Path, kind: str, options: Mapping[str, Any], out: Path | None, overwrite: bool) -> None:
    from jaxbandit.cli.outputs import figures_of  # matplotlib is slow to import, and `show` does without it
    from jaxbandit.reporting import write_figure

    given = {name: value for name, value in options.items() if value is not None}
    given |= {"format": out.suffix[1:].lower()} if out else {}
    try:
        (figure,) = figures_of({"type": kind.replace("-", "_"), **given})
    except InputError as error:
        raise InputError(str(error).partition(": ")[2].replace("unknown key", f"{kind} has no option")) from None
    out = Path(os.path.expanduser(out or figure.file_name))
    if os.path.exists(out) and not overwrite:
        raise InputError(f"{out} already exists; choose another --out, or add --overwrite")
    write_figure(partial(figure.draw, _loaded(path), **figure.options), out)
    print(f"Wrote {out}")
