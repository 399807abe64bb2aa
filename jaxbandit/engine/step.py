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
from jaxbandit.core.choice import NAN_ARM, argmax_probabilities
from jaxbandit.core.keys import Purpose, step_key
from jaxbandit.core.states import Guarded, kept, lent, read_by, settled_state
from jaxbandit.engine import contract
from jaxbandit.engine.feedback import Courier, Post
from jaxbandit.engine.nan_scores import Flags, covering, tracked
from jaxbandit.engine.regret import Best, shortfall, shortfall_in_hindsight
from jaxbandit.engine.widening import marked_narrow, marked_wide, needs_widening
from jaxbandit.fuse import jaxprs

#: The jitted function whose result an engine may keep until its argument changes.
STEPS_AHEAD = "_eight_steps"


class States(NamedTuple):
    policy: State
    env: State
    post: Post | None = None
    best: Best | None = None  # if the means never change
    nan_flags: Flags = ()  # of the policy's state


class Pull(NamedTuple):
    """What happened at a step. `regret` is the best mean less the chosen arm's, and `optimal` says if that is 0."""

    arm: Array
    reward: Array
    regret: Array
    optimal: Array
    context: Array | None


def first_problem(env: Environment, key: Array) -> State:
    return kept(env, "init", env.init(key))


def situation(env: Environment, state: State, t: Array) -> tuple[Observation, Array]:
    """Return what the policy sees, and the true means, which it does not."""
    context = read_by(env, "context", state, lambda state: env.context(state, t))
    obs = Observation(t, marked_narrow(contract.checked_context(env, context)))
    means = read_by(env, "expected_rewards", state, lambda state: env.expected_rewards(state, obs))
    return obs, marked_narrow(contract.checked_means(env, means))


def reward_of(env: Environment, key: Array, state: State, obs: Observation, arm: Array) -> Array:
    reward = read_by(env, "reward", state, lambda state: env.reward(key, state, obs, arm))
    return marked_narrow(contract.checked_reward(env, reward))


def _advanced(env: Environment, key: Array, state: State, obs: Observation, arm: Array) -> State:
    return kept(env, "advance", env.advance(key, lent(state), obs, arm))


def spec_of(env: Environment, steps: int) -> Spec:
    obs, means = jax.eval_shape(lambda: situation(env, first_problem(env, keys.run_key(0, 0)), jnp.int32(1)))
    features = None if obs.context is None else obs.context.size
    return Spec(means.size, steps, features, env.one_hot_context, contract.family_of(env))


