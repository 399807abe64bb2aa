"""Arms that pay 1 or 0."""

from typing import ClassVar

import jax.numpy as jnp
import numpy.typing as npt
from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Observation
from jaxbandit.core.checks import PROBABILITY, arm_count
from jaxbandit.core.settings import setting


class _BernoulliArms(Environment):
    reward_range: ClassVar = (0.0, 1.0)

    def reward(self, key: Array, state: Array, obs: Observation, arm: Array) -> Array:
        return draws.bernoulli(key, state[arm]).astype(float)


class Bernoulli(_BernoulliArms):
    """Fixed arms. Arm a pays 1 with chance ``means[a]``, and otherwise 0."""

    means: npt.ArrayLike = setting(check=PROBABILITY.for_each_arm)

    def init(self, key: Array) -> Array:
        return jnp.asarray(self.means, float)


class BernoulliTestbed(_BernoulliArms):
    """Bernoulli arms whose means are drawn afresh for each run, uniformly from 0 to 1."""

    arms: int = setting(10, arm_count, static=True)

    def init(self, key: Array) -> Array:
        return draws.to_uniform(draws.words(key, (int(self.arms),)))
