"""The variants as they really are, in many simulated experiments at once."""

from dataclasses import dataclass, replace

import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.distribution import Distribution
from jaxbandit.ab.posterior import Posterior


@dataclass(frozen=True)
class World:
    """Each variant's mean at the first visitor, which moves by `drift` over `span` visitors and then stays.

    Arrays have a row for each variant, and either one column or one for each experiment.
    """

    means: np.ndarray
    stds: np.ndarray | None  # None for conversions
    drift: np.ndarray
    span: int
    #: −1 if less is better.
    sign: int = 1
    #: What each experiment draws its means from, if they are estimates.
    posterior: Posterior | None = None
    #: For a metric that is not normal. A rare amount is scaled to the mean of the moment, and any other is shifted.
    distributions: tuple[Distribution, ...] | None = None

    @property
    def variants(self) -> int:
        return len(self.means)

    @property
    def has_a_lift(self) -> bool:
        """Whether any challenger differs from the control over the span, or may do."""
        return self.posterior is not None or bool(self.benefits(self.span).any())

    def drawn(self, runs: int, rng: np.random.Generator) -> "World":
        if self.posterior is None:
            return replace(self, means=np.repeat(self.means, runs, axis=1))
        return replace(self, means=self.posterior.draw(runs, rng))

    def levelled(self) -> "World":
        """Make the variants alike, for counting false positives. Normal ones keep their own deviations."""
        means, drift = (np.repeat(x.mean(axis=0, keepdims=True), len(x), axis=0) for x in (self.means, self.drift))
        alike = self.distributions and (Distribution.mixture(self.distributions, np.ones(self.variants)),)
        return replace(self, means=means, drift=drift, distributions=alike and alike * self.variants)

    def means_over(self, start: int, stop: int) -> np.ndarray:
        if not self.drift.any():
            return self.means
        first, last = min(start, self.span), min(stop, self.span)
        moved = (last - first) * (last + first) / (2 * self.span) + (stop - last) - (start - first)
        means = self.means + self.drift * moved / (stop - start)
        return np.clip(means, 0, 1) if self.stds is None else means

    def stds_at(self, means: np.ndarray) -> np.ndarray:
        if self.stds is None:
            return np.sqrt(means * (1 - means))
        if self.distributions is None:
            return self.stds
        pairs = zip(self.distributions, means, strict=True)
        return np.array([each.std * (abs(mean / each.mean) if each.rarity else 1 + 0 * mean) for each, mean in pairs])

    def benefits(self, stop: int) -> np.ndarray:
        """Return 1 for each challenger that is truly better than the control up to `stop`, −1 if worse, and else 0."""
        means = self.means_over(0, stop)
        lifts = means[1:] - means[:1]
        return self.sign * np.sign(lifts) * (np.abs(lifts) > 1e-12 * np.abs(means[:1]))

    def nothing(self) -> Counts:
        zeros = np.zeros(self.means.shape)
        return Counts(zeros, zeros, None if self.stds is None else zeros)

    def visited(self, visitors: np.ndarray, means: np.ndarray, rng: np.random.Generator) -> Counts:
        """Draw a batch's totals directly, so that its size costs nothing."""
        counts = visitors.astype(float)
        if self.stds is None:
            return Counts(counts, rng.binomial(visitors, means).astype(float), None)
        if self.distributions is None:
            sums = np.sqrt(counts) * rng.standard_normal(counts.shape)
            squares = 2 * rng.standard_gamma(np.maximum(counts - 1, 0) / 2)
        else:
            sums, squares = np.empty((2, *counts.shape))
            for variant, each in enumerate(self.distributions):
                scores, times = (each.values - each.mean) / each.std, rng.multinomial(visitors[variant], each.shares)
                from_commonest = scores - scores[0]  # so that equal values have no variance at all
                total, total_square = np.einsum("rv,pv->pr", times, [from_commonest, from_commonest**2])
                sums[variant] = total + counts[variant] * scores[0]
                squares[variant] = np.maximum(total_square - total**2 / np.maximum(counts[variant], 1), 0)
        stds = self.stds_at(means)
        return Counts(counts, counts * means + stds * sums, stds**2 * squares)
