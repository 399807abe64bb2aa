"""One step of one run. Every engine, and `rollout`, runs this code."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core import keys
from jaxbandit.core.base import Environment, Observation, Policy, Spec, State
from jaxbandit.core.checks import MAX_STEPS, whole_number
from jaxbandit.core.choice import NAN_ARM, argmax_probabilities
from jaxbandit.core.keys import Purpose, step_key
from jaxbandit.core.states import reads, settled_state
from jaxbandit.engine import contract
from jaxbandit.engine.feedback import Courier, Post
from jaxbandit.engine.nan_scores import Flags, covering, tracked
from jaxbandit.fuse.arrays import UNROLL_LIMIT

#: The jitted function whose result an engine may keep until its argument changes.
STEPS_AHEAD = "_eight_steps"


class States(NamedTuple):
    policy: State
    env: State
    post: Post | None = None
    best_mean: Array | None = None  # if there are many arms, and their means never change
    nan_flags: Flags = ()  # of the policy's state


class Pull(NamedTuple):
    """What happened at a step. `regret` is the best mean less the chosen arm's, and `optimal` says if that is 0."""

    arm: Array
    reward: Array
    regret: Array
    optimal: Array
    context: Array | None


class Trace(NamedTuple):
    """A whole run: the fields of `Pull`, each with a first axis of steps, and the policy's final state."""

    arm: Array
    reward: Array
    regret: Array
    optimal: Array
    context: Array | None
    state: State


def _situation(env: Environment, state: State, t: Array) -> tuple[Observation, Array]:
    """Return what the policy sees, and the true means, which it does not."""
    obs = Observation(t, contract.checked_context(env, env.context(state, t)))
    return obs, contract.checked_means(env, env.expected_rewards(state, obs))


def spec_of(env: Environment, steps: int) -> Spec:
    obs, means = jax.eval_shape(lambda: _situation(env, env.init(keys.run_key(0, 0)), jnp.int32(1)))
    features = None if obs.context is None else obs.context.size
    return Spec(means.size, steps, features, env.one_hot_context, contract.family_of(env))


def _steady_best_mean(env: Environment, state: State, key: Array) -> Array | None:
    t, moves = jnp.int32(1), []

    def watch(state: State) -> None:
        following = env.advance(key, state, _situation(env, state, t)[0], t)
        moves.append([*map(id, jax.tree.leaves(following))] != [*map(id, jax.tree.leaves(state))])

    jax.eval_shape(watch, state)
    is_steady = not moves[0] and not reads(lambda t: _situation(env, state, t)[1], t)
    return _situation(env, state, t)[1].max() if is_steady else None


def _shortfall(env: Environment, means: Array, steps: int, arm: Array, best_mean: Array | None) -> tuple[Array, Array]:
    """Return the regret of `arm`, and whether it is a best one."""
    if (best := env.best_in_hindsight(steps)) is not None:
        return means[best.argmax()] - means[arm], best[arm]
    regret = (means.max() if best_mean is None else best_mean) - means[arm]
    return regret, regret == 0


@jax.jit
def _eight_steps(first: Array) -> Array:
    return first + lax.iota(np.int32, 8)


def _foreseen(t: Array) -> Array:
    """Return `t`, in such a way that an engine can do work on it alone, such as ln t, for eight steps at once.

    Each step then need not wait for it.
    """
    return lax.platform_dependent(
        t, fused_cpu=lambda t: _eight_steps(t & ~7)[(t & 7).astype(np.uint32)], default=lambda t: t
    )


def capped(arm: Array, arms: int) -> Array:
    """An arm out of range is reported as it was chosen. Capping it lets the compiler drop later range checks."""
    return jnp.minimum(arm.astype(np.uint32), arms - 1).astype(np.int32)


