"""Puts a gradient policy in a chosen state, and records what its own `update` does beside what ``jax.grad`` says."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxbandit.core import draws
from jaxbandit.core.base import Observation, Policy, Spec
from jaxbandit.core.errors import InputError
from jaxbandit.core.keys import run_key
from jaxbandit.core.schedules import value_at

MOST_EARLIER = 1023


class Problem(NamedTuple):
    """A moment in a run. Each field may have a leading axis of problems."""

    preferences: Any  # flattened
    context: Any
    means: Any
    noise: Any  # the size of each arm's noise
    earlier: Any  # MOST_EARLIER rewards, of which the first t − 1 have been seen
    t: Any
    run: Any  # which gives its keys


class Measured(NamedTuple):
    """Vectors are changes to the flattened preferences."""

    chances: Any  # (arms,)
    step_size: Any
    updates: Any  # (2, arms, vector): from the policy's update, for each arm paying its mean + noise, and − noise
    scores: Any  # (arms, vector): jax.grad of ln π(arm)
    gradient: Any  # jax.grad of Σ π(a) q(a)
    bonus: Any  # jax.grad of the entropy bonus, if the policy has one


@dataclasses.dataclass
class Probe:
    policy: Policy
    spec: Spec

    def __post_init__(self) -> None:
        self.fresh = self.policy.init(run_key(0, 0), self.spec)
        if "preferences" not in getattr(self.fresh, "_fields", ()) or not hasattr(self.policy, "step_size"):
            raise InputError(
                "check_gradient needs a step_size, and a NamedTuple state with a preferences field; "
                f"{type(self.policy).__name__} lacks one"
            )
        self.start, self.unflatten = ravel_pytree(self.fresh.preferences)
        steps = np.arange(1, MOST_EARLIER + 2, dtype=np.int32)
        self.step_sizes = np.asarray(jax.vmap(self._step_size)(steps), float)
        #: A schedule may start or end at 0, where there is nothing to check.
        self.moving_steps = steps[self.step_sizes > 1e-6 * self.step_sizes.max()]
        if self.moving_steps.size < 2:
            raise InputError("check_gradient needs a step_size above 0")

    def _step_size(self, t: Any) -> Array:
        return jnp.asarray(value_at(self.policy.step_size, t), float)  # type: ignore[attr-defined]

    def _situation(self, problem: Problem) -> tuple[Any, Observation]:
        """Feed the policy its earlier rewards, so that its baseline is its own work, and then set its preferences."""

        def with_preferences(state: Any) -> Any:
            return state._replace(preferences=self.unflatten(problem.preferences))

        def feed(t: Array, state: Any) -> Any:
            key, obs = jax.random.fold_in(run_key(1, problem.run), t), Observation(t, problem.context)
            return with_preferences(self.policy.update(key, state, obs, jnp.int32(0), problem.earlier[t - 1]))

        start = with_preferences(self.fresh)
        start = jax.tree.map(
            lambda old, new: jnp.asarray(old, new.dtype), start, jax.eval_shape(feed, problem.t, start)
        )
        return lax.fori_loop(1, problem.t, feed, start), Observation(problem.t, problem.context)

    def _change(self, key: Array, state: Any, obs: Observation, arm: Array, reward: Array) -> Array:
        after = self.policy.update(key, state, obs, arm, reward)
        return ravel_pytree(after.preferences)[0] - ravel_pytree(state.preferences)[0]

    def _measure(self, problem: Problem) -> Measured:
        (state, obs), arms = self._situation(problem), jnp.arange(self.spec.arms)

        def chances(flat: Array) -> Array:
            preferences = self.unflatten(flat)
            if hasattr(self.policy, "probabilities"):
                return self.policy.probabilities(state._replace(preferences=preferences), obs)
            return jax.nn.softmax(preferences if preferences.ndim == 1 else preferences @ obs.context)

        def entropy(flat: Array) -> Array:
            return -chances(flat) @ jnp.log(jnp.maximum(chances(flat), 1e-30))

        def changes(rewards: Array) -> Array:
            keys = jax.random.split(run_key(2, problem.run), self.spec.arms)
            return jax.vmap(self._change, (0, None, None, 0, 0))(keys, state, obs, arms, rewards)

        return Measured(
            chances(problem.preferences),
            self._step_size(obs.t),
            jax.vmap(changes)(jnp.stack([problem.means + problem.noise, problem.means - problem.noise])),
            jax.vmap(jax.grad(lambda flat, arm: jnp.log(chances(flat)[arm])), (None, 0))(problem.preferences, arms),
            jax.grad(lambda flat: chances(flat) @ problem.means)(problem.preferences),
            getattr(self.policy, "entropy", 0.0) * jax.grad(entropy)(problem.preferences),
        )

    def measure(self, problems: Problem) -> list[Measured]:
        quickly: Any = {"xla_backend_optimization_level": 0}  # compiling is nearly all the time here
        found = jax.jit(jax.vmap(self._measure), compiler_options=quickly)(problems)
        return [Measured(*parts) for parts in zip(*(np.asarray(part, float) for part in found), strict=True)]

    def choices(self, problem: Problem, key: Array, count: int) -> np.ndarray:
        @jax.jit
        def choose(problem: Problem, key: Array) -> Array:
            return jax.vmap(self.policy.select, (0, None, None))(
                jax.random.split(key, count), *self._situation(problem)
            )

        return np.asarray(choose(problem, key))

    def sampler(self, problem: Problem, count: int) -> Any:
        """Return a function from (key, shift) to `count` updates, after real choices and rewards + shift."""

        @jax.jit
        def sample(key: Array, shift: Array) -> Array:
            given = jax.tree.map(jnp.asarray, problem)
            state, obs = self._situation(given)

            def one(key: Array) -> Array:
                choice_key, noise_key, update_key = jax.random.split(key, 3)
                arm = self.policy.select(choice_key, state, obs)
                return self._change(
                    update_key, state, obs, arm, given.means[arm] + given.noise[arm] * draws.normal(noise_key) + shift
                )

            return jax.vmap(one)(jax.random.split(key, count))

        return lambda key, shift: np.asarray(sample(key, shift), float)
