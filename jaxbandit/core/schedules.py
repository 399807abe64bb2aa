"""Settings that may change with time."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandit.core.checks import Interval
from jaxbandit.core.errors import InputError
from jaxbandit.core.settings import as_floats, function_name

Rate: TypeAlias = float | Callable[[Any], Any]

_CHECKED_STEPS = 2**16


class Schedule(eqx.Module):
    """An optax schedule: a function of the number of steps before this one. It is part of the compiled code."""

    function: Callable[[Any], Any] = eqx.field(static=True)
    allowed: Interval = eqx.field(static=True)

    def __call__(self, count: Any) -> Any:
        return jnp.clip(self.function(count), self.allowed.low, self.allowed.high)  # rounding can take 0 to −5e-8

    def __str__(self) -> str:
        return function_name(self.function)


def rate(default: float | None, allowed: Interval, optional: bool = False) -> Any:
    """Declare a setting that takes a number or a schedule, or if it is `optional`, None."""

    def convert(value: Any) -> Any:
        function = value.function if isinstance(value, Schedule) else value
        return Schedule(function, allowed) if callable(function) else as_floats(value)

    def check(name: str, value: Any) -> None:
        if not (isinstance(value, Schedule) or (optional and value is None)):
            allowed(name, value)

    return eqx.field(default=default, converter=convert, metadata={"check": check})


def value_at(setting: Any, t: ArrayLike) -> Any:
    return setting(t - 1) if isinstance(setting, Schedule) else setting


def check_schedules(owner: eqx.Module, steps: int) -> None:
    """Check that the schedules among the settings of `owner` stay in range. They may end on a rate of 0."""
    for name, setting in vars(owner).items():
        if isinstance(setting, Schedule):
            _check(f"{type(owner).__name__}: the schedule for {name}", setting.function, setting.allowed, steps)


@functools.partial(jax.jit, static_argnums=0)
def _at_each(function: Callable[[Any], Any], counts: jax.Array) -> jax.Array:
    return jax.vmap(function)(counts)


def _check(name: str, function: Callable[[Any], Any], allowed: Interval, steps: int) -> None:
    counts = np.union1d(np.arange(min(steps, _CHECKED_STEPS)), np.linspace(0, steps - 1, _CHECKED_STEPS).astype(int))
    try:
        with jax.ensure_compile_time_eval():
            values = np.asarray(_at_each(function, counts.astype(np.int32)), float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}, {function_name(function)}, must be a JAX function from a step count to a number"
        ) from error
    if values.shape != counts.shape:
        raise InputError(f"{name} must give one number at each step, not an array of shape {values.shape[1:]}")
    rounding = 4 * np.finfo(np.float32).eps * np.abs(values).max(where=np.isfinite(values), initial=0)
    outside = ~(np.isfinite(values) & (values >= allowed.low - rounding) & (values <= allowed.high + rounding))
    if outside.any():
        first = outside.argmax()
        raise InputError(f"{name} gives {values[first]:g} at step {counts[first] + 1}, but must be {allowed}")
