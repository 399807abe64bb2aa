"""What an experiment says of each variant's true mean."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from jaxbandit.ab.counts import Counts

_LEVELS = special.ndtr(np.linspace(-5.5, 5.5, 221))


@dataclass(frozen=True)
class Posterior:
    """Arrays have a row for each variant, and one column. `evidence` counts the visitors, with those of the prior."""

    family: Literal["beta", "gamma", "t"]
    means: np.ndarray
    evidence: np.ndarray
    stds: np.ndarray | None = None

    @classmethod
    def after(cls, seen: Counts, rarity: float = 0.0) -> "Posterior":
        """Use a prior on the scale of the data, so that a variant with few visitors is expected to be like the rest.

        For rates it is worth one conversion, and has its median near the overall rate. From ⅓ to ⅔ it is uniform.
        For a rare amount it is worth `rarity` visitors. For any other metric it is flat.
        """
        overall = seen.summed(0)
        if seen.squares is None:
            rate = ((overall.totals + 0.5) / (overall.visitors + 1)).item()
            successes, failures = (max(1, 2 / (3 * share) - 1) for share in (1 - rate, rate))
            evidence = seen.visitors + successes + failures
            return cls("beta", (seen.totals + successes) / evidence, evidence)
        within = seen.squares.sum() / max(np.maximum(seen.visitors - 1, 0).sum(), 1) or overall.variances.item()
        evidence = np.maximum(seen.visitors + rarity, 2)
        means = (seen.totals + rarity * overall.means) / (seen.visitors + rarity)
        variances = (seen.squares + rarity * within) / (evidence - 1)
        return cls("gamma" if rarity else "t", means, evidence, np.sqrt(np.where(variances > 0, variances, within)))

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        if self.stds is None:
            return self.means * self.evidence, (1 - self.means) * self.evidence
        errors = self.stds / np.sqrt(self.evidence)
        return (
            (self.evidence - 1, errors) if self.family == "t" else ((self.means / errors) ** 2, errors**2 / self.means)
        )

    def draw(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        (first, second), shape = self._parameters, (len(self.means), runs)
        if self.family == "t":
            return self.means + second * rng.standard_t(first, shape)
        return (rng.beta if self.family == "beta" else rng.gamma)(first, second, shape)

    def _quantiles(self) -> np.ndarray:
        first, second = self._parameters
        if self.family == "t":
            return self.means + second * special.stdtrit(first, _LEVELS)
        if self.family == "gamma":
            return second * special.gammaincinv(first, _LEVELS)
        return special.betaincinv(first, second, _LEVELS)

    def chance_best(self, sign: int) -> np.ndarray:
        """Return each variant's probability of having the highest mean, or for a `sign` of −1 the lowest."""
        quantiles = np.sort(sign * self._quantiles())
        grid = np.unique(quantiles)
        below = np.array([special.ndtr(np.interp(grid, row, special.ndtri(_LEVELS))) for row in quantiles])
        middles = (below[:, 1:] + below[:, :-1]) / 2
        chances = (np.diff(below) * middles.prod(axis=0) / middles).sum(axis=1)
        return chances / chances.sum()


def adjusted(periods: Counts) -> Counts:
    """Sum the periods, but take out what a variant gained from having more of the visitors in a good one.

    That is a least-squares fit of a term for each period and each variant. Each variant is then left with as many
    visitors as make the variances of all differences about right (Firth's quasi-variances).
    """
    whole, sizes = periods.summed(1), np.maximum(periods.visitors.sum(axis=0), 1)
    visitors, variants = whole.visitors[:, 0], len(whole.visitors)
    information = np.diag(visitors) - periods.visitors / sizes @ periods.visitors.T
    inverse = np.zeros((variants, variants))
    inverse[1:, 1:] = np.linalg.inv(information[1:, 1:])
    effects = inverse @ (periods.totals - periods.visitors * periods.totals.sum(axis=0) / sizes).sum(axis=1)
    means = effects + (whole.totals.sum() - visitors @ effects) / visitors.sum()

    first, second = np.triu_indices(variants, 1)
    variances = inverse[first, first] + inverse[second, second] - 2 * inverse[first, second]
    pairs = (np.eye(variants)[first] + np.eye(variants)[second]) / visitors / variances[:, None]
    kept = 1 / (1 + np.maximum(np.linalg.lstsq(pairs, 1 - pairs.sum(axis=1))[0], 0))[:, None]
    if periods.squares is None:
        return Counts(whole.visitors * kept, whole.visitors * kept * np.clip(means, 0, 1)[:, None], None)
    left = whole.visitors * kept
    return Counts(left, left * means[:, None], whole.variances * np.maximum(left - 1, 0))
