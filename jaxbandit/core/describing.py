"""Policies and environments in words and in JSON, for labelling results."""

import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import numbers
import os
import re
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd

from jaxbandit.core.checks import is_number
from jaxbandit.core.functions import closure_of, is_library, values_read
from jaxbandit.core.schedules import Schedule
from jaxbandit.core.settings import Configured, Packed, as_floats, function_name, parts_of, setting_fields

#: A longer array is recorded by its shape and a hash.
_LONGEST_RECORDED = 10_000
_AS_TEXT = numbers.Number, enum.Enum, os.PathLike, bytes, range, slice, np.dtype, types.ModuleType, jax.core.Tracer


def digest(*parts: str | bytes) -> str:
    joined = b"\0".join(part.encode(errors="backslashreplace") if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:24]


def settings_of(thing: Any, within: tuple[int, ...] = ()) -> dict[str, Any]:
    """Return each setting's value, however nested, as data that JSON can hold."""
    values = ((field, getattr(thing, field.name, None)) for field in setting_fields(thing))
    return {
        field.name: _fingerprint(value) if field.metadata.get("is_data") else described(value, within)
        for field, value in values
    }


def settings_text(kind: str, settings: Mapping[str, Any]) -> str:
    """Identify an object by its class's name and `settings_of` it, whatever its label."""

    def without_nones(value: Any) -> Any:  # a later version may add settings that are None by default
        if not isinstance(value, dict):
            return value
        return {name: without_nones(item) for name, item in value.items() if item is not None}

    return kind + json.dumps(without_nones(settings), sort_keys=True)


def code_of(kind: type) -> str:
    """Return a hash of users' methods in a class, or nothing if it has none."""
    members = (item for each in kind.__mro__ if not is_library(each.__module__) for item in vars(each).items())
    functions = (inspect.unwrap(getattr(x, "fget", x)) for name, x in members if not name.startswith("__"))
    hashes = [_code_of(function) for function in functions if inspect.isfunction(function)]
    return digest(*hashes) if hashes else ""


def key_of(thing: Configured, settings: Mapping[str, Any], code_of: Callable[[type], str] = code_of) -> str:
    """Return a hash of its class's name and its `settings`, a dash, and a hash of any code of users' in its classes."""
    codes = "".join(code_of(type(part)) for part in parts_of(thing))
    return f"{digest(settings_text(type(thing).__name__, settings))}-{codes and digest(codes)}"


def _code_of(function: types.FunctionType, seen: tuple[Any, ...] = ()) -> str:
    """Hash a function's code, and the functions and fixed values that it reads."""

    def text(value: Any) -> str:
        value = inspect.unwrap(value) if callable(value) else value
        if isinstance(value, types.CodeType):
            return digest(value.co_code, *value.co_names, *map(text, value.co_consts))
        if inspect.isfunction(value) and not is_library(value.__module__) and value not in seen:
            return _code_of(value, (*seen, function, value))
        is_fixed = isinstance(value, numbers.Number | str | tuple | frozenset | np.ndarray | jax.Array)
        return json.dumps(described(value)) if is_fixed else function_name(value)

    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    return digest(*map(text, [function.__code__, defaults, *defaults, *values_read(function)]))


def _fingerprint(value: Any) -> dict[str, Any]:
    array = np.ascontiguousarray(value)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return {"shape": list(array.shape), "dtype": str(array.dtype), "sha256": hashlib.sha256(data).hexdigest()}


def _is_librarys_own(function: Any) -> bool:
    """Whether its name says all, as it does not for a closure or an object that a library has made for its user."""
    name = getattr(function, "__qualname__", getattr(function, "__name__", "<locals>"))
    return is_library(getattr(function, "__module__", "numpy")) and "<locals>" not in name


