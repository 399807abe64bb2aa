"""The command line, files and figures."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import jaxbandit as jb
from benchmarks.work import Job, print_row, race


def best_seconds(jobs: dict[str, Callable[[], object]], rounds: int = 2) -> dict[str, float]:
    found = race({name: Job(1, lambda job=job: job() is None) for name, job in jobs.items()}, rounds)
    return {name: timing.best_seconds for name, timing in found.items()}


def commands() -> None:
    """Seconds for whole processes."""
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str, cache: str = folder) -> Callable[[], object]:
            options = {"env": os.environ | {"JAXBANDIT_CACHE": cache}, "cwd": folder, "stdout": subprocess.DEVNULL}
            return lambda: subprocess.run([sys.executable, *arguments], check=True, **options)

        lines = [
            "run parameter-study",
            "show results/parameter-study",
            "plot results/parameter-study --overwrite",
            "--help",
        ]
        jobs = {
            "The same figure from a NumPy script": python(
                str(Path(__file__).with_name("numpy_study.py")), "figure.png"
            ),
            f"`jaxbandit {lines[0]}`, with no cache": python("-m", "jaxbandit", *lines[0].split(), cache=""),
            **{f"`jaxbandit {line}`": python("-m", "jaxbandit", *line.split()) for line in lines},
        }
        print_row(["", "Seconds"], heading=True)
        for row in best_seconds(jobs).items():
            print_row(row)


def files() -> None:
    """Seconds in Python, for results of two sizes."""
    print_row(["Settings × runs × records", "save", "load", "summary", "compare", "plot.regret"], heading=True)
    for settings, runs in (3, 1000), (100, 20_000):
        policies = jb.sweep(jb.UCB, c=np.linspace(0.5, 2, settings))
        results = jb.simulate(policies, jb.envs.GaussianTestbed(2), steps=100, runs=runs)
        print_row([f"{settings} × {runs:,} × 100", *_file_seconds(results).values()])


def _file_seconds(results: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.nc")
        jobs = {
            "save": lambda: jb.save(results, path, overwrite=True),
            "load": lambda: jb.load(path),
            "summary": lambda: jb.summary(results),
            "compare": lambda: jb.compare(results),
            "plot": lambda: (jb.plot.regret(results).figure.savefig(path.with_suffix(".png")), pyplot.close()),
        }
        return best_seconds(jobs)
