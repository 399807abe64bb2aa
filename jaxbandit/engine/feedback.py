"""Rewards that come late, or in batches."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core.base import Feedback, Observation, Policy, Spec, State
from jaxbandit.core.derivatives import bounded_while_loop
from jaxbandit.core.keys import Purpose, step_key
from jaxbandit.core.states import Guarded, reads, settled_state


class Letter(NamedTuple):
    """What `update` needs to know of a pull, apart from its step."""

    arm: Array
    reward: Array
    context: Array | None
    probabilities: Array | None


class Chains(NamedTuple):
    """For random delays: the steps whose rewards are due at the end of each batch, as linked lists. 0 ends one."""

    firsts: Array
    lasts: Array
    nexts: Array


class Post(NamedTuple):
    letters: Letter  # a ring, in which step t has place t mod its length
    pending: Array  # (cases, arms)
    chains: Chains | None


class Courier:
    """Holds each reward back until it is due, and then updates the policy as of the step that earned it."""

    def __init__(self, policy: Policy, feedback: Feedback, spec: Spec, key: Array, differentiable: bool) -> None:
        self.policy, self.feedback, self.spec, self.key = Guarded(policy), feedback, spec, key
        self.differentiable = differentiable
        self.longest, self.batch = min(feedback.longest, spec.steps), min(feedback.batch, spec.steps + 1)
        self.length = min(self.longest + self.batch, spec.steps)

    def empty(self, state: State) -> Post:
        spec, zero = self.spec, jnp.zeros((), np.int32)
        context = None if spec.features is None else jnp.zeros(spec.features)

        def update(probabilities: Array) -> State:
            obs = Observation(zero + 1, context, jnp.zeros(spec.arms, np.int32), probabilities=probabilities)
            return self.policy.update(self.key, state, obs, zero, jnp.zeros(()))

        uses_chances = hasattr(self.policy.policy, "probabilities") and reads(update, jnp.zeros(spec.arms))
        one = Letter(zero, jnp.zeros(()), context, jnp.full(spec.arms, 1 / spec.arms, float) if uses_chances else None)
        letters = jax.tree.map(lambda part: jnp.broadcast_to(part, (self.length, *part.shape)), one)
        ends = jnp.zeros(self.longest // self.batch + 2, np.int32)
        chains = None if self.feedback.draw is None else Chains(ends, ends, jnp.zeros(self.length, np.int32))
        return Post(letters, jnp.zeros((spec.features if spec.one_hot else 1, spec.arms), np.int32), chains)  # type: ignore[arg-type]

    def _case(self, context: Any) -> Any:
        return context.argmax() if self.spec.one_hot else 0

    def informed(self, obs: Observation, pending: Array) -> Observation:
        in_case = pending[self._case(obs.context)] if self.spec.one_hot else None
        return obs._replace(pending=pending.sum(axis=0, dtype=np.int32), pending_in_case=in_case)

    def sent(self, post: Post, state: State, obs: Observation, arm: Array, reward: Array) -> Post:
        t = jnp.asarray(obs.t)
        chances = None if post.letters.probabilities is None else self.policy.probabilities(state, obs)
        letter = Letter(arm, reward, obs.context, chances)
        letters = jax.tree.map(lambda ring, part: ring.at[self._place(t)].set(part), post.letters, letter)
        chains = post.chains and self._chained(post.chains, t)
        return Post(letters, post.pending.at[self._case(obs.context), arm].add(1), chains)

    def _place(self, t: Array) -> Array:
        return t.astype(np.uint32) % self.length

    def _round(self, chains: Chains, t: Array) -> Array:
        return (t.astype(np.uint32) - 1) // self.batch % chains.firsts.size

    def _chained(self, chains: Chains, t: Array) -> Chains:
        assert self.feedback.draw is not None
        delay = jnp.clip(self.feedback.draw(step_key(self.key, t, Purpose.DELAY)), 0, self.longest)
        due = self._round(chains, t.astype(np.uint32) + delay.astype(np.uint32))
        is_first = chains.firsts[due] == 0
        nexts = chains.nexts.at[self._place(jnp.where(is_first, t, chains.lasts[due]))].set(t)
        firsts = chains.firsts.at[due].set(jnp.where(is_first, t, chains.firsts[due]))
        return Chains(firsts, chains.lasts.at[due].set(t), nexts.at[self._place(t)].set(0))

    def delivered(self, post: Post, state: State, t: Array) -> tuple[State, Post]:
        """Hand over what is due at the end of step `t`, in the order in which it was earned."""
        is_due, chains = t % self.batch == 0, post.chains
        following: Callable[[Array], Array]
        if chains is None:
            last = t - self.longest
            first = jnp.where(is_due & (last > 0), jnp.maximum(last - self.batch, 0) + 1, 0)
            following = lambda step: jnp.where(step < last, step + 1, 0)  # noqa: E731
        else:
            now, nexts = self._round(chains, t), chains.nexts
            first = jnp.where(is_due, chains.firsts[now], 0)
            following = lambda step: nexts[self._place(step)]  # noqa: E731
            chains = chains._replace(firsts=chains.firsts.at[now].add(-first))

        def deliver(carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
            step, state, pending = carry
            # Differentiation makes idle passes too, whose numbers must be sound, or it would multiply a NaN by 0.
            step = jnp.maximum(step, 1) if self.differentiable else step
            arm, reward, context, probabilities = jax.tree.map(lambda ring: ring[self._place(step)], post.letters)
            pending = pending.at[self._case(context), arm].add(-1)
            obs = self.informed(Observation(step, context, probabilities=probabilities), pending)
            state = self.policy.update(step_key(self.key, step, Purpose.UPDATE), state, obs, arm, reward)
            return following(step), state, pending

        once = jax.jit(deliver)  # so that it is traced once
        state = settled_state(self.policy.policy, "update", state, once.eval_shape((first, state, post.pending))[1])
        most = self.batch if chains is None else self.length
        loop = functools.partial(bounded_while_loop, most_passes=most) if self.differentiable else lax.while_loop
        _, state, pending = loop(lambda carry: carry[0] > 0, once, (first, state, post.pending))
        return state, Post(post.letters, pending, chains)
