"""Making a policy or an environment for each combination of some settings."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import equinox as eqx
import numpy as np

from jaxbandit.core.annotations import default_of, list_depth, type_of
from jaxbandit.core.checks import MAX_SWEEP
from jaxbandit.core.errors import InputError, unknown_name
from jaxbandit.core.settings import Configured, setting_fields

C = TypeVar("C", bound=Configured)


def sweep(cls: type[C], /, **values: Any) -> list[C]:
    """Make one policy or environment for each combination of the lists given. The last list varies fastest.

    A value that is no list is shared by all. A setting that is itself a list, such as ``means``, is swept by a list
    of lists.

    >>> import jaxbandit as jb
    >>> [policy.epsilon for policy in jb.sweep(jb.EpsilonGreedy, epsilon=[0.01, 0.1], step_size=0.5)]
    [0.01, 0.1]
    """
    choices = sweep_choices(cls, values)
    check_sweep(cls, math.prod(map(len, choices)))
    return [cls(**dict(zip(values, chosen, strict=True))) for chosen in itertools.product(*choices)]


def check_sweep(cls: type, count: int) -> None:
    if count > MAX_SWEEP:
        raise InputError(
            f"{cls.__name__}: these lists make {count:,} combinations, and the limit is {MAX_SWEEP:,}; shorten them"
        )


def sweep_choices(cls: type, values: Mapping[str, Any]) -> list[Sequence[Any]]:
    """Return the values that each setting takes in a sweep."""
    if not (isinstance(cls, type) and issubclass(cls, Configured)):
        raise InputError(f"sweep takes a policy or environment class, such as jb.UCB, not {cls!r}")
    fields = {field.name: field for field in setting_fields(cls) if field.init}
    for name in values:
        if name not in fields:
            raise InputError(f"{cls.__name__}: {unknown_name('setting', name, fields)}")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{cls.__name__}: {name} must be given")
    return [_choices(cls, fields[name], value) for name, value in values.items()]


def _is_list(value: Any) -> bool:
    is_record = isinstance(value, Mapping | eqx.Module) or hasattr(value, "_fields")
    return np.iterable(value) and not isinstance(value, str | bytes) and not is_record


def _choices(cls: type, field: dataclasses.Field[Any], value: Any) -> Sequence[Any]:
    if not _is_list(value):
        return [value]
    if isinstance(value, range) and len(value) > MAX_SWEEP:
        return value
    items = list(value)
    if not items:
        raise InputError(f"{cls.__name__}: {field.name} is an empty list")
    depth = getattr(value, "ndim", None) or _depth(items)
    if (rank := _rank(cls, field)) is None and depth == 1 and all(map(eqx.is_array_like, items)):
        raise InputError(
            f"{cls.__name__}: {field.name} has no default or type to show whether this list is one value or several. "
            "Declare it as jb.setting(rank=0) if it is a number, or as jb.setting(rank=1) if it is a list"
        )
    if rank is None or depth > rank:
        return items
    return [value if hasattr(value, "ndim") else items]  # it is all one value


def _rank(cls: type, field: dataclasses.Field[Any]) -> int | None:
    """Return how many lists deep one value is, if that is declared or its default or its type shows it."""
    if (declared := field.metadata.get("rank")) is not None:
        return declared
    if (default := default_of(field)) is None or default is dataclasses.MISSING:
        return list_depth(type_of(cls, field.name))
    return _depth(default)


def _depth(value: Any) -> int:
    return 1 + _depth(next(iter(value), None)) if _is_list(value) else 0
