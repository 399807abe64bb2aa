"""One whole run, with every step kept."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core import keys
from jaxbandit.core.base import Environment, Policy, Spec, State
from jaxbandit.core.checks import MAX_STEPS, whole_number
from jaxbandit.engine import contract
from jaxbandit.engine.revisions import first_revision, tracing_afresh
from jaxbandit.engine.step import Pull, Run, States, spec_of
from jaxbandit.engine.widening import is_marked_wide, played_wide
from jaxbandit.fuse import jaxprs


class Trace(NamedTuple):
    """A whole run: the fields of `Pull`, each with a first axis of steps, and the policy's final state."""

    arm: Array
    reward: Array
    regret: Array
    optimal: Array
    context: Array | None
    state: State


class WholeRun(NamedTuple):
    spec: Spec
    pulls: Pull
    noted: Any
    state: State


def whole_run(
    policy: Policy,
    env: Environment,
    key: Array,
    steps: int,
    note: Callable[[Run, States, Array, Pull], Any] | None = None,
) -> WholeRun:
    """Play the code as it stands. `note` is given the states before each step, and returns what else to keep of it."""
    contract.check_pair(policy, env)
    steps, key = whole_number("steps", steps, 1, MAX_STEPS), keys.as_run_key(key)

    def play() -> WholeRun:
        run = Run(policy, env, key, spec_of(env, steps), differentiable=True)

        def step(states: States, t: Array) -> tuple[States, Any]:
            following, pull = run.step(states, t)
            return following, (pull, note and note(run, states, t, pull))

        states, (pulls, noted) = lax.scan(step, run.start(), jnp.arange(1, steps + 1, dtype=np.int32))
        return WholeRun(run.spec, pulls, noted, states.policy)

    with tracing_afresh(first_revision(policy, env)):
        traced, shapes = jax.make_jaxpr(play, return_shape=True)()
    results = played_wide(traced) if is_marked_wide(traced) else jax.jit(lambda: jaxprs.called(traced))()
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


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
    spec, pulls, _, state = whole_run(policy, env, key, steps)
    spoilt = lax.cummax(check_pulls(policy, env, spec, pulls).astype(np.int32)) > 0
    reward, regret = (jnp.where(spoilt, jnp.nan, values) for values in (pulls.reward, pulls.regret))
    return Trace(pulls.arm, reward, regret, pulls.optimal & ~spoilt, pulls.context, state)
