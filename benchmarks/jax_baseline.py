"""The built-in policies as one would first write them in JAX: ``jit(vmap(scan))`` with ``jax.random``."""

import jax
import jax.numpy as jnp
from jax import Array, random

import jaxbandit as jb
from benchmarks.work import Job, Size


def plain_jax_job(policies: jb.Policy | list[jb.Policy], size: Size) -> Job:
    """A list holds settings of one class. The policy objects only carry those numbers."""
    sweep = policies if isinstance(policies, list) else [policies]
    stacked = jax.tree.map(lambda *values: jnp.array(values), *sweep)
    over_runs = jax.vmap(lambda policy, key: _regret(policy, size, key), (None, 0))
    study = jax.jit(lambda settings, key: jax.vmap(over_runs, (0, None))(settings, random.split(key, size.runs)).mean())
    return Job(len(sweep) * size.runs * size.steps, lambda: study(stacked, random.key(1)).item())


def _choose(policy: jb.Policy, key: Array, t: Array, counts: Array, values: Array) -> Array:
    match policy:
        case jb.EpsilonGreedy() | jb.DecayingEpsilonGreedy():
            whether, which = random.split(key)
            explore = random.bernoulli(whether, policy.exploration(jb.Observation(t)))
            return jnp.where(explore, random.randint(which, (), 0, counts.size), values.argmax())
        case jb.UCB(c=c):
            return jnp.where(counts > 0, values + c * jnp.sqrt(jnp.log(t) / counts), jnp.inf).argmax()
        case jb.GradientBandit():
            return random.categorical(key, values)
        case jb.BetaThompson():
            return random.beta(key, counts * values + 1, counts * (1 - values) + 1).argmax()
        case jb.GaussianThompson():
            return (counts * values / (counts + 1) + random.normal(key, counts.shape) / jnp.sqrt(counts + 1)).argmax()
    return values.argmax()


def _regret(policy: jb.Policy, size: Size, key: Array) -> Array:
    binary = isinstance(policy, jb.BetaThompson)
    means = (random.uniform if binary else random.normal)(random.fold_in(key, 0), (size.arms,))

    def step(t: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (counts, values, earned), (choice_key, reward_key) = state, random.split(random.fold_in(key, t))
        arm = _choose(policy, choice_key, t, counts, values)
        reward = random.bernoulli(reward_key, means[arm]) if binary else means[arm] + random.normal(reward_key)
        rate = getattr(policy, "step_size", None)
        if isinstance(policy, jb.GradientBandit):
            values += rate * jnp.where(t > 1, reward - earned / (t - 1), 0) * (-jax.nn.softmax(values)).at[arm].add(1)
        else:
            values = values.at[arm].add((1 / (counts[arm] + 1) if rate is None else rate) * (reward - values[arm]))
        return counts.at[arm].add(1), values, earned + reward

    start = jnp.zeros(size.arms), jnp.full(size.arms, getattr(policy, "initial_value", 0.0)), jnp.zeros(())
    counts, _, _ = jax.lax.fori_loop(1, size.steps + 1, step, start)
    return counts @ (means.max() - means)