def has_steady_means(env: Environment, state: State, key: Array) -> bool:
    """Whether the means depend neither on the step nor on any part of the state that `advance` changes."""

    def means_and_next(state: State, t: Array) -> tuple[Array, State]:
        obs, means = situation(env, state, t)
        return means, _advanced(env, key, state, obs, t)

    traced = jax.make_jaxpr(means_and_next)(state, np.int32(1)).jaxpr
    unchanged = [old for old, new in zip(traced.invars[:-1], traced.outvars[1:], strict=False) if old is new]
    return jaxprs.inputs_behind(traced, traced.outvars[0]) <= set(unchanged)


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

    def __init__(self, policy: Policy, env: Environment, key: Array, spec: Spec, differentiable: bool = False) -> None:
        self.policy, self.player, self.env, self.key = policy, Guarded(policy), env, key
        self.spec = dataclasses.replace(spec, noise_std=env.known_noise_std())
        self.courier = (feedback := env.feedback_schedule()) and Courier(policy, feedback, spec, key, differentiable)
        # Jitted so that it is traced once, though `start` looks at its types before a loop calls it.
        self.step: Callable[[States, Any], tuple[States, Pull]] = jax.jit(self.plain_step)

    def _informed(self, obs: Observation, post: Post | None) -> Observation:
        return self.courier.informed(obs, post.pending) if self.courier and post else obs

    def observation(self, states: States, t: Array) -> Observation:
        return self._informed(situation(self.env, states.env, t)[0], states.post)

    def plain_step(self, states: States, t: Array) -> tuple[States, Pull]:
        key = functools.partial(step_key, self.key, t)
        obs, means = situation(self.env, states.env, _foreseen(t))
        seen = self._informed(obs, states.post)

        def choose(state: State) -> Array:
            return contract.checked_arm(self.policy, self.player.select(key(Purpose.SELECT), state, seen))

        chosen, (is_nan,) = tracked(choose, states.policy, states.nan_flags)
        # Without these barriers, XLA works the arm and the reward out again for each thing that reads them.
        chosen = lax.optimization_barrier(chosen if is_nan is None else jnp.where(is_nan, NAN_ARM, chosen))
        arm = capped(chosen, means.size)
        reward = lax.optimization_barrier(reward_of(self.env, key(Purpose.REWARD), states.env, obs, arm))

        def learn(state: State) -> tuple[State, Post | None]:
            if self.courier and states.post:
                return self.courier.delivered(self.courier.sent(states.post, state, seen, arm, reward), state, t)
            return self.player.update(key(Purpose.UPDATE), state, obs, arm, reward), None

        (state, post), flags = tracked(learn, states.policy, states.nan_flags)
        flags = covering(flags[: len(jax.tree.leaves(state))], states.nan_flags)
        following = States(
            state, _advanced(self.env, key(Purpose.ADVANCE), states.env, obs, arm), post, states.best, flags
        )
        return following, Pull(chosen, reward, *self._shortfall(means, arm, states.best), obs.context)

    def _shortfall(self, means: Array, arm: Array, best: Best | None) -> tuple[Array, Array]:
        if (is_best := self.env.best_in_hindsight(self.spec.steps)) is not None:
            return shortfall_in_hindsight(means, arm, is_best)
        return shortfall(means, arm, best or Best.of(means))

    def start(self) -> States:
        state, flags = tracked(lambda _: self.player.init(step_key(self.key, 0, Purpose.POLICY_INIT), self.spec), ())
        post = self.courier.empty(jax.tree.map(jnp.asarray, state)) if self.courier else None
        world = first_problem(self.env, key := step_key(self.key, 0, Purpose.PROBLEM))
        is_steady = has_steady_means(self.env, world, key)

        def best(world: State) -> Best | None:
            return Best.of(situation(self.env, world, jnp.int32(1))[1]) if is_steady else None

        first: Any = States(state, world, post, best(world), flags)
        while True:  # types only widen, so this ends
            second, _ = jax.eval_shape(self.step, first, np.int32(1))
            settled = first._replace(
                policy=settled_state(self.policy, "update", first.policy, second.policy),
                env=settled_state(self.env, "advance", first.env, second.env),
                nan_flags=covering(first.nan_flags, second.nan_flags),
            )
            if jax.tree.map(jax.typeof, settled) == jax.tree.map(jax.typeof, first):
                state, world = self._marked(self.policy, settled.policy), self._marked(self.env, settled.env)
                return settled._replace(policy=state, env=world, best=best(world))  # a wider state has other means
            first = settled

    def _marked(self, owner: Policy | Environment, state: State) -> State:
        return marked_wide(state) if needs_widening(owner, self.spec.steps) else state

    def recommends_best(self, states: States, t: Array, pulls: Array) -> Array:
        """Return the chance that the arm recommended after step `t` is a best one, with ties broken at random."""
        obs, means = situation(self.env, states.env, t)

        def scored(state: State) -> Array:
            scores = self.player.recommendation_scores(state, obs)
            return pulls if scores is None else contract.checked_scores(self.policy, scores, self.spec)

        scores, (is_nan,) = tracked(scored, states.policy, states.nan_flags)
        _, is_best = self._shortfall(means, lax.iota(np.int32, self.spec.arms), states.best)
        chance = jnp.sum(argmax_probabilities(scores) * is_best)
        return chance if is_nan is None else jnp.where(is_nan.any(), jnp.nan, chance)
