"""The benchmark's policies as one would first write them in JAX: ``jit(vmap(scan))`` with ``jax.random``."""

import jax
import jax.numpy as jnp
from jax import Array, random

import jaxbandit as jb
from benchmarks.work import Job, Size


def plain_jax_job(policy: jb.Policy, size: Size) -> Job:
    study = jax.jit(lambda key: jax.vmap(lambda each: _regret(policy, size, each))(random.split(key, size.runs)).mean())
    return Job(size.runs * size.steps, lambda: study(random.key(1)).item())


def _choose(policy: jb.Policy, key: Array, t: Array, counts: Array, totals: Array, preferences: Array) -> Array:
    estimates = totals / jnp.maximum(counts, 1)
    match policy:
        case jb.EpsilonGreedy(epsilon=epsilon):
            whether, which = random.split(key)
            return jnp.where(
                random.bernoulli(whether, epsilon), random.randint(which, (), 0, counts.size), estimates.argmax()
            )
        case jb.UCB(c=c):
            return jnp.where(counts > 0, estimates + c * jnp.sqrt(jnp.log(t) / counts), jnp.inf).argmax()
        case jb.GradientBandit():
            return random.categorical(key, preferences)
    return random.beta(key, totals + 1, counts - totals + 1).argmax()


def _regret(policy: jb.Policy, size: Size, key: Array) -> Array:
    binary = isinstance(policy, jb.BetaThompson)
    means = (random.uniform if binary else random.normal)(random.fold_in(key, 0), (size.arms,))

    def step(t: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (counts, totals, preferences), (choice_key, reward_key) = state, random.split(random.fold_in(key, t))
        arm = _choose(policy, choice_key, t, *state)
        reward = random.bernoulli(reward_key, means[arm]) if binary else means[arm] + random.normal(reward_key)
        if isinstance(policy, jb.GradientBandit):
            advantage = jnp.where(t > 1, reward - totals.sum() / (t - 1), 0)
            preferences += policy.step_size * advantage * (-jax.nn.softmax(preferences)).at[arm].add(1)
        return counts.at[arm].add(1), totals.at[arm].add(reward), preferences

    counts, _, _ = jax.lax.fori_loop(1, size.steps + 1, step, (jnp.zeros(size.arms),) * 3)
    return counts @ (means.max() - means)
