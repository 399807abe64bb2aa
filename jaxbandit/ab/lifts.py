"""Each challenger's lift over the control, estimated within periods so that moving rates do not bias it.

In a period of N visitors, a challenger and the control carry the information I = n₀n₁ / (n₀ + n₁). The lift is a mean
of the periods' differences, with one of these weights:

pooled      All visitors are one period. That is right while the split stays the same.
stratified  I, as in the test of Cochran, Mantel and Haenszel. It is the most precise.
weighted    √(N·I), as in the batched least squares of Zhang, Janson and Murphy (2020). Each period then adds the same
            variance whatever its split, so z is normal even if the split followed earlier results.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from jaxbandit.ab.counts import Counts

Weighting = Literal["pooled", "stratified", "weighted"]


class Lifts(NamedTuple):
    """Sums over periods of h times each quantity, or h² times each variance. There is a row for each challenger."""

    weight: np.ndarray
    difference: np.ndarray
    shared_variance: np.ndarray  # as it is if the two have one distribution
    control_mean: np.ndarray
    #: These have a first axis for the control and the challenger.
    inverse_visitors: np.ndarray
    visitors: Any = 0.0
    squares: Any = 0.0
    freedom: Any = 0.0

    @classmethod
    def of(cls, counts: Counts, weighting: Weighting) -> "Lifts":
        """Take each column of `counts` as one period."""
        ours, theirs, means = counts.visitors[:1], counts.visitors[1:], counts.means
        both = np.maximum(ours + theirs, 1)
        information, difference = ours * theirs / both, means[1:] - means[:1]
        size = counts.visitors.sum(axis=0) * (information > 0) if weighting == "weighted" else information
        weight = np.sqrt(size * information) if weighting == "weighted" else information
        inverse_visitors = size / both * _paired(counts.visitors)[::-1]
        if counts.squares is None:
            rate = (counts.totals[:1] + counts.totals[1:]) / both
            variance = rate * (1 - rate)
            variance = variance if weighting == "pooled" else variance * both / np.maximum(both - 1, 1)
            return cls(weight, weight * difference, size * variance, weight * means[:1], inverse_visitors)
        visitors, squares = (_paired(values) * (information > 0) for values in (counts.visitors, counts.squares))
        variance = np.where(both > 2, squares.sum(axis=0) / np.maximum(both - 2, 1), difference**2 / 2)
        sums = weight, weight * difference, size * variance, weight * means[:1], inverse_visitors
        return cls(*sums, visitors, squares, np.maximum(visitors - 1, 0))

    def joined(self, more: "Lifts") -> "Lifts":
        return Lifts(*map(np.add, self, more))

    def summed(self) -> "Lifts":
        """Join the columns."""
        return Lifts(*(part.sum(axis=-1, keepdims=True) if np.ndim(part) else part for part in self))

    @property
    def is_continuous(self) -> bool:
        return np.ndim(self.squares) > 0

    @property
    def lift(self) -> np.ndarray:
        return self.difference / self._divisor

    @property
    def _divisor(self) -> np.ndarray:
        return np.maximum(self.weight, 1e-30)

    @property
    def variance(self) -> np.ndarray:
        """Of the lift. It is infinite if nothing is known of it.

        For a continuous metric it is the larger of Student's and Welch's. Welch's alone is too small when a variant
        with few visitors has missed the large values, and Student's alone when that variant really varies more.
        """
        variance = self.shared_variance
        if self.is_continuous:
            variance = np.where((self.visitors > 1).all(axis=0), np.maximum(variance, self._own.sum(axis=0)), 0)
        return np.where(variance > 0, variance / self._divisor**2, np.inf)

    def by_welch(self) -> "Lifts":
        """Return these with the variance that analysts usually take for a continuous metric."""
        return self._replace(shared_variance=0 * self.shared_variance) if self.is_continuous else self

    @property
    def _own(self) -> np.ndarray:
        return self.inverse_visitors * self.squares / np.maximum(self.freedom, 1)

    def widened(self, z: Any) -> Any:
        """Turn a critical z into Student's t, with Satterthwaite's degrees of freedom."""
        if not self.is_continuous:
            return z
        own = self._own + 1e-12 * self.inverse_visitors * self.shared_variance / self._divisor + 1e-300
        shares = own / own.sum(axis=0)
        freedom = 1 / (shares**2 / np.maximum(self.visitors - 1, 1)).sum(axis=0)
        # Wallace's approximation is far quicker, and within 0.01% from 30 degrees on.
        z, few = z + 0 * freedom, freedom < 30
        t = np.sqrt(freedom * np.expm1(np.minimum((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom, 200)))
        t[few] = np.minimum(np.abs(special.stdtrit(freedom[few], np.maximum(special.ndtr(-z[few]), 1e-50))), 1e50)
        return t

    def allows(self, lift: Any, z: Any) -> np.ndarray:
        """Whether `lift` is in the interval for this critical `z`. It holds 0 just when the test finds nothing."""
        variance = self.variance if self.is_continuous else self._variance_given(lift)
        return (self.lift - lift) ** 2 <= self.widened(z) ** 2 * variance

    def interval(self, z: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return its ends, for lifts that have one column."""
        if self.is_continuous:
            margin = self.widened(z) * np.sqrt(self.variance)
            return self.lift - margin, self.lift + margin
        ends = []
        for end in -1, 1:
            inside, reach = self.lift, end - self.lift
            for _ in range(7):  # each round tries 64 points at once, in place of the one column
                reach = reach / 64
                steps = np.logical_and.accumulate(self.allows(inside + reach * np.arange(1, 65), z), axis=-1)
                inside = inside + reach * np.minimum(steps.sum(axis=-1, keepdims=True), 63)
            ends.append(inside)
        return ends[0], ends[1]

    def _variance_given(self, lift: Any) -> np.ndarray:
        """Take the likeliest rates that differ by `lift` (Mee, 1984), so that few conversions, or none, give a right
        interval. Unequal weights count as fewer visitors.
        """
        inverse = np.maximum(self.inverse_visitors / self._divisor**2, 1e-30)
        control = np.clip(self.control_mean / self._divisor, 0, 1)
        rates = np.clip([control, control + self.lift], 0, 1)
        pooled = (rates / inverse).sum(axis=0) / (1 / inverse).sum(axis=0)
        if_steady = pooled * (1 - pooled) * inverse.sum(axis=0)
        scale = np.where(np.isfinite(self.variance), self.variance / np.maximum(if_steady, 1e-300), 1)
        # The likelihood's slope falls with the control's rate. Its cubic has a formula, but that fails for rare events.
        low, high = np.maximum(-lift, 0 * control), np.minimum(1 - lift, 1 + 0 * control)
        for _ in range(40):
            tried = np.array([(low + high) / 2, (low + high) / 2 + lift])
            rises = ((rates - tried) / (inverse * np.maximum(tried * (1 - tried), 1e-30))).sum(axis=0) > 0
            low, high = np.where(rises, tried[0], low), np.where(rises, high, tried[0])
        return np.where(self.weight > 0, scale * (tried * (1 - tried) * inverse).sum(axis=0), np.inf)


def _paired(values: np.ndarray) -> np.ndarray:
    return np.array(np.broadcast_arrays(values[:1], values[1:]))
