"""The commands and their options. JAX is imported only by the command that needs it, so help is quick."""

import importlib.metadata
import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxbandit.cli import catalogue
from jaxbandit.core.errors import BanditError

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


def _count(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise typer.BadParameter(f"write a whole number as 1000000, 1_000_000 or 1e6, not {text!r}") from None


@app.command()
def run(
    experiment: Annotated[str, typer.Argument(help="A name from 'jaxbandit list', or a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default, a new folder in results/.")
    ] = None,
    runs: Annotated[float | None, typer.Option(parser=_count, metavar="N", help="Override the runs.")] = None,
    steps: Annotated[float | None, typer.Option(parser=_count, metavar="N", help="Override the steps.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Override the seed.")] = None,
    engine: Annotated[str | None, typer.Option(metavar="auto|fused|xla", help="Override the engine.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results in the --out folder.")
    ] = False,
) -> None:
    """Run an experiment, print its ranking, and write results.nc, summary.csv and its figures."""
    given = {"runs": runs, "steps": steps, "seed": seed, "engine": engine}
    overrides = {name: value for name, value in given.items() if value is not None}
    if experiment == catalogue.GRADIENT_CHECK:
        from jaxbandit.cli.gradient_check import run_gradient_check

        raise typer.Exit(0 if run_gradient_check(overrides, out, overwrite) else 1)
    path = catalogue.locate(experiment)
    from jaxbandit.cli.running import run_file

    run_file(path, overrides, out, overwrite)


@app.command()
def doctor() -> None:
    """Show the devices, check the engines against each other on each, and say if a GPU is going unused."""
    from jaxbandit.cli.doctor import examine

    raise typer.Exit(0 if examine() else 1)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label may hold what the terminal cannot show
    try:
        app(prog_name="jaxbandit")
    except BanditError as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory ({error}); use fewer runs, settings or recorded steps")
