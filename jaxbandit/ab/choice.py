"""Which design to recommend."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxbandit.ab.designs import Design

_SIMPLEST_FIRST = "fixed", "test_then_serve", "sequential", "thompson_floor", "thompson_control", "top_two", "thompson"
#: A design is passed over for a less simple one only if that is this much better, beyond the simulation's error.
_WORTHWHILE = 0.05


def keeps_level(table: pd.DataFrame, designs: Mapping[str, Design], alpha: float, runs: int) -> pd.Series:
    """A rule that is valid in large samples can still fail in a small one, and the simulation shows that."""
    limit = 1.1 * alpha + 2 * math.sqrt(alpha * (1 - alpha) / runs)
    return (table["false_positives"] <= limit) & np.array([designs[name].is_valid for name in table.index])


def reaching(table: pd.DataFrame, designs: Mapping[str, Design], power: float, visitors: int) -> pd.DataFrame:
    """Return the sound designs that have the power beyond the simulation's error. A fixed test goes by its size."""
    tested = [min(visitors, designs[name].test_visitors) for name in table.index]
    enough = (table["power"] - 2 * table["power_sem"] >= power) | table.index.isin(["fixed", "test_then_serve"])
    enough &= table["visitors_needed"] <= tested
    return table[enough & table["keeps_level"]]


def as_good_as_the_best(rows: pd.DataFrame, column: str) -> list[str]:
    """Return the designs whose figure is about the lowest, with the simplest first."""
    rows = rows[np.isfinite(rows[column]) & rows["keeps_level"]]
    if rows.empty:
        return []
    best, errors = rows[column].idxmin(), rows[f"{column}_sem"]
    is_close = rows[column] <= (1 + _WORTHWHILE) * rows[column][best] + 3 * np.hypot(errors, errors[best])
    return [name for name in _SIMPLEST_FIRST if is_close.get(name, False)]
