"""``jaxbandit run``, from the file to the folder."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib import pyplot
from rich.console import Console
from rich.progress import Progress

import jaxbandit as jb
from jaxbandit.cli import catalogue, tables
from jaxbandit.cli.experiment import Experiment, build, within
from jaxbandit.cli.folder import output_folder
from jaxbandit.results.files import replacing


def run_file(path: Path, overrides: Mapping[str, Any], out: Path | None, overwrite: bool) -> None:
    contents = catalogue.read(path)
    with within(path):
        experiment = build({**contents, **overrides})
    files = ["results.nc", "summary.csv", *(figure.file_name for figure in experiment.figures)]
    with output_folder(out, path.stem, files, overwrite) as folder:
        started = time.perf_counter()
        results = _simulated(experiment)
        seconds = time.perf_counter() - started
        jb.save(results, folder / "results.nc", overwrite=overwrite)
        summary = jb.summary(results)
        tables.write_csv(summary, folder / "summary.csv")
        for figure in experiment.figures:
            write_figure(partial(figure.draw, results, **figure.options), folder / figure.file_name)

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a pipe has no edge to fold at
    if experiment.title:
        console.print(experiment.title, style="bold", end="\n\n")
    console.print(*tables.rankings(summary))
    counts = {"setting": len(summary), "run": results.attrs["runs"], "step": results.attrs["steps"]}
    size = " × ".join(f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items())
    console.print("Means over runs, ± their 95% intervals. Reward is per step.")
    console.print(f"{size} took {seconds:.1f} s on the {results.attrs['engine']} engine.")
    console.print(f"Wrote {', '.join(files)} to {folder}", soft_wrap=True)
    if overwrite and (others := sorted(path.name for path in folder.iterdir() if path.name not in files)):
        console.print(f"Left there from before: {', '.join(others)}", soft_wrap=True)


def _simulated(experiment: Experiment) -> xr.Dataset:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Compiling", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, description="Simulating", completed=done, total=total)

        return jb.simulate(experiment.policies, experiment.envs, progress=show, **experiment.arguments)


def write_figure(draw: Callable[[], Any], path: Path) -> None:
    """`draw` returns a matplotlib Figure, or Axes in one."""
    pyplot.switch_backend("agg")  # files only, whatever screen there is
    canvas = draw().figure
    with replacing(path) as draft:
        canvas.savefig(draft, dpi=200)
    pyplot.close(canvas)
