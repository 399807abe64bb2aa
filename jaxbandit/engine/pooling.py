"""Means and standard errors over runs, in an order that depends on nothing but the runs' numbers."""

from typing import Any

import numpy as np

from jaxbandit.fuse import Moments


def moments_of(values: np.ndarray) -> Moments:
    """Pool an array whose first axis is the runs."""
    first = values[0].astype(np.float64)
    differences = values - first
    return Moments(first, np.einsum("r...->...", differences), np.einsum("r...,r...->...", differences, differences))


def rebased(moments: Moments, runs: Any, first: Any) -> tuple[Any, Any]:
    """Return the two sums of `moments`, of that many `runs`, as if differences had been taken from `first`."""
    offset = moments.first - first
    differences = moments.differences + runs * offset
    return differences, moments.squares + offset * (moments.differences + differences)


class Pool:
    """Adds up tiles of runs, in float64."""

    def __init__(self, first: np.ndarray) -> None:
        self.runs, self.first = 0, first.astype(np.float64)
        self.differences, self.squares = np.zeros((2, *first.shape))

    def add(self, moments: Moments, runs: int) -> None:
        differences, squares = rebased(moments, runs, self.first)
        self.differences += differences
        self.squares += squares
        self.runs += runs

    def mean(self) -> np.ndarray:
        return self.first + self.differences / self.runs

    def standard_error(self) -> np.ndarray:
        if self.runs == 1:
            return np.full_like(self.first, np.nan)
        return np.sqrt(np.maximum(self.squares - self.differences**2 / self.runs, 0) / (self.runs * (self.runs - 1)))
