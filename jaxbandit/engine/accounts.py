"""What a study has done so far: the sums over each setting's finished runs, and the tiles that are under way."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from jaxbandit.engine.pooling import Pool
from jaxbandit.engine.quantiles import QuantileSketch
from jaxbandit.engine.recording import CURVES
from jaxbandit.engine.store import Arrays
from jaxbandit.fuse import Moments


def numbered(name: str, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{name} {number}": array for number, array in enumerate(arrays)}


def in_order(name: str, arrays: Arrays) -> list[np.ndarray]:
    return [arrays[f"{name} {number}"] for number in range(sum(key.startswith(f"{name} ") for key in arrays))]


@dataclass
class Flight:
    """A tile of runs, some way through time."""

    setting: int
    first_run: int
    runs: int
    step: int = 0
    seconds: float = 0.0
    #: For each chunk so far: the Moments of its recorded rows, with shape (3, rows, curves), and if quantiles are
    #: wanted each run's regret, with shape (rows, runs).
    curves: list[np.ndarray] = field(default_factory=list)
    regrets: list[np.ndarray] = field(default_factory=list)
    #: The totals of BY_RUN, less what they were when the warm-up ended. Before the last step, just that second part.
    totals: list[np.ndarray] = field(default_factory=list)
    #: The runs' Progress, each leaf with a first axis of runs; or after the last step, the Moments of their pulls.
    state: list[np.ndarray] = field(default_factory=list)

    def arrays(self) -> Arrays:
        return {
            "place": np.array([self.first_run, self.runs, self.step]),
            "seconds": np.array(self.seconds),
            "totals": np.array(self.totals, float),
            **numbered("curves", [np.concatenate(self.curves, axis=1)]),
            **numbered("regrets", [np.concatenate(self.regrets)] if self.regrets else []),
            **numbered("state", self.state),
        }

    @classmethod
    def of(cls, setting: int, arrays: Arrays) -> Self:
        (first_run, runs, step), curves, regrets = (
            arrays["place"].tolist(),
            *(in_order(x, arrays) for x in ("curves", "regrets")),
        )
        return cls(
            setting,
            first_run,
            runs,
            step,
            float(arrays["seconds"]),
            curves,
            regrets,
            [*arrays["totals"]],
            in_order("state", arrays),
        )


@dataclass
class Account:
    """The sums over one setting's first runs. Tiles are added in order, so the same runs give the same bits."""

    curves: Pool = field(default_factory=Pool)
    pulls: Pool = field(default_factory=Pool)
    sketch: QuantileSketch = field(default_factory=QuantileSketch)
    seconds: float = 0.0

    @property
    def runs(self) -> int:
        return self.curves.runs

    def plus(self, flight: Flight) -> "Account":
        sketch = self.sketch
        if flight.regrets:
            sketch = copy.copy(sketch)
            sketch.add(np.concatenate(flight.regrets))
        curves = self.curves.plus(Moments(*np.concatenate(flight.curves, axis=1)), flight.runs)
        return Account(
            curves, self.pulls.plus(Moments(*flight.state), flight.runs), sketch, self.seconds + flight.seconds
        )

    def fill(self, variables: Mapping[str, np.ndarray], spans: np.ndarray, quantiles: Sequence[float]) -> None:
        """`spans` are the steps between one record and the next."""
        for name, mean, error in zip(CURVES, self.curves.mean().T, self.curves.standard_error().T, strict=True):
            steps = 1 if name == "regret" else spans
            variables[name][:], variables[f"{name}_sem"][:] = mean / steps, error / steps
        arms = len(self.pulls.mean())  # another environment may have more
        variables["pulls"][:arms], variables["pulls_sem"][:arms] = self.pulls.mean(), self.pulls.standard_error()
        if quantiles:
            variables["regret_quantiles"][:] = self.sketch.quantiles(quantiles)

    def arrays(self) -> Arrays:
        sums: dict[str, Any] = {"curves": np.array(self.curves.sums), "pulls": np.array(self.pulls.sums)}
        levels = numbered("level", self.sketch.levels()) | {"halvings": np.array(self.sketch.halvings, np.int64)}
        return {"runs": np.array(self.runs), "seconds": np.array(self.seconds), **sums, **levels}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        curves, pulls = (Pool(int(arrays["runs"]), Moments(*arrays[name])) for name in ("curves", "pulls"))
        sketch = QuantileSketch([[level] for level in in_order("level", arrays)], arrays["halvings"].tolist())
        return cls(curves, pulls, sketch, float(arrays["seconds"]))