class Run:
    """One run of a policy in an environment, ready to be stepped inside a JAX loop."""

    def __init__(self, policy: Policy, env: Environment, key: Array, spec: Spec) -> None:
        self.policy, self.env, self.key = policy, env, key
        self.spec = dataclasses.replace(spec, noise_std=env.known_noise_std())
        self.courier = (feedback := env.feedback_schedule()) and Courier(policy, feedback, spec, key)
        # Jitted so that it is traced once, though `start` looks at its types before a loop calls it.
        self.step: Callable[[States, Any], tuple[States, Pull]] = jax.jit(self.plain_step)

    def _informed(self, obs: Observation, post: Post | None) -> Observation:
        return self.courier.informed(obs, post.pending) if self.courier and post else obs

    def observation(self, states: States, t: Array) -> Observation:
        return self._informed(_situation(self.env, states.env, t)[0], states.post)

    def plain_step(self, states: States, t: Array) -> tuple[States, Pull]:
        (policy, env), (state, world, post, best_mean, flags) = (self.policy, self.env), states
        key = functools.partial(step_key, self.key, t)
        obs, means = _situation(env, world, _foreseen(t))
        seen = self._informed(obs, post)
        chosen, (is_nan,) = tracked(
            lambda state: contract.checked_arm(policy, policy.select(key(Purpose.SELECT), state, seen)), state, flags
        )
        chosen = chosen if is_nan is None else jnp.where(is_nan, NAN_ARM, chosen)
        # Without these barriers, XLA works the arm and the reward out again for each thing that reads them.
        arm = capped(chosen := lax.optimization_barrier(chosen), means.size)
        reward = contract.checked_reward(env, env.reward(key(Purpose.REWARD), world, obs, arm))
        reward = lax.optimization_barrier(reward)

        def learn(state: State) -> tuple[State, Post | None]:
            if self.courier and post:
                return self.courier.delivered(self.courier.sent(post, state, seen, arm, reward), state, t)
            return policy.update(key(Purpose.UPDATE), state, obs, arm, reward), None

        (state, following_post), following_flags = tracked(learn, state, flags)
        following_flags = following_flags[: len(jax.tree.leaves(state))]
        following_flags = covering(following_flags, flags) if len(flags) == len(following_flags) else following_flags
        following_world = env.advance(key(Purpose.ADVANCE), world, obs, arm)
        following = States(state, following_world, following_post, best_mean, following_flags)
        return following, Pull(chosen, reward, *_shortfall(env, means, self.spec.steps, arm, best_mean), obs.context)

    def start(self) -> States:
        state, flags = tracked(lambda _: self.policy.init(step_key(self.key, 0, Purpose.POLICY_INIT), self.spec), ())
        post = self.courier.empty(jax.tree.map(jnp.asarray, state)) if self.courier else None
        world = self.env.init(key := step_key(self.key, 0, Purpose.PROBLEM))
        best_mean = _steady_best_mean(self.env, world, key) if self.spec.arms > UNROLL_LIMIT else None
        first: Any = States(state, world, post, best_mean, flags)
        while True:  # types only widen, so this ends
            second, _ = jax.eval_shape(self.step, first, np.int32(1))
            settled = States(
                settled_state(self.policy, "update", first.policy, second.policy),
                settled_state(self.env, "advance", first.env, second.env),
                post,
                best_mean,
                covering(first.nan_flags, second.nan_flags),
            )
            if jax.tree.map(jax.typeof, settled) == jax.tree.map(jax.typeof, first):
                return settled
            first = settled

    def recommends_best(self, states: States, t: Array, pulls: Array) -> Array:
        """Return the chance that the arm recommended after step `t` is a best one, with ties broken at random."""
        obs, means = _situation(self.env, states.env, t)

        def scored(state: State) -> Array:
            scores = self.policy.recommendation_scores(state, obs)
            return pulls if scores is None else contract.checked_scores(self.policy, scores, self.spec)

        scores, (is_nan,) = tracked(scored, states.policy, states.nan_flags)
        _, best = _shortfall(self.env, means, self.spec.steps, jnp.arange(self.spec.arms), states.best_mean)
        chance = jnp.sum(argmax_probabilities(scores) * best)
        return chance if is_nan is None else jnp.where(is_nan.any(), jnp.nan, chance)


def check_pulls(policy: Policy, env: Environment, spec: Spec, pulls: Pull) -> Array:
    """Return which of a run's steps are faulty. If that is known and any is, raise its error."""
    faulty = contract.is_faulty(policy, spec, pulls.arm, pulls.reward, pulls.regret)
    if not isinstance(faulty, jax.core.Tracer) and faulty.any():
        first = int(faulty.argmax())
        arm, reward = (lax.stop_gradient(values[first]).item() for values in (pulls.arm, pulls.reward))
        raise contract.fault_error(policy, env, spec, f"step {first + 1}", arm, reward)
    return faulty


def rollout(policy: Policy, env: Environment, key: Array, steps: int) -> Trace:
    """Play one run and return all of it. This is a pure function, for your own ``jit``, ``vmap`` and ``grad``.

    Args:
        key: Any JAX key. ``run_key(seed, run)`` replays that run of ``simulate(..., seed=seed)``.
        steps: A Python int, so static under ``jit``.

    Raises:
        SimulationError: As `simulate` does. Under ``jit`` or ``vmap`` no error can depend on values, so there `reward`
            and `regret` are NaN from the first faulty step on.

    >>> import jaxbandit as jb
    >>> trace = jb.rollout(jb.UCB(), jb.envs.Bernoulli([0.2, 0.5, 0.8]), jax.random.key(0), steps=3)
    >>> sorted(trace.arm.tolist())
    [0, 1, 2]
    """
    contract.check_pair(policy, env)
    spec = spec_of(env, whole_number("steps", steps, 1, MAX_STEPS))
    run = Run(policy, env, keys.as_run_key(key), spec)
    states, pulls = lax.scan(run.step, run.start(), jnp.arange(1, spec.steps + 1, dtype=np.int32))
    faulty = check_pulls(policy, env, spec, pulls)
    spoilt = lax.cummax(faulty.astype(np.int32)) > 0
    reward, regret = (jnp.where(spoilt, jnp.nan, values) for values in (pulls.reward, pulls.regret))
    return Trace(pulls.arm, reward, regret, pulls.optimal & ~spoilt, pulls.context, states.policy)
