"""Each arm's pulls and total reward."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandit.core.derivatives import not_below_zero
from jaxbandit.core.sums import Sum

#: Discounting leaves an arm alone below this many pulls, for underflow would spoil its mean.
_FAINTEST = 1e-18


class Spread(NamedTuple):
    """Squares about an arm's first reward, since those about 0 would lose the variance of rewards far from it."""

    origin: Array
    squares: Sum


class Tally(NamedTuple):
    """For all arms or for one. Means come from totals by one division, so 1 of 3 and 2 of 6 tie exactly."""

    counts: Array | Sum  # whole numbers, unless they are discounted
    rewards: Sum
    spread: Spread | None = None

    @classmethod
    def empty(cls, arms: int, discounted: bool = False, with_variance: bool = False) -> Self:
        zeros = Sum.full(arms)
        counts = zeros if discounted else jnp.zeros(arms, np.int32)
        return cls(counts, zeros, Spread(zeros.total, zeros) if with_variance else None)

    @classmethod
    def of(cls, pulls: Array, rewards: Array) -> Self:
        """Make a tally from totals, whose pulls need not be whole."""
        return cls(Sum.full(pulls.shape, pulls), Sum.full(pulls.shape, rewards))

    @property
    def _count(self) -> Array:
        return self.counts.total if isinstance(self.counts, Sum) else self.counts

    @property
    def pulls(self) -> Array:
        return self._count.astype(float)

    @property
    def tried(self) -> Array:
        return self._count > 0

    @property
    def mean(self) -> Array:
        """It is 0 for an untried arm."""
        return _rounded_correctly(self.rewards.total, jnp.where(self.tried, self._count, 1))

    @property
    def variance(self) -> Array | None:
        """The mean squared distance of the rewards from their mean, if that is kept."""
        if self.spread is None:
            return None
        squares = self.spread.squares.total / jnp.where(self.tried, self.pulls, 1)
        return jnp.where(self.tried, jnp.maximum(squares - (self.mean - self.spread.origin) ** 2, 0), 0)

    @property
    def failures(self) -> Array:
        """The pulls less the total reward, right even when that is a tiny part of them."""
        rounding = self.counts.carry if isinstance(self.counts, Sum) else self.counts - self.pulls.astype(np.int32)
        return not_below_zero(Sum(self.pulls, rounding.astype(float)).since(self.rewards))

    def counting(self, reward: ArrayLike, times: int = 1, exactly: bool = False) -> "Tally":
        """Count a reward for one arm, or with `times` of −1 take it back. Only what was added `exactly` can be."""
        add, spread = Sum.add_exactly if exactly else Sum.add, self.spread
        if spread is not None:
            # An origin of 0 keeps the sums of 0/1 rewards whole, so that equal records tie.
            origin = jnp.where(self.tried, spread.origin, jnp.where(reward == 1, 0, reward))
            spread = Spread(origin, add(spread.squares, times * (reward - origin) ** 2))
        counts = self.counts.add(times) if isinstance(self.counts, Sum) else self.counts + times
        counted = Tally(counts, add(self.rewards, times * reward), spread)
        return counted if times > 0 else jax.tree.map(lambda part: jnp.where(counted.tried, part, 0), counted)

    def discounted(self, discount: ArrayLike) -> "Tally":
        loss = jnp.where(self.pulls > _FAINTEST, discount - 1, 0)

        def faded(part: Array | Sum) -> Array | Sum:
            # Adding the loss keeps a discount near 1 from being rounded away, and multiplying does the same near 0.
            if not isinstance(part, Sum):
                return part
            slowly, quickly = part.add(loss * part.total), jax.tree.map(lambda x: x * discount, part)
            return jax.tree.map(lambda slow, quick: jnp.where(loss < -0.5, quick, slow), slowly, quickly)

        return jax.tree.map(faded, self, is_leaf=lambda part: isinstance(part, Sum))


def of_arm(arrays: Any, arm: Array) -> Any:
    return jax.tree.map(lambda array: array.at[arm].get(mode="clip"), arrays)


def with_arm(arrays: Any, arm: Array, values: Any) -> Any:
    """Set one entry of each array, unless `arm` is out of range."""
    return jax.tree.map(lambda array, value: array.at[arm].set(value, mode="drop"), arrays, values)


def _rounded_correctly(total: Array, pulls: Array) -> Array:
    """Divide. XLA's float32 division on NVIDIA GPUs is off by up to two units, which would break ties."""

    def in_float64(total: Array, pulls: Array) -> Array:
        with jax.enable_x64():
            return lax.div(total.astype(np.float64), pulls.astype(np.float64)).astype(total.dtype)

    # `pulls` must arrive as an integer, or LLVM would see that float32 is wide enough and narrow the division again.
    return lax.platform_dependent(total, pulls, cuda=in_float64, default=jnp.divide)
