"""Each arm's pulls and total reward."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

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
        pulls = self.counts[arm] + 1
        return Tally(self.counts.at[arm].add(1), rewards), pulls.astype(total.dtype), _rounded_correctly(total, pulls)


def _rounded_correctly(total: Array, pulls: Array) -> Array:
    """Divide. XLA's float32 division on NVIDIA GPUs is off by up to two units, which would break ties."""

    def in_float64(total: Array, pulls: Array) -> Array:
        with jax.enable_x64():
            return lax.div(total.astype(np.float64), pulls.astype(np.float64)).astype(total.dtype)

    # `pulls` must arrive as an integer, or LLVM would see that float32 is wide enough and narrow the division again.
    return lax.platform_dependent(total, pulls, cuda=in_float64, default=jnp.divide)
