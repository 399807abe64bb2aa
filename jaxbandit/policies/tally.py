"""Each arm's pulls and total reward."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.sums import Sum


class Tally(NamedTuple):
    """Means come from totals by one division, so 1 of 3 and 2 of 6 tie exactly, and nothing drifts."""

    counts: Array
    rewards: Sum

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(jnp.zeros(arms, np.int32), Sum.full(arms))

    def add(self, arm: Array, reward: Array) -> tuple["Tally", Array, Array]:
        """Count one pull. Return the new tally, and that arm's pulls and mean reward."""
        rewards, total = self.rewards.add_at(arm, reward)
        pulls = (self.counts[arm] + 1).astype(total.dtype)
        return Tally(self.counts.at[arm].add(1), rewards), pulls, total / pulls
