"""Choosing an arm from scores."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.typing import ArrayLike

from jaxbandit.core import draws
from jaxbandit.core.errors import InputError

#: The arm "chosen" from scores that hold a NaN. The engine turns it into an error.
NAN_ARM = np.int32(np.iinfo(np.int32).min)
#: The name on a value that may be NAN_ARM, by which the engine can follow it through users' code.
CHOSEN_ARM = "jaxbandit's chosen arm"
#: The name on scores of which only the highest matter.
RANKED_SCORES = "jaxbandit's ranked scores"
_FEW, _PACKED = 24, 1023


def _running_totals(values: Array) -> Array:
    """``cumsum``, which XLA on a CPU makes the slowest part of a step unless a short one is spelt out."""
    return jnp.cumsum(values) if values.size > _FEW else jnp.stack([*itertools.accumulate(jnp.unstack(values))])


class _Standing(NamedTuple):
    """All that one pass needs to know of some scores. Comparisons lose a NaN, but it shows in the `total`."""

    top: Any
    place: Any
    runner_up: Any
    total: Any

    def merged(self, other: "_Standing") -> "_Standing":
        def higher(a: Array, b: Array) -> Array:
            return jnp.where(a > b, a, b)

        loser = jnp.where(self.top < other.top, self.top, other.top)
        return _Standing(
            higher(self.top, other.top),
            jnp.where(self.top > other.top, self.place, other.place),
            higher(higher(self.runner_up, other.runner_up), loser),
            self.total + other.total,
        )


def argmax(key: Array, scores: ArrayLike) -> Array:
    """Return the arm with the highest score, breaking ties uniformly at random.

    Args:
        key: Used only if there is a tie.
        scores: Shape ``(arms,)``. Infinite scores are fine. A NaN is reported by `simulate` as an error.
    """
    scores = jnp.asarray(scores)
    if scores.ndim != 1:
        raise InputError(f"jb.argmax takes one score for each arm, not an array of shape {scores.shape}")
    if not jnp.issubdtype(scores.dtype, jnp.floating):
        return _in_two_passes(key, scores)
    # Both choose alike. A GPU has a one-instruction maximum that keeps NaNs, and holds a few scores in registers.
    on_a_gpu = _in_two_passes if scores.size <= _FEW else _in_one_pass
    scores = checkpoint_name(lax.stop_gradient(scores), RANKED_SCORES)
    arm = lax.platform_dependent(key, scores, fused_gpu=on_a_gpu, default=_in_one_pass)
    return checkpoint_name(arm, CHOSEN_ARM)


def _in_two_passes(key: Array, scores: Array) -> Array:
    return _one_of(key, scores, scores.max())


def _in_one_pass(key: Array, scores: Array) -> Array:
    low, zero = np.array([-np.inf, 0], scores.dtype)
    alone = _Standing(scores, lax.iota(np.int32, scores.size), jnp.full_like(scores, low), scores)
    found = lax.reduce(alone, _Standing(low, np.int32(0), low, zero), _Standing.merged, [0])
    is_clear = (found.runner_up < found.top) & ~jnp.isnan(found.total)
    return lax.cond(is_clear, lambda: found.place, lambda: _one_of_several(key, scores == scores.max()))


def _count_and_place(marked: Array) -> tuple[Array, Array]:
    """Return how many are True and, if that is 1, its place."""
    places = lax.iota(np.int32, marked.size)
    if marked.size > _PACKED:
        return marked.sum(dtype=np.uint32), jnp.where(marked, places, 0).max()
    one = 1 << (marked.size**2).bit_length()  # above any sum of places, so that one pass gives both
    return jnp.divmod(jnp.where(marked, places + one, 0).sum(dtype=np.uint32), np.uint32(one))


def _one_of(key: Array, scores: Array, top: Array) -> Array:
    """Return the place of a random one of the scores that are at the `top`. It is quick if there is just one."""
    count, place = _count_and_place(scores == top)
    # With ==, the compiler would keep the first comparisons' results at every step, just for this seldom-taken branch.
    return lax.cond(count == 1, lambda: place.astype(np.int32), lambda: _one_of_several(key, scores >= top))


def _one_of_several(key: Array, marked: Array) -> Array:
    counts = _running_totals(marked.astype(np.int32))
    skipped = draws.to_index(draws.words(key), counts[-1])
    return jnp.where(counts[-1] > 0, jnp.sum(counts <= skipped, dtype=np.int32), NAN_ARM)


def argmax_probabilities(scores: Array) -> Array:
    """Return each arm's chance of being chosen by `argmax`."""
    best = scores == scores.max()
    return best / best.sum(dtype=float)


class Lottery:
    """The distribution π(a) ∝ weights[a], accurate even when one arm has all but 10⁻⁸ of it.

    The leading arms' weights are kept apart from the others', which would vanish if added to them.

    Args:
        ranks: Numbers in the same order as the weights, if those are finer, and the highest of them. The leaders'
            weights must then be 1.
    """

    def __init__(self, weights: Array, ranks: tuple[Array, Array] | None = None) -> None:
        order, top = ranks or (weights, weights.max())
        self.weights, self.leading, self.ranks = weights, order == top, (order, top)
        self.trailing_sums = _running_totals(jnp.where(self.leading, 0, weights))
        self.leaders = _count_and_place(self.leading)[0].astype(np.int32).astype(weights.dtype) * (1 if ranks else top)
        self.total = self.leaders + self.trailing_sums[-1]

    @classmethod
    def softmax(cls, logits: Array, sharpness: ArrayLike | None = None) -> "Lottery":
        top = logits.max()
        return cls(jnp.exp(logits - top if sharpness is None else (logits - top) * sharpness), (logits, top))

    def probabilities(self) -> Array:
        return self.weights / self.total

    def sample(self, key: Array) -> Array:
        point_key, tie_key = jax.random.split(key)
        point = draws.to_uniform(draws.words(point_key)) * self.total
        trailing_arm = jnp.sum(self.trailing_sums <= point, dtype=np.int32)
        arm = jnp.where(point < self.trailing_sums[-1], trailing_arm, _one_of(tie_key, *self.ranks))
        return checkpoint_name(jnp.where(jnp.isnan(point), NAN_ARM, arm), CHOSEN_ARM)

    def log_gradient(self, arm: Array, scale: Array) -> Array:
        """Return scale · ∇ ln π(arm) for a softmax, which is scale · (1[a = arm] − π(a))."""
        others = (self.leaders - self.weights[arm]) + self.trailing_sums[-1]
        return (-self.weights).at[arm].set(others) * (scale / self.total)


def exploring(key: Array, chance: ArrayLike, arms: int, otherwise: Array) -> Array:
    """Return a uniformly random arm with that `chance`, or else `otherwise`."""
    whether, which = draws.words(key, (2,))
    arm = jnp.where(draws.to_uniform(whether) < chance, draws.to_index(which, arms), otherwise)
    return checkpoint_name(jnp.where(jnp.isnan(chance), NAN_ARM, arm), CHOSEN_ARM)


def exploring_probabilities(chance: ArrayLike, otherwise: Array) -> Array:
    return otherwise * (1 - chance) + chance / otherwise.size
