"""Any environment, with rewards that come late or in batches."""

import math
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Feedback
from jaxbandit.core.checks import one_of, whole_numbers
from jaxbandit.core.errors import InputError
from jaxbandit.core.settings import setting
from jaxbandit.envs.wrapping import Wrapper

MAX_WAIT = 1_000_000
_GEOMETRIC_REACH = 23  # means: no draw from one 32-bit word goes further


def _undelayed(name: str, value: Any) -> None:
    if not isinstance(value, Environment) or value.feedback_schedule() is not None:
        raise InputError(f"{name} must be an environment whose rewards come at once, not {value!r}")


class Delayed(Wrapper):
    """`env`, but the reward for step t reaches the policy only at the first end of a batch from step t + `delay` on.

    Regret and reward are counted when the arm is pulled. The problem and the noise are those of `env` itself.

    Args:
        delay: In steps. If delays are random, their mean.
        batch: Batches end at the multiples of this.
        spread: ``"fixed"``, ``"uniform"`` from 0 to twice `delay`, or ``"geometric"``.

    >>> import jax, jaxbandit as jb
    >>> late = jb.envs.Delayed(jb.envs.BernoulliTestbed(5), delay=100)
    >>> sorted(jb.rollout(jb.UCB(), late, jax.random.key(0), steps=5).arm.tolist())
    [0, 1, 2, 3, 4]
    """

    env: Environment = eqx.field(metadata={"check": _undelayed})
    delay: int = setting(0, whole_numbers(0, MAX_WAIT), static=True)
    batch: int = setting(1, whole_numbers(1, MAX_WAIT), static=True)
    spread: str = setting("fixed", partial(one_of, options=("fixed", "uniform", "geometric")), static=True)
    always_shown: ClassVar = ("env",)

    def feedback_schedule(self) -> Feedback | None:
        delay, batch = int(self.delay), int(self.batch)
        if self.spread == "fixed" or delay == 0:
            return Feedback(delay, batch) if delay or batch > 1 else None
        if self.spread == "uniform":
            return Feedback(2 * delay, batch, lambda key: draws.to_index(draws.words(key), 2 * delay + 1))
        scale = 1 / math.log1p(1 / delay)
        longest = math.ceil(_GEOMETRIC_REACH * scale)
        return Feedback(longest, batch, lambda key: jnp.floor(scale * draws.exponential(key)).astype(np.int32))
