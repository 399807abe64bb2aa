"""``jaxbandit run``, from the file to the folder."""

import contextlib
import functools
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import xarray as xr

import jaxbandit as jb
from jaxbandit.cli import catalogue, terminal
from jaxbandit.cli.experiment import build, within
from jaxbandit.cli.folder import output_folder
from jaxbandit.core.describing import digest
from jaxbandit.core.errors import CheckpointError, InputError, SimulationError
from jaxbandit.engine.cluster import Cluster, Solo
from jaxbandit.engine.journal import Replaceable
from jaxbandit.engine.store import FILE_NAME
from jaxbandit.simulation.listing import blank_results
from jaxbandit.simulation.simulate import start_compiling


def run_file(
    path: Path,
    overrides: Mapping[str, Any],
    where: Mapping[str, Any],
    out: Path | None,
    overwrite: bool,
    extend: bool,
    checkpoint: Path | None,
) -> None:
    """`where` holds the arguments of `simulate` that say where it runs. `checkpoint` starts from the output folder."""
    with _stopping("Stopped."), contextlib.ExitStack() as stack:
        with Cluster() if where["distributed"] else Solo() as team:  # so that all hear of an error in any
            contents = {**catalogue.read(path), **overrides}
            with within(path):
                experiment = build(contents, path.parent)
                start_compiling(experiment.policies, experiment.envs, {**experiment.arguments, **where})
                from jaxbandit.cli import tables  # these take a second to import, which the compiler can use
                from jaxbandit.cli.outputs import outputs_of

                outputs = outputs_of(contents)
                blank = functools.partial(blank_results, experiment.policies, experiment.envs, **experiment.arguments)
                outputs.rehearse(functools.cache(blank))
            # This file marks a folder as holding this very study, unfinished, so that the same command finds it again.
            study = digest(repr([contents["policies"], contents["environments"], experiment.arguments]))
            marker, files = checkpoint and checkpoint / f"unfinished-{study}", ["results.nc", *outputs.file_names]
            if team.leads:
                if extend and not (
                    out and checkpoint and os.path.exists(Path(os.path.expanduser(out), checkpoint, FILE_NAME))
                ):
                    raise InputError("--extend needs --out to name the folder of an earlier run, with its checkpoint")
                # A marker elsewhere says nothing of what is in any output folder.
                own_marker = None if marker and marker.is_absolute() else marker
                folder = stack.enter_context(output_folder(out, path.stem, files, overwrite or extend, own_marker))
        simulate = functools.partial(jb.simulate, experiment.policies, experiment.envs, **experiment.arguments, **where)
        if not team.leads:
            simulate()
            return
        with _stopping(
            f"Stopped. The same command will carry on from {folder / checkpoint}" if checkpoint else "Stopped."
        ):
            if marker and (folder / marker).exists():
                print(f"Carrying on from {(folder / marker).parent}", file=sys.stderr)
            started = time.perf_counter()
            results = (
                _simulated(simulate, folder / marker, replace=overwrite and not (extend or marker.is_absolute()))
                if marker
                else simulate()
            )
            seconds = time.perf_counter() - started
            if where["distributed"]:
                jax.distributed.shutdown()  # the others need not wait for the figures
            jb.save(results, folder / "results.nc", overwrite=True)
            outputs.write(results, folder)
        for each in (folder / checkpoint).glob("unfinished-*") if checkpoint else ():
            each.unlink()

    console = terminal.console()
    if experiment.title:
        console.print(experiment.title, style="bold", end="\n\n")
    tables.print_results(console, results, outputs.baseline)
    console.print(f"{tables.size_of(results)} took {seconds:.1f} s on the {results.attrs['engine']} engine.")
    console.print(f"Wrote {', '.join(files)} to {folder}", soft_wrap=True)
    if (overwrite or extend) and (others := {path.name for path in folder.iterdir()} - {*files, str(checkpoint)}):
        console.print(f"Left there from before: {', '.join(sorted(others))}", soft_wrap=True)


def _simulated(simulate: Callable[..., xr.Dataset], marker: Path, replace: bool) -> xr.Dataset:
    checkpoint, was_there, was_marked = marker.parent, marker.parent.exists(), marker.exists()
    try:
        checkpoint.mkdir(parents=True, exist_ok=True)
        marker.touch()
    except OSError as error:
        raise InputError(f"cannot write {checkpoint}: {error.strerror}") from error
    try:
        return simulate(checkpoint=Replaceable(checkpoint) if replace else checkpoint)
    except (InputError, SimulationError) as error:
        if isinstance(error, CheckpointError) and error.reason == "unwritable":
            raise
        if isinstance(error, SimulationError) or not was_marked:
            marker.unlink(missing_ok=True)
        if isinstance(error, InputError) and not was_there and getattr(error, "reason", "unlockable") == "unlockable":
            shutil.rmtree(checkpoint)
        raise


@contextlib.contextmanager
def _stopping(message: str) -> Iterator[None]:
    """Take SIGTERM as Ctrl-C, and leave without waiting for a compiler that may be running."""
    received = signal.SIGINT

    def interrupt(number: int, frame: Any) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr, flush=True)
        os._exit(128 + received)
    finally:
        signal.signal(signal.SIGTERM, usual)
