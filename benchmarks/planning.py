"""The planner and the readout."""

import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import jaxbandit as jb
from benchmarks.interfaces import best_seconds
from benchmarks.work import print_row


def _numpy_thompson(rates: np.ndarray, batch: int, batches: int, runs: int) -> float:
    """Return the conversions that Thompson sampling loses, with its shares from SciPy by Gauss-Hermite quadrature."""
    rng, (nodes, weights) = np.random.default_rng(0), special.roots_hermitenorm(12)
    a, b = np.ones((2, runs, 2))
    for _ in range(batches):
        narrower = np.argmin(1 / a + 1 / b, axis=1)[:, None]
        (a1, b1), (a2, b2) = ([np.take_along_axis(x, side, 1) for x in (a, b)] for side in (narrower, 1 - narrower))
        points = special.betaincinv(a1, b1, special.ndtr(nodes))
        wins = special.betainc(a2, b2, points) @ weights / weights.sum()
        second = rng.binomial(batch, np.clip(np.where(narrower[:, 0], wins, 1 - wins), 0, 1))
        split = np.column_stack([batch - second, second])
        conversions = rng.binomial(split, rates)
        a, b = a + conversions, b + split - conversions
    return ((a + b - 2) @ (rates.max() - rates)).mean()


def planner() -> None:
    """Seconds for 30 batches × 10,000 experiments (conversions that Thompson sampling loses)."""
    print_row(
        [
            "Visitors",
            "All seven designs, with their false positives",
            "With `visitors_needed`",
            "NumPy: `thompson` alone, with no test",
        ],
        heading=True,
    )
    for visitors in 10**5, 10**8:
        rates, batch, cells = np.array([0.1, 0.1 + 2 / np.sqrt(visitors)]), visitors // 30, []
        jb.ab.plan(rates, visitors=60, batch=30, runs=20, power=None)
        for power in None, 0.8:
            started = time.perf_counter()
            table = jb.ab.plan(rates, visitors=30 * batch, batch=batch, power=power)
            cells.append(f"{time.perf_counter() - started:.1f} ({table.loc['thompson', 'conversions_lost']:.0f})")
        started, lost = time.perf_counter(), _numpy_thompson(rates, batch, 30, 1000)
        print_row([f"{visitors:,}", *cells, f"{10 * (time.perf_counter() - started):.0f} ({lost:.0f})"])


def _write_files(folder: Path) -> None:
    rng, rows = np.random.default_rng(0), 1_000_000
    times = pd.Series(pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 30 * 86_400 * 10**6, rows), "us"))
    groups = rng.choice(["control", "b", "c"], rows)
    visitors = pd.DataFrame({"date": times.dt.date, "group": groups, "converted": 1 * (rng.random(rows) < 0.1)})
    visitors.to_csv(folder / "visitors.csv", index=False)
    visitors.groupby(["date", "group"])["converted"].agg(visitors="size", conversions="sum").to_csv(
        folder / "daily.csv"
    )
    users = {"user_id": [f"u{number:x}" for number in rng.permutation(rows)], "timestamp": times, "group": groups}
    pd.DataFrame(users | {"revenue": rng.lognormal(3, 1, rows).round(4)}).to_csv(folder / "log.csv", index=False)
    spend = rng.lognormal(4.4, 0.9, 40_000).round(2) * (rng.random(40_000) < np.tile([0.006, 0.012], 20_000))
    pd.DataFrame({"variant": ["A", "B"] * 20_000, "spend": spend}).to_csv(folder / "spend.csv", index=False)


def ab_commands() -> None:
    """Seconds for whole processes that plan or read out an experiment."""
    lines = [
        "ab --rates 10%,12% --visitors 200000 --batch 5000",
        "ab --baseline 10% --lift 2%",
        "ab --baseline 10% --lift 2% --variants 3 --daily-visitors 1000 --days 30",
        "ab --from spend.csv --visitors 20000 --batch 1000",
        "readout daily.csv",
        "readout visitors.csv",
        "readout log.csv",
    ]
    with tempfile.TemporaryDirectory() as folder:
        _write_files(Path(folder))
        run = functools.partial(subprocess.run, check=True, cwd=folder, stdout=subprocess.DEVNULL)
        jobs = {
            f"`jaxbandit {line}`": functools.partial(run, [sys.executable, "-m", "jaxbandit", *line.split()])
            for line in lines
        }
        bare = "import pandas; pandas.read_csv('log.csv')"
        jobs["Only `pandas.read_csv` of `log.csv`"] = functools.partial(run, [sys.executable, "-c", bare])
        print_row(["", "Seconds"], heading=True)
        for row in best_seconds(jobs).items():
            print_row(row)
