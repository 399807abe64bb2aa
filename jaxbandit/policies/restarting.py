"""Starting a policy afresh when the rewards change."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core.base import Observation, Spec, State
from jaxbandit.core.checks import POSITIVE, PROBABILITY
from jaxbandit.core.choice import exploring, exploring_probabilities
from jaxbandit.core.errors import InputError
from jaxbandit.core.settings import setting
from jaxbandit.policies.tally import Tally, of_arm, with_arm
from jaxbandit.policies.wrapping import Wrapper


class Watch(NamedTuple):
    """Each arm's record since the last restart, and the evidence that its mean has risen and that it has fallen."""

    tally: Tally
    rise: Array
    fall: Array

    @classmethod
    def empty(cls, arms: int) -> "Watch":
        return cls(Tally.empty(arms), jnp.zeros(arms), jnp.zeros(arms))


class Restarts(NamedTuple):
    inner: State
    watch: Watch
    last: Array  # the step of the last restart
    restarts: Array
    spec: Spec


class Restarting(Wrapper):
    """Start `policy` afresh, with its steps counted from 1 again, when any arm's mean is seen to change.

    Each arm has the two-sided test of Page (1954) and Hinkley (1971). With the arm's pulls and mean since the last
    restart, but before this reward,

        z = (reward − mean) / (noise_std · √(1 + 1 / pulls))
        g ← max(0, g + shift · (±z − shift / 2))

    and either g above `threshold` is a change. It restarts all arms, where PHT-UCB of Liu, Lee and Shroff (2018)
    restarts one. As there, a few pulls go to random arms, for a change in a neglected one would otherwise go unseen.
    The state counts its `restarts`.

    Args:
        shift: The size of change to look for, in units of `noise_std`. Changes under half of it are not found.
        threshold: By default ln(20 T) for a horizon of T, which makes a false alarm in a run rare.
        exploration: The chance of a random arm.
        noise_std: By default ½ for rewards from 0 to 1, and otherwise the environment's.
    """

    shift: float = setting(0.5, POSITIVE)
    threshold: float | None = setting(None, POSITIVE)
    exploration: float = setting(0.02, PROBABILITY)
    noise_std: float | None = setting(None, POSITIVE)
    always_shown: ClassVar = ("policy",)

    def _noise_std(self, spec: Spec) -> Array:
        for known in self.noise_std, spec.noise_std, 0.5 if spec.family == "bernoulli" else None:
            if known is not None:
                return jnp.maximum(known, 1e-30)
        raise InputError("Restarting: the environment does not say how noisy its rewards are; set noise_std")

    def init(self, key: Array, spec: Spec) -> Restarts:
        zero = jnp.zeros((), np.int32)
        return Restarts(self._inner.init(key, spec), Watch.empty(spec.arms), zero, zero, spec)

    def _inside(self, state: Restarts, obs: Observation) -> tuple[State, Observation]:
        return state.inner, obs._replace(t=jnp.maximum(obs.t - state.last, 1))

    def select(self, key: Array, state: Restarts, obs: Observation) -> Array:
        explore_key, inner_key = jax.random.split(key)
        return exploring(explore_key, self.exploration, state.spec.arms, super().select(inner_key, state, obs))

    def _probabilities(self, inner: Array) -> Array:
        return exploring_probabilities(self.exploration, inner)

    def update(self, key: Array, state: Restarts, obs: Observation, arm: Array, reward: Array) -> Restarts:
        update_key, init_key = jax.random.split(key)
        if obs.probabilities is None and hasattr(self, "probabilities"):
            obs = obs._replace(probabilities=self.probabilities(state, obs))
        before, inner = self._updated(update_key, state, obs, arm, reward)
        spec, one = state.spec, self._watched(of_arm(state.watch, arm), reward, state.spec)
        threshold = np.log(20.0 * spec.steps) if self.threshold is None else self.threshold
        changed = jnp.maximum(one.rise, one.fall) > threshold
        going_on = inner, with_arm(state.watch, arm, one)

        def afresh() -> tuple[State, Watch]:
            fresh = self._inner.init(init_key, spec), Watch.empty(spec.arms)
            return jax.tree.map(lambda new, like: jnp.asarray(new, like.dtype), fresh, going_on)

        inner, watch = lax.cond(changed, afresh, lambda: going_on)
        updated = Restarts(inner, watch, jnp.where(changed, obs.t, state.last), state.restarts + changed, spec)
        if obs.pending is None:
            return updated
        return lax.cond(obs.t <= state.last, lambda: state._replace(inner=before), lambda: updated)  # it is out of date

    def _watched(self, one: Watch, reward: Array, spec: Spec) -> Watch:
        pulls = one.tally.pulls
        noise_std = jnp.maximum(self._noise_std(spec), 32 * jnp.finfo(pulls.dtype).eps * jnp.abs(reward))  # or rounding
        z = (reward - one.tally.mean) * jnp.sqrt(pulls / (pulls + 1)) / noise_std
        rise = jnp.maximum(one.rise + self.shift * (z - self.shift / 2), 0)
        fall = jnp.maximum(one.fall + self.shift * (-z - self.shift / 2), 0)
        return Watch(one.tally.counting(reward), rise, fall)
