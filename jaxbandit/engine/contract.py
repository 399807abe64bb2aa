"""What policies and environments must return, and the errors that say when they do not."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.base import Environment, Policy, Spec
from jaxbandit.core.checks import one_of
from jaxbandit.core.choice import NAN_ARM
from jaxbandit.core.describing import label
from jaxbandit.core.errors import InputError, SimulationError
from jaxbandit.core.families import FAMILIES


def check_kind(name: str, thing: Any, kind: type) -> None:
    if isinstance(thing, type) and issubclass(thing, kind):
        raise InputError(f"{name}: {thing.__name__} is a class; call it, as in {thing.__name__}(...)")
    if not isinstance(thing, kind):
        raise InputError(f"{name}: expected a jb.{kind.__name__}, not {type(thing).__name__}")


def check_pair(policy: Policy, env: Environment) -> None:
    check_kind("policy", policy, Policy)
    check_kind("env", env, Environment)
    accepted, paid = policy.reward_range, env.reward_range
    if accepted and paid and (paid[0] < accepted[0] or paid[1] > accepted[1]):
        raise InputError(
            f"{type(policy).__name__} needs rewards from {accepted[0]:g} to {accepted[1]:g}, "
            f"but {type(env).__name__} pays rewards from {paid[0]:g} to {paid[1]:g}"
        )


def family_of(env: Environment) -> str | None:
    if env.reward_family is not None:
        one_of(f"reward_family of {type(env).__name__}", env.reward_family, FAMILIES)
    is_bounded = env.reward_range is not None and env.reward_range[0] >= 0 and env.reward_range[1] <= 1
    return env.reward_family or ("bernoulli" if is_bounded else None)


def _array(owner: Any, method: str, value: Any, kinds: str, ndim: int, wanted: str) -> Array:
    if isinstance(value, jax.Array | np.ndarray | np.generic | int | float):
        value = jnp.asarray(value)
        if value.ndim == ndim and value.size and getattr(value.dtype, "kind", "?") in kinds:
            return value
    found = f"{value.dtype}{list(value.shape)}" if isinstance(value, jax.Array) else type(value).__name__
    raise InputError(f"{type(owner).__name__}.{method} must return {wanted}, not {found}")


def checked_arm(policy: Policy, arm: Any) -> Array:
    arm = _array(policy, "select", arm, "iu", 0, "one integer")
    if arm.dtype.itemsize > 4:  # narrowing must not wrap a wild arm into range
        arm = jnp.clip(arm, NAN_ARM if arm.dtype.kind == "i" else 0, np.iinfo(np.int32).max)
    return arm.astype(np.int32)


def checked_reward(env: Environment, reward: Any) -> Array:
    return _array(env, "reward", reward, "biuf", 0, "one number").astype(float)


def checked_means(env: Environment, means: Any) -> Array:
    return _array(env, "expected_rewards", means, "biuf", 1, "an array of one mean for each arm").astype(float)


def checked_scores(policy: Policy, scores: Any, spec: Spec) -> Array:
    scores = _array(policy, "recommendation_scores", scores, "biuf", 1, "one score for each arm, or None")
    if scores.size != spec.arms:
        raise InputError(
            f"{type(policy).__name__}.recommendation_scores gave {scores.size} scores for {spec.arms} arms"
        )
    return scores


def checked_context(env: Environment, context: Any) -> Array | None:
    return None if context is None else _array(env, "context", context, "biuf", 1, "a vector or None").astype(float)


def is_faulty(policy: Policy, spec: Spec, arm: Array, reward: Array, regret: Array) -> Array:
    sound = (arm.astype(np.uint32) < spec.arms) & (jnp.abs(reward) + jnp.abs(regret) < jnp.inf)
    if policy.reward_range:
        sound &= (reward >= policy.reward_range[0]) & (reward <= policy.reward_range[1])
    return ~sound


def fault_error(policy: Policy, env: Environment, spec: Spec, when: str, arm: int, reward: float) -> SimulationError:
    """Explain a step that `is_faulty`."""
    low, high = policy.reward_range or (-math.inf, math.inf)
    if arm == NAN_ARM:
        cause = "the policy gave an arm a NaN score"
    elif not 0 <= arm < spec.arms:
        cause = f"the policy chose arm {arm}, which is out of range (0 to {spec.arms - 1})"
    elif not math.isfinite(reward):
        cause = f"arm {arm} paid a reward of {'NaN' if math.isnan(reward) else reward}"
    elif not low <= reward <= high:
        cause = f"arm {arm} paid a reward of {reward:g}, but the policy needs rewards from {low:g} to {high:g}"
    else:
        cause = "the environment gave an arm a mean that is NaN or infinite"
    return SimulationError(f"{label(policy)} on {label(env)}, {when}: {cause}")


@contextlib.contextmanager
def explaining_tracers(name: str) -> Iterator[None]:
    """Turn JAX's complaints about traced values into advice."""
    try:
        yield
    except (TypeError, IndexError) as error:
        if not isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError) and "Tracer" not in str(error):
            raise
        raise InputError(
            f"{name} needs the Python value of a number that is traced. Choose with jnp.where or lax.cond, and declare "
            f"a setting that fixes a shape as jb.setting(default, static=True). All numbers in a state are "
            f"traced, so make a layer such as Dropout where it is used. JAX says: {str(error).splitlines()[0]}"
        ) from error
