"""Arms that pay their mean plus normal noise."""

import math
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy.typing as npt
from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Observation
from jaxbandit.core.checks import FINITE, NON_NEGATIVE, arm_count
from jaxbandit.core.settings import setting


class _GaussianArms(Environment):
    std: eqx.AbstractVar[float]
    reward_range: ClassVar = (-math.inf, math.inf)

    def reward(self, key: Array, state: Array, obs: Observation, arm: Array) -> Array:
        return state[arm] + self.std * draws.normal(key)


class Gaussian(_GaussianArms):
    """Fixed arms. Arm a pays a draw from Normal(``means[a]``, ``std``²)."""

    means: npt.ArrayLike = setting(check=FINITE.for_each_arm)
    std: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ("means",)

    def init(self, key: Array) -> Array:
        return jnp.asarray(self.means, float)


class GaussianTestbed(_GaussianArms):
    """Gaussian arms whose means are drawn afresh for each run, from Normal(`mean`, 1). `std` is the reward noise.

    The defaults are the 10-armed testbed of Sutton and Barto (2018), section 2.3.
    """

    arms: int = setting(10, arm_count, static=True)
    mean: float = setting(0.0, FINITE)
    std: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ("arms",)

    def init(self, key: Array) -> Array:
        return self.mean + draws.normal(key, (int(self.arms),))
