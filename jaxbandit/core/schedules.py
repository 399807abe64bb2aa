"""Settings that may change with time."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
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

    def __call__(self, count: Any) -> Any:
        return self.function(count)

    def __str__(self) -> str:
        return function_name(self.function)

    def described(self) -> dict[str, Any]:
        captured = inspect.getclosurevars(self.function).nonlocals if inspect.isfunction(self.function) else {}
        numbers = {name: value for name, value in captured.items() if isinstance(value, int | float)}
        return {"schedule": str(self), **numbers}


def rate(default: float | None, allowed: Interval) -> Any:
    """Declare a setting that takes a number or a schedule."""

    def convert(value: Any) -> Any:
        return Schedule(value) if callable(value) and not isinstance(value, Schedule) else as_floats(value)

    def check(name: str, value: Any) -> None:
        if not isinstance(value, Schedule):
            allowed(name, value)

    return eqx.field(default=default, converter=convert, metadata={"check": check, "allowed": allowed})


def value_at(setting: Any, t: ArrayLike) -> Any:
    return setting(t - 1) if isinstance(setting, Schedule) else setting


def check_schedules(owner: eqx.Module, steps: int) -> None:
    """Check that the schedules among the settings of `owner` stay in range. They may end on a rate of 0."""
    for name, field in owner.__dataclass_fields__.items():
        if isinstance(schedule := getattr(owner, name), Schedule):
            _check(
                f"{type(owner).__name__}: the schedule for {name}", schedule.function, field.metadata["allowed"], steps
            )


@functools.lru_cache(maxsize=256)
def _check(name: str, function: Callable[[Any], Any], allowed: Interval, steps: int) -> None:
    counts = np.union1d(np.arange(min(steps, _CHECKED_STEPS)), np.linspace(0, steps - 1, _CHECKED_STEPS).astype(int))
    with jax.ensure_compile_time_eval():
        values = np.asarray(jax.jit(jax.vmap(function))(counts.astype(np.int32)), float)
    if values.shape != counts.shape:
        raise InputError(f"{name} must give one number at each step, not an array of shape {values.shape[1:]}")
    outside = ~(np.isfinite(values) & (values >= allowed.low) & (values <= allowed.high))
    if outside.any():
        first = outside.argmax()
        raise InputError(f"{name} gives {values[first]:g} at step {counts[first] + 1}, but must be {allowed}")
