"""What a field's default and its type say of its values. Types are looked at as objects, and never as text."""

import collections.abc
import dataclasses
import functools
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np


@functools.lru_cache(maxsize=1024)
def type_of(owner: type, name: str) -> Any:
    """Return a field's type, or Any if it is a text that names something out of reach."""
    kind = next(kind for kind in owner.__mro__ if name in vars(kind).get("__annotations__", ()))
    alone = types.SimpleNamespace(__annotations__={name: kind.__annotations__[name]})
    try:
        return typing.get_type_hints(alone, vars(sys.modules.get(kind.__module__, typing)))[name]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Any


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def options_of(kind: Any) -> list[Any]:
    """Return the members of a union but None, or else the type itself."""
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [option for option in typing.get_args(kind) if option is not type(None)] if is_union else [kind]


def _is_sequence(kind: Any) -> bool:
    origin = typing.get_origin(kind) or kind
    return origin in (list, tuple, collections.abc.Sequence, collections.abc.Iterable)


def _scalar_types(kind: Any) -> Iterator[Any]:
    for option in options_of(kind):
        if _is_sequence(option) or typing.get_origin(option) in (dict, collections.abc.Mapping):
            for inner in typing.get_args(option):
                yield from _scalar_types(inner)
        else:
            yield option


@functools.lru_cache(maxsize=1024)
def holds_floats(owner: type, name: str) -> bool:
    """Whether a whole number given for this field stands for a float."""
    scalars = list(_scalar_types(type_of(owner, name)))
    field = owner.__dataclass_fields__[name]  # type: ignore[attr-defined]
    return isinstance(field.default, float) or (float in scalars and int not in scalars)


def list_depth(kind: Any) -> int | None:
    """Return how many lists deep a value of this type is. An array or Any may be of any depth, which gives None."""

    def depth(option: Any) -> int | None:
        if _is_sequence(option):
            return 1 + ((list_depth(inner[0]) or 0) if (inner := typing.get_args(option)) else 0)
        origin = typing.get_origin(option) or option
        is_array = (
            origin is Any or hasattr(origin, "shape") or hasattr(origin, "__array__") or hasattr(origin, "array_type")
        )
        return None if is_array and not (isinstance(origin, type) and issubclass(origin, np.generic)) else 0

    depths = {depth(option) for option in options_of(kind)}
    return depths.pop() if len(depths) == 1 else None
