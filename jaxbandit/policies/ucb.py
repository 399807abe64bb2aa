"""Upper confidence bounds of the form mean + bonus. Each pulls every arm once first, in random order."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.core.checks import NON_NEGATIVE
from jaxbandit.core.multiply_add import multiply_add
from jaxbandit.core.settings import setting
from jaxbandit.policies.index import Arms, IndexPolicy


class UCB(IndexPolicy):
    """Pull the arm with the highest

        mean + c · √(ln t / pulls)

    Sutton and Barto (2018), section 2.7. The default is UCB1 of Auer, Cesa-Bianchi and Fischer (2002), which is meant
    for rewards from 0 to 1. Some libraries put `c` under the root; their value is the square of this one.

    Args:
        c: At least 0. Larger values explore more.
    """

    c: float = setting(math.sqrt(2), NON_NEGATIVE)

    def prepare(self, arms: Arms) -> Array:
        return lax.rsqrt(arms.pulls)

    def index(self, arms: Arms) -> Array:
        return multiply_add(self.c * jnp.sqrt(jnp.log(arms.t)), arms.prepared, arms.mean)


class UCB1Tuned(IndexPolicy):
    """For rewards from 0 to 1, pull the arm with the highest

        mean + √(ln t / pulls · min(¼, variance + √(2 ln t / pulls)))

    Auer, Cesa-Bianchi and Fischer (2002), section 4. It does well, but has no proven bound.
    """

    reward_range: ClassVar = (0.0, 1.0)

    def prepare(self, arms: Arms) -> tuple[Array, Array]:
        return lax.rsqrt(arms.pulls), arms.variance

    def index(self, arms: Arms) -> Array:
        width, variance = arms.prepared
        radius = jnp.sqrt(jnp.log(arms.t)) * width
        return arms.mean + radius * jnp.sqrt(jnp.minimum(0.25, variance + math.sqrt(2) * radius))


class UCBV(IndexPolicy):
    """For rewards from 0 to 1, pull the arm with the highest

        mean + √(2 · variance · E / pulls) + 3 · c · E / pulls,   where E = zeta · ln t

    Audibert, Munos and Szepesvári (2009). Their bound holds for the defaults.

    Args:
        zeta, c: At least 0.
    """

    zeta: float = setting(1.2, NON_NEGATIVE)
    c: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ()
    reward_range: ClassVar = (0.0, 1.0)

    def prepare(self, arms: Arms) -> tuple[Array, Array]:
        return jnp.sqrt(2 * arms.variance / arms.pulls), 3 * self.c / arms.pulls

    def index(self, arms: Arms) -> Array:
        (spread, skew), exploration = arms.prepared, self.zeta * jnp.log(arms.t)
        return arms.mean + spread * jnp.sqrt(exploration) + skew * exploration


class MOSS(IndexPolicy):
    """With K arms and a horizon of T steps, pull the arm with the highest

        mean + c · √(max(0, ln(T / (K · pulls))) / pulls)

    Audibert and Bubeck (2009), whose c = 1 is meant for rewards from 0 to 1. Its worst-case regret is of order √(KT).

    Args:
        c: At least 0. For normal noise, twice its standard deviation is the usual choice.
    """

    c: float = setting(1.0, NON_NEGATIVE)
    always_shown: ClassVar = ()

    def prepare(self, arms: Arms) -> Array:
        share = arms.horizon / (arms.spec.arms * arms.pulls)
        return self.c * jnp.sqrt(jnp.log(jnp.maximum(share, 1)) / arms.pulls)

    def index(self, arms: Arms) -> Array:
        return arms.mean + arms.prepared
