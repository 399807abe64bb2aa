"""A continuous metric's distribution, as a few values, so that a batch of any size is one multinomial draw."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_VALUES = 12


class Distribution(NamedTuple):
    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Distribution":
        """Keep up to 12 distinct values as they are. Cut more into 12 ranges, each time where that explains the most
        variance, and spread the ranges' means to make up the rest. So zeros, and rare large values, keep their shares.
        """
        values, places = np.unique(values, return_inverse=True)
        shares = np.bincount(places, weights)
        whole = cls(values, shares := shares / shares.sum())
        if len(values) > _MOST_VALUES:
            starts = _cuts(values - whole.mean, shares)
            totals, shares = np.add.reduceat(shares * values, starts), np.add.reduceat(shares, starts)
            coarse = cls(totals / shares, shares)
            values = whole.mean + (coarse.values - whole.mean) * whole.std / coarse.std
        commonest_first = np.argsort(-shares, kind="stable")  # a draw ends early once no visitors are left
        return cls(values[commonest_first], shares[commonest_first])

    @classmethod
    def mixture(cls, parts: Sequence["Distribution"], visitors: np.ndarray) -> "Distribution":
        weights = [part.shares * count for part, count in zip(parts, visitors, strict=True)]
        return cls.of(np.concatenate([part.values for part in parts]), np.concatenate(weights))

    @property
    def mean(self) -> float:
        return float(self.shares @ self.values)

    @property
    def std(self) -> float:
        return float(np.sqrt(self.shares @ (self.values - self.mean) ** 2))

    @property
    def skew(self) -> float:
        return float(self.shares @ ((self.values - self.mean) / (self.std or 1)) ** 3)

    @property
    def rarity(self) -> float:
        """For an amount such as revenue, which comes from a few visitors, about how many it takes to get one of those.
        It is 0 for any other metric.
        """
        is_amount = self.skew > 2 and self.std > 2 * self.mean > 0 and self.values.min() > -0.05 * self.std
        return min(self.skew, self.std / self.mean) ** 2 if is_amount else 0.0


def _cuts(values: np.ndarray, shares: np.ndarray) -> list[int]:
    mass, moment = (np.r_[0, np.cumsum(each)] for each in (shares, shares * values))

    def best_cut(start: int, stop: int) -> tuple[float, int, int, int]:
        if stop - start < 2:
            return np.inf, start, start, stop
        inner = slice(start + 1, stop)
        below, above = mass[inner] - mass[start], mass[stop] - mass[inner]
        gaps = (moment[inner] - moment[start]) / below - (moment[stop] - moment[inner]) / above
        gains = gaps**2 * below * above / (below + above)
        return -gains.max(), start, start + 1 + int(gains.argmax()), stop

    ranges = [best_cut(0, len(values))]
    while len(ranges) < _MOST_VALUES:
        _, start, cut, stop = heapq.heappop(ranges)
        heapq.heappush(ranges, best_cut(start, cut))
        heapq.heappush(ranges, best_cut(cut, stop))
    return sorted(start for _, start, _, _ in ranges)
