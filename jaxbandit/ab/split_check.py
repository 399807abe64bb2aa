"""Whether visitors were split as they were meant to be."""

import numpy as np
from scipy import special

#: A split is flagged below this p-value. It is low because every experiment is checked, often every day.
LEVEL = 0.001


def _chi_square(visitors: np.ndarray, expected: np.ndarray) -> float:
    if (visitors[expected == 0] > 0).any():
        return 0.0
    freedom = np.maximum((expected > 0).sum(axis=0) - 1, 0).sum()
    distance = ((visitors - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
    return float(special.chdtrc(freedom, distance)) if freedom else 1.0


def _by_period(visitors: np.ndarray, expected: np.ndarray) -> float:
    is_large = ((expected >= 5) | (expected == 0)).all(axis=0)  # the test needs that
    return _chi_square(visitors[:, is_large], expected[:, is_large])


def mismatch(visitors: np.ndarray, shares: np.ndarray) -> float:
    """Return the p-value of the split in all and of that in each period, corrected for making two tests.

    Both have a row for each variant. `shares` has one column, or one for each period.
    """
    expected = visitors.sum(axis=0) * shares / np.maximum(shares.sum(axis=0), 1e-300)
    in_all = _chi_square(visitors.sum(axis=1, keepdims=True), expected.sum(axis=1, keepdims=True))
    return in_all if visitors.shape[1] == 1 else min(1.0, 2 * in_all, 2 * _by_period(visitors, expected))


def moves(visitors: np.ndarray) -> bool:
    """Whether the split differs between periods by more than chance."""
    visitors = visitors[:, visitors.any(axis=0)]
    expected = visitors.sum(axis=1, keepdims=True) * visitors.sum(axis=0) / visitors.sum()
    freedom = (len(visitors) - 1) * (visitors.shape[1] - 1)
    return bool(freedom and special.chdtrc(freedom, ((visitors - expected) ** 2 / expected).sum()) < LEVEL)
