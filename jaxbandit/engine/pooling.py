"""Means and standard errors over runs, in an order that depends on nothing but the runs' numbers."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Moments(NamedTuple):
    """Sums of some runs' differences from the first of them, and of the squares. Raw squares would lose the variance."""

    first: Any
    differences: Any
    squares: Any


def deviation(values: Array, first: Array, counted: Array) -> tuple[Array, Array]:
    """Return what `values` add to the two sums of Moments."""
    difference = jnp.where(counted, values - first, 0)
    return difference, difference * difference


class Pool:
    """Adds up tiles of runs, in float64."""

    def __init__(self, first: np.ndarray) -> None:
        self.runs, self.first = 0, first
        self.differences, self.squares = np.zeros_like(first), np.zeros_like(first)

    def add(self, moments: Moments, runs: int) -> None:
        offset = moments.first - self.first
        moved = moments.differences + runs * offset
        self.squares += moments.squares + offset * (moments.differences + moved)
        self.differences += moved
        self.runs += runs

    def mean(self) -> np.ndarray:
        return self.first + self.differences / self.runs

    def standard_error(self) -> np.ndarray:
        if self.runs == 1:
            return np.full_like(self.first, np.nan)
        return np.sqrt(np.maximum(self.squares - self.differences**2 / self.runs, 0) / (self.runs * (self.runs - 1)))
