"""What has been seen of each variant."""

from typing import Any, NamedTuple

import numpy as np


class Counts(NamedTuple):
    """Arrays have a row for each variant, with the control first. Columns are experiments, or periods of one."""

    visitors: np.ndarray
    totals: np.ndarray
    #: For a continuous metric, the summed squares of distances from the mean. None for conversions.
    squares: np.ndarray | None

    @property
    def means(self) -> np.ndarray:
        return self.totals / np.maximum(self.visitors, 1)

    @property
    def variances(self) -> np.ndarray:
        if self.squares is None:
            return self.means * (1 - self.means)
        return self.squares / np.maximum(self.visitors - 1, 1)

    def at(self, index: Any) -> "Counts":
        return Counts(self.visitors[index], self.totals[index], None if self.squares is None else self.squares[index])

    def joined(self, more: "Counts") -> "Counts":
        visitors, squares = self.visitors + more.visitors, None
        if self.squares is not None:
            between = (self.means - more.means) ** 2 * self.visitors * (more.visitors / np.maximum(visitors, 1))
            squares = self.squares + more.squares + between
        return Counts(visitors, self.totals + more.totals, squares)

    def grouped(self, groups: np.ndarray, shape: tuple[int, ...]) -> "Counts":
        """Join flat counts by their places in an array of this shape."""

        def added(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values, np.prod(shape)).reshape(shape)

        found = Counts(added(self.visitors), added(self.totals), None)
        if self.squares is None:
            return found
        between = self.visitors * (self.means - found.means.ravel()[groups]) ** 2
        return found._replace(squares=added(self.squares + between))

    def summed(self, axis: int) -> "Counts":
        """Join along one axis, which is kept with a length of 1."""
        found = Counts(self.visitors.sum(axis, keepdims=True), self.totals.sum(axis, keepdims=True), None)
        if self.squares is None:
            return found
        between = self.visitors * (self.means - found.means) ** 2
        return found._replace(squares=(self.squares + between).sum(axis, keepdims=True))
