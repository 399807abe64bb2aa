"""Decision rules: when a challenger is declared better or worse than the control."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jaxbandit.ab.lifts import Lifts, Weighting

#: A grid for integrating over a standard normal.
NODES = np.linspace(-8, 8, 1601)
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


@dataclass(frozen=True)
class Rule:
    """A two-sided test of each challenger against the control.

    Without an `effect`, the threshold is for |z|, and there is one look. With one, it is for the log of the mixture
    sequential probability ratio, with lifts from Normal(0, effect²) (Johari et al., 2017). With no true lift that ratio
    ever passes 1/α with probability at most α, however often it is looked at and whenever a variant is dropped.
    """

    weighting: Weighting
    threshold: float
    effect: float | None = None

    @classmethod
    def sequential(cls, weighting: Weighting, alpha: float, challengers: int, effect: float) -> "Rule":
        return cls(weighting, math.log(challengers / alpha), effect)

    @classmethod
    def for_a_moving_split(cls, weighting: Weighting, alpha: float, challengers: int) -> "Rule":
        """The weighted z is normal as it stands, but is noisy once a variant is starved of traffic.

        The stratified z is precise then. But Thompson sampling stops gathering evidence when z is far from 0, which in
        simulation makes that up to three times as common, and nearly four times in the far tails, whatever the drift.
        So it is tested at a third or a quarter of the level.
        """
        inflation = 1 if weighting == "weighted" else 3 if alpha >= 0.05 else 4
        return cls(weighting, sidak(alpha / inflation, challengers))

    def critical_z(self, variance: np.ndarray) -> Any:
        if self.effect is None:
            return self.threshold
        gain = np.maximum(self.effect**2 / variance, 1e-30)
        return np.sqrt((1 + 1 / gain) * (2 * self.threshold + np.log1p(gain)))

    def findings(self, lifts: Lifts) -> np.ndarray:
        """Return 1 for each challenger that is found higher than the control, −1 for one found lower, and else 0."""
        lift, variance = lifts.lift, lifts.variance
        return np.sign(lift) * (lift**2 > lifts.widened(self.critical_z(variance)) ** 2 * variance)

    def __str__(self) -> str:
        if self.effect is not None:
            return f"ratio > {math.exp(self.threshold):.4g}"
        return f"{'' if self.weighting == 'pooled' else self.weighting + ' '}|z| > {self.threshold:.2f}"


def dunnett(alpha: float, variances: np.ndarray) -> float:
    """Return the value that any challenger's |z| passes with probability `alpha` (Dunnett, 1955).

    `variances` are those of the variants' means, to any scale. The control's makes the challengers' z correlated.
    """
    low, high = sidak(alpha, 1), sidak(alpha, len(variances) - 1)
    shared = (variances[0] / (variances[0] + variances[1:]))[:, None]
    centres, spreads = np.sqrt(shared) * NODES, np.sqrt(np.maximum(1 - shared, 1e-12))
    while high - low > 1e-7:
        bound = (low + high) / 2
        inside = special.ndtr((bound - centres) / spreads) - special.ndtr((-bound - centres) / spreads)
        low, high = (bound, high) if 1 - inside.prod(axis=0) @ WEIGHTS > alpha else (low, bound)
    return high


def sidak(alpha: float, challengers: int) -> float:
    """Return Dunnett's threshold for uncorrelated z, which is the highest, and so holds for a split that moves."""
    return float(-special.ndtri(-math.expm1(math.log1p(-alpha) / challengers) / 2))
