"""Arms whose means are given."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Observation
from jaxbandit.core.checks import FINITE, MAX_ARMS, NON_NEGATIVE, Interval, whole_numbers
from jaxbandit.core.settings import setting
from jaxbandit.envs.arms import MEANS, ChosenFamily, FamilyArms


class _Fixed(Environment):
    means: eqx.AbstractVar[npt.ArrayLike]

    def init(self, key: Array) -> Array:
        return jnp.asarray(self.means, float)

    def stationary_means(self) -> Any:
        return self.means


class Bernoulli(_Fixed, FamilyArms):
    """Arm a pays 1 with chance ``means[a]``, and otherwise 0."""

    means: npt.ArrayLike = setting(check=MEANS["bernoulli"].for_each_arm, rank=1)
    reward_family: ClassVar = "bernoulli"


class Gaussian(_Fixed, FamilyArms):
    """Arm a pays a draw from Normal(``means[a]``, ``std``²)."""

    means: npt.ArrayLike = setting(check=MEANS["gaussian"].for_each_arm, rank=1)
    std: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ("means",)
    reward_family: ClassVar = "gaussian"


class Poisson(_Fixed, FamilyArms):
    """Arm a pays a Poisson count whose mean is ``means[a]``, from 0 to 10⁷."""

    means: npt.ArrayLike = setting(check=MEANS["poisson"].for_each_arm, rank=1)
    reward_family: ClassVar = "poisson"


class Exponential(_Fixed, FamilyArms):
    """Arm a pays an exponential draw whose mean, not rate, is ``means[a]``."""

    means: npt.ArrayLike = setting(check=MEANS["exponential"].for_each_arm, rank=1)
    reward_family: ClassVar = "exponential"


class HeavyTailed(_Fixed):
    """Arm a pays ``means[a]`` plus `scale` times a draw of Student's t.

    Args:
        df: Its degrees of freedom, above 1. Only moments below this order are finite, so at 2 the variance is not.
    """

    means: npt.ArrayLike = setting(check=FINITE.for_each_arm, rank=1)
    df: float = setting(3.0, Interval(low=1, open_low=True))
    scale: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ("means", "df")
    reward_range: ClassVar = (-math.inf, math.inf)

    def reward(self, key: Array, state: Array, obs: Observation, arm: Array) -> Array:
        return state[arm] + self.scale * draws.student_t(key, self.df)


class Gap(_Fixed, ChosenFamily):
    """The last arm's mean is `base` + `gap`, and all the others' is `base`. It is for sweeping over problems.

    Args:
        family: ``"bernoulli"``, ``"gaussian"``, ``"poisson"`` or ``"exponential"``.
        std: The noise, if that is Gaussian.
    """

    gap: float = setting(0.1, NON_NEGATIVE)
    arms: int = setting(2, whole_numbers(2, MAX_ARMS), static=True)
    base: float = setting(0.5, FINITE)
    always_shown: ClassVar = ("gap", "arms")

    def __check_init__(self) -> None:
        self.check_settings()
        MEANS[self.family](f"Gap: with {self.family} rewards, base", self.base)
        MEANS[self.family](f"Gap: with {self.family} rewards, base + gap", self.base + self.gap)

    @property  # type: ignore[misc]
    def means(self) -> Any:  # type: ignore[override]
        is_traced = any(isinstance(number, jax.core.Tracer) for number in (self.base, self.gap))
        return self.base + self.gap * ((jnp if is_traced else np).arange(int(self.arms)) == self.arms - 1)
