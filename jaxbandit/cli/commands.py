"""The commands and their options. JAX is imported only by the command that needs it, so help is quick."""

import atexit
import gc
import importlib.metadata
import io
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxbandit.cli import catalogue
from jaxbandit.cli.ab_commands import ab, readout
from jaxbandit.cli.options import Out, Overwrite, counting
from jaxbandit.core.errors import BanditError, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxbandit {importlib.metadata.version('jaxbandit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Simulate multi-armed bandits."""


@app.command("list")
def list_experiments() -> None:
    """List the named experiments."""
    table = Table.grid(padding=(0, 3))
    table.add_column(no_wrap=True, style="bold")
    for name, path in catalogue.named().items():
        table.add_row(name, Text(catalogue.read(path)["title"]))
    table.add_row(catalogue.GRADIENT_CHECK, "The gradient bandit's update against jax.grad")
    Console().print(table)


def _of_place(text: str, metavar: str | None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Where to run")


_PLOTS = "regret, reward, optimal, final-regret, tail, pulls, parameter-study, heat-map"
Saved = Annotated[Path, typer.Argument(help="A results.nc file, or its folder.")]


@app.command()
def run(
    experiment: Annotated[str, typer.Argument(help="A name from 'jaxbandit list', or a TOML file.")],
    out: Out = None,
    runs: Annotated[int | None, counting("Override the runs.")] = None,
    steps: Annotated[int | None, counting("Override the steps.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Override the seed.")] = None,
    engine: Annotated[str | None, typer.Option(metavar="auto|fused|xla", help="Override the engine.")] = None,
    overwrite: Overwrite = False,
    extend: Annotated[bool, typer.Option("--extend", help="Add runs or settings to the study in --out.")] = False,
    checkpoint: Annotated[Path | None, typer.Option(metavar="DIR", help="Save progress here, not in --out.")] = None,
    no_checkpoint: Annotated[bool, typer.Option("--no-checkpoint", help="Save no progress.")] = False,
    devices: Annotated[str | None, _of_place("cpu, gpu, or positions. By default, all GPUs.", "0,1")] = None,
    distributed: Annotated[bool, _of_place("Share the work among processes.", None, "--distributed")] = False,
    coordinator: Annotated[str | None, _of_place("Where process 0 listens.", "HOST:PORT")] = None,
    processes: Annotated[int | None, _of_place("How many there are, without srun or mpirun.", "N")] = None,
    process_id: Annotated[int | None, _of_place("Which this is, from 0.", "N")] = None,
) -> None:
    """Run an experiment, print its ranking, and write its results, tables and figures. If stopped, it can carry on."""
    given = {"runs": runs, "steps": steps, "seed": seed, "engine": engine}
    overrides = {name: value for name, value in given.items() if value is not None}
    if not distributed and (coordinator, processes, process_id) != (None, None, None):
        raise InputError("--coordinator, --processes and --process-id need --distributed")
    if checkpoint and no_checkpoint:
        raise InputError("give --checkpoint or --no-checkpoint, but not both")
    if experiment == catalogue.GRADIENT_CHECK:
        from jaxbandit.cli.gradient_check import run_gradient_check

        flags = {"extend": extend, "checkpoint": bool(checkpoint), "devices": devices, "distributed": distributed}
        overrides |= {name: value for name, value in flags.items() if value}
        raise typer.Exit(0 if run_gradient_check(overrides, out, overwrite) else 1)
    path = catalogue.locate(experiment)
    if distributed:
        from jaxbandit.cli.launching import join

        join(coordinator, processes, process_id)
    from jaxbandit.cli.running import run_file

    positions = (
        [int(place) for place in devices.split(",")]
        if re.fullmatch(r"\d+(, ?\d+)*", devices or "") and devices
        else None
    )
    where = {"devices": positions or devices, "distributed": distributed}
    kept = (
        Path(os.path.expanduser(checkpoint)).absolute() if checkpoint else None if no_checkpoint else Path("checkpoint")
    )
    run_file(path, overrides, where, out, overwrite, extend, kept)


@app.command()
def show(
    file: Saved, baseline: Annotated[str | None, typer.Option(metavar="LABEL", help="Compare with this policy.")] = None
) -> None:
    """Print the ranking in saved results."""
    from jaxbandit.cli.viewing import show_file

    show_file(file, baseline)


@app.command()
def plot(
    file: Saved,
    kind: Annotated[str, typer.Argument(help=f"One of {_PLOTS}.")] = "regret",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg. By default KIND.png.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    log_x: Annotated[bool | None, typer.Option("--log-x/--linear-x", help="The x axis.")] = None,
    log_y: Annotated[bool | None, typer.Option("--log-y/--linear-y", help="The y axis.")] = None,
    band: Annotated[str | None, typer.Option(metavar="KIND", help="interval, quantiles or none.")] = None,
    bounds: Annotated[str | None, typer.Option(metavar="A,B", help="Any of lai-robbins, ucb1, epsilon.")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="regret, reward, optimal or recommends_best.")
    ] = None,
    setting: Annotated[str | None, typer.Option(metavar="NAME", help="For the x axis of parameter-study.")] = None,
    x: Annotated[str | None, typer.Option(metavar="NAME", help="A setting, for heat-map.")] = None,
    y: Annotated[str | None, typer.Option(metavar="NAME", help="Another.")] = None,
    log_colour: Annotated[bool | None, typer.Option("--log-colour/--linear-colour", help="For heat-map.")] = None,
) -> None:
    """Draw a figure from saved results."""
    from jaxbandit.cli.viewing import plot_file

    options = {"log_x": log_x, "log_y": log_y, "band": band, "metric": metric, "setting": setting, "x": x, "y": y}
    options |= {"log_colour": log_colour}
    plot_file(file, kind, {**options, "bounds": bounds and bounds.replace(" ", "").split(",")}, out, overwrite)


app.command()(ab)
app.command()(readout)


@app.command()
def doctor() -> None:
    """Show the devices, check the engines against each other on each, and say if a GPU is going unused."""
    from jaxbandit.cli.doctor import examine

    raise typer.Exit(0 if examine() else 1)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label may hold what the terminal cannot show
    os.environ["MPLBACKEND"] = "agg"  # figures go to files only, whatever screen there is
    # Imports make millions of objects that all stay, and collecting among them, now and at exit, would take a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="jaxbandit")
    except BanditError as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory ({error}); use fewer runs, settings or recorded steps")
