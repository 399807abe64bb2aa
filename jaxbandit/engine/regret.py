"""How far an arm falls short of the best one."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.platforms import by_engine


class Best(NamedTuple):
    mean: Array
    arm: Array

    @classmethod
    def of(cls, means: Array) -> "Best":
        return cls(means.max(), means.argmax().astype(np.int32))


def shortfall(means: Array, arm: Array, best: Best) -> tuple[Array, Array]:
    """Return the regret of `arm`, which may be an array of arms, and whether it is a best one."""

    def plainly(means: Array, arm: Array, best: Best) -> Array:
        return best.mean - means[arm]

    def by_one_formula(means: Array, arm: Array, best: Best) -> Array:
        # XLA works computed means out afresh for each reader, and may round them differently each time. Read together
        # and compared, not subtracted, equal means stay equal.
        theirs, top = jnp.split(means[jnp.append(arm, best.arm)], [arm.size])
        is_best = (arm == best.arm) | (theirs >= top)
        return jnp.where(is_best & jnp.isfinite(top), 0, top - theirs).reshape(arm.shape)

    regret = by_engine(means, arm, best, fused=plainly, xla=by_one_formula)
    return regret, regret == 0


def shortfall_in_hindsight(means: Array, arm: Array, is_best: Array) -> tuple[Array, Array]:
    """Do the same against the first of the arms that `is_best` marks, whatever their means are now."""
    first = is_best.argmax()
    return jnp.where(arm == first, 0 * means[arm], means[first] - means[arm]), is_best[arm]