def _function(function: Any, kind: str, within: tuple[int, ...]) -> Any:
    """Name a function, with all that it holds. `kind` is "schedule" for those, and for the functions in them."""

    def part(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(part, value)]
        is_inner = inspect.isfunction(value) and id(value) not in within
        return _function(value, kind, (*within, id(value))) if is_inner else described(value, within)

    held: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        held = {"function": function.func, "arguments": function.args, **function.keywords}
        is_named_whole = not function.args and all(
            x is None or isinstance(x, numbers.Number | str) for x in function.keywords.values()
        )
        held = {} if is_named_whole and isinstance(described(function.func), str) else held
    elif inspect.ismethod(function):
        held = {"function": function.__func__, "of": function.__self__}
    elif hasattr(function, "__wrapped__") and not _is_librarys_own(inspect.unwrap(function)):
        held = {"wrapping": function.__wrapped__} | (closure_of(function) if inspect.isfunction(function) else {})
    elif inspect.isfunction(function) and not _is_librarys_own(function):
        held = closure_of(function)
        held |= {} if is_library(function.__module__) else {"code": _code_of(function)}
    elif not (inspect.isroutine(function) or _is_librarys_own(function)):
        held = {"object": _object(function, within)}
    if kind == "function" and not held:
        return function_name(function)
    return {**{name: part(value) for name, value in held.items()}, kind: function_name(function)}


def _object(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, Configured):
        return {"class": type(value).__name__, "settings": settings_of(value, within)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        others = {
            name: x for name, x in getattr(value, "__dict__", {}).items() if name not in value.__dataclass_fields__
        }
        return {"class": type(value).__name__, "fields": settings_of(value, within) | described(others, within)}
    state: Any = None if isinstance(value, type) else object.__getstate__(value)
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
    if not attributes:
        return re.sub(r" at 0x\w+", "", repr(value))
    return {"class": type(value).__name__, "fields": described(attributes, within)}


def described(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Return any value as data that JSON can hold. `within` holds the ids of the objects around it."""
    if value is None or type(value) is float or isinstance(value, str | bool | int):
        return value
    if is_number(value) and np.issubdtype(np.asarray(value).dtype, np.floating):
        return as_floats(value)
    if isinstance(value, np.generic):
        return described(value.item())
    if isinstance(value, _AS_TEXT):
        return str(value)
    if id(value) in within:
        return f"the enclosing {type(value).__name__}"
    within = (*within, id(value))
    if isinstance(value, Schedule):
        return _function(value.function, "schedule", within)
    if isinstance(value, Packed):
        return described(value.unpacked(), within)
    if isinstance(value, pd.Series | pd.DataFrame):
        return described({"axes": value.axes, "values": value.to_numpy()}, within)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return {"class": type(value).__name__, "fields": described(value._asdict(), within)}
    if hasattr(value, "__array__") and not isinstance(value, type):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key) if isinstance(value, jax.Array) else False
        array = np.asarray(jax.random.key_data(value) if is_key else value)
        if array.size > _LONGEST_RECORDED:
            return _fingerprint(array)
        return array.tolist() if array.dtype.kind in "biuf" else described(array.tolist(), within)
    if isinstance(value, Mapping):
        return {str(name): described(item, within) for name, item in value.items()}
    if isinstance(value, Collection) and not dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = [described(item, within) for item in value]
        return sorted(items, key=json.dumps) if isinstance(value, set | frozenset) else items
    is_function = callable(value) and not dataclasses.is_dataclass(value)
    return _function(value, "function", within) if is_function else _object(value, within)


def label(thing: Configured) -> str:
    """Name a policy or environment as its constructor would, leaving out minor settings at their defaults."""
    shown = []
    for field in setting_fields(thing):
        value = getattr(thing, field.name)
        is_main = not field.kw_only if thing.always_shown is None else field.name in thing.always_shown
        if is_main or (field.default is not dataclasses.MISSING and described(value) != described(field.default)):
            text = "×".join(map(str, value.shape)) if field.metadata.get("is_data") else brief(value)
            shown.append(text if isinstance(value, Configured) else f"{field.name}={text}")
    return f"{type(thing).__name__}({', '.join(shown)})" if shown else type(thing).__name__


def brief(value: Any) -> str:
    if type(value) is float:
        return f"{value:.7g}"
    value = value.unpacked() if isinstance(value, Packed) else value
    if isinstance(value, eqx.Module):
        return (
            label(value)
            if isinstance(value, Configured)
            else str(value)
            if isinstance(value, Schedule)
            else type(value).__name__
        )
    if isinstance(value, list | tuple) or getattr(value, "shape", ()) != ():
        items = map(brief, value) if len(value) <= 6 else [*map(brief, value[:3]), f"... {len(value)} in all"]
        return f"[{', '.join(items)}]"
    if isinstance(value, Mapping):
        return str(described(value))
    plain = (
        described(value)
        if isinstance(value, _AS_TEXT) or eqx.is_array_like(value) or isinstance(value, str | None)
        else function_name(value)
    )
    return f"{plain:.7g}" if isinstance(plain, float) else str(plain)
