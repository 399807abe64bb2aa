"""Checks of what users pass in. Each raises an InputError that starts with the name it was given."""

import math
import numbers
import os
import reprlib
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbandit.core.errors import InputError, unknown_name

MAX_ARMS = 1_000_000
MAX_RUNS = 2**31 - 1
MAX_STEPS = 2**31 - 2  # steps count from 1, in an int32
MAX_SEED = 2**63 - 1
MAX_SWEEP = 100_000
MAX_PAIRS = 1_000_000

_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_from_jax(value: Any) -> bool:
    """JAX is not imported here, so that a command that only reads a file can start without it."""
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def _is_traced(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def is_number(value: Any) -> bool:
    """Whether `value` is one real number whose value is known: not a bool, and not a tracer."""
    if isinstance(value, np.ndarray) or (_is_from_jax(value) and not _is_traced(value)):
        is_a = sys.modules["jax"].dtypes.issubdtype if "jax" in sys.modules else np.issubdtype
        return value.shape == () and any(is_a(value.dtype, kind) for kind in (np.integer, np.floating))
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int. ``1e6`` will do."""
    if not (is_number(value) and low <= (number := np.asarray(value).item()) <= high and number == int(number)):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {reprlib.repr(value)}")
    return int(number)


def whole_numbers(low: int, high: int) -> Callable[[str, Any], None]:
    """Return the check for a setting that counts something."""

    def check(name: str, value: Any) -> None:
        if not _is_traced(value):
            whole_number(name, value, low, high)

    return check


def arm_count(name: str, value: Any) -> int:
    return whole_number(name, value, 1, MAX_ARMS)


def one_of(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        owner, colon, kind = name.rpartition(": ")
        raise InputError(owner + colon + unknown_name(kind, value, options))


@dataclass(frozen=True)
class Interval:
    """The values that a numeric setting may take."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    infinite: bool = False

    def __call__(self, name: str, value: Any) -> None:
        if _is_traced(value):
            return
        if not is_number(value):
            hint = "; jb.sweep and experiment files take one flat list" if isinstance(value, list | np.ndarray) else ""
            raise InputError(f"{name} must be a number, not {reprlib.repr(value)}{hint}")
        inside = self.low <= value <= self.high and not (self.open_low and value == self.low)
        if not inside or (abs(value) == math.inf and not self.infinite):
            raise InputError(f"{name} must be {self}, not {reprlib.repr(value)}")
        if abs(value) not in (0, math.inf) and not _SMALLEST <= abs(value) <= _LARGEST:
            raise InputError(f"{name} must fit in float32 (sizes from 1.2e-38 to 3.4e38), not {reprlib.repr(value)}")

    def __str__(self) -> str:
        limits = [f"{'above' if self.open_low else 'at least'} {self.low:g}"] if self.low > -math.inf else []
        limits += [f"at most {self.high:g}"] if self.high < math.inf else []
        bounded = len(limits) == 2
        return " and ".join(limits if bounded or self.infinite else ["finite", *limits])

    def for_each_arm(self, name: str, values: Any) -> None:
        """Check a list with one number for each arm."""
        if _is_traced(values) and values.ndim == 1:
            return
        if not isinstance(values, list | tuple | np.ndarray) or getattr(values, "ndim", 1) != 1:
            raise InputError(f"{name} must be a list with one number for each arm, not {reprlib.repr(values)}")
        arm_count(f"{name}: its length", len(values))
        for arm, value in enumerate(values.tolist() if isinstance(values, np.ndarray) else values):
            self(f"{name}[{arm}]", value)

    def for_each_row(self, name: str, rows: Any) -> None:
        """Check a list of rows, each with one number for each arm."""
        if _is_traced(rows) and rows.ndim == 2:
            return
        if not isinstance(rows, list | np.ndarray) or not len(rows) or not all(np.iterable(row) for row in rows):
            raise InputError(f"{name} must be a list of rows, such as [[0.1, 0.2], [0.9, 0.8]]")
        for number, row in enumerate(rows):
            self.for_each_arm(f"{name}[{number}]", row)
            if len(row) != len(rows[0]):
                raise InputError(f"{name}[{number}] has {len(row)} arms, but the first row has {len(rows[0])}")


FINITE = Interval()
NON_NEGATIVE = Interval(low=0)
POSITIVE = Interval(low=0, open_low=True)
PROBABILITY = Interval(low=0, high=1)
FRACTION = Interval(low=0, high=1, open_low=True)
