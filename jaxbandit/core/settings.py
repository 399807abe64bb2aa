"""Settings: the fields of a policy or environment, and how they are declared, checked, swept and described."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.core.checks import MAX_SWEEP, is_number
from jaxbandit.core.errors import InputError, unknown_name

Check = Callable[[str, Any], object]


def as_floats(value: Any) -> Any:
    """Turn a number into a float and a list into an array, so that 1, 1.0 and np.float32(1) trace alike.

    Anything else passes through, for the setting's check to refuse by name.
    """
    if is_number(value):
        with contextlib.suppress(OverflowError):
            return float(str(value) if hasattr(value, "dtype") else value)  # by its digits: float32's 0.1 stays 0.1
    elif np.iterable(value) and not isinstance(value, str | bytes | Mapping | set | jax.core.Tracer):
        items = [as_floats(item) for item in (np.asarray(value) if isinstance(value, jax.Array) else value)]
        if all(isinstance(item, float) for item in items):
            return np.array(items)
        return jnp.array(items) if any(isinstance(item, jax.core.Tracer) for item in items) else items
    return value


def setting(default: Any = dataclasses.MISSING, check: Check | None = None, *, static: bool = False) -> Any:
    """Declare a field of a policy or environment, when a plain default is not enough.

    Args:
        default: Its default, if it has one. A default of None also lets None past the check.
        check: Called as ``check(name, value)`` on construction, to raise an error. An `Interval` is one.
        static: Make it part of the compiled code, as a shape or the subject of a Python ``if`` must be.
            Each new value then compiles anew. Other settings are cast to float, unless the default is an int.
    """
    converter = None if static or isinstance(default, int) else as_floats
    return eqx.field(default=default, static=static, converter=converter, metadata={"check": check})


class Configured(eqx.Module):
    """A frozen pytree whose fields are settings."""

    #: The settings that labels show even at their defaults. None means all.
    always_shown: ClassVar[tuple[str, ...] | None] = None

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            check, value = field.metadata.get("check"), getattr(self, field.name)
            if check and not (value is None and field.default is None):
                check(f"{type(self).__name__}: {field.name}", value)


C = TypeVar("C", bound=Configured)


def sweep(cls: type[C], /, **values: Any) -> list[C]:
    """Make one policy or environment for each combination of the lists given. The last list varies fastest.

    A value that is no list is shared by all. A setting that is itself a list, such as ``means``, is swept by a list
    of lists.

    >>> import jaxbandit as jb
    >>> [policy.epsilon for policy in jb.sweep(jb.EpsilonGreedy, epsilon=[0.01, 0.1], step_size=0.5)]
    [0.01, 0.1]
    """
    if not (isinstance(cls, type) and issubclass(cls, Configured)):
        raise InputError(f"sweep takes a policy or environment class, such as jb.UCB, not {cls!r}")
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}
    for name in values:
        if name not in fields:
            raise InputError(f"{cls.__name__}: {unknown_name('setting', name, fields)}")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{cls.__name__}: {name} must be given")
    choices = [_choices(cls, fields[name], value) for name, value in values.items()]
    if (count := math.prod(map(len, choices))) > MAX_SWEEP:
        raise InputError(f"{cls.__name__}: these lists make {count:,} combinations, and the limit is {MAX_SWEEP:,}")
    return [cls(**dict(zip(values, chosen, strict=True))) for chosen in itertools.product(*choices)]


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping)


def _choices(cls: type, field: dataclasses.Field[Any], value: Any) -> list[Any]:
    if not _is_list(value):
        return [value]
    items = list(value)
    if not items:
        raise InputError(f"{cls.__name__}: {field.name} is an empty list")
    takes_a_list = any(word in str(field.type).lower() for word in ("array", "sequence", "tuple", "list"))
    return [items] if takes_a_list and not any(map(_is_list, items)) else items


def settings_of(thing: eqx.Module) -> dict[str, Any]:
    """Return each setting's value, as data that JSON can hold."""
    return {field.name: _plain(getattr(thing, field.name)) for field in dataclasses.fields(thing)}


def specification(thing: eqx.Module) -> dict[str, Any]:
    return {"class": type(thing).__name__, "settings": settings_of(thing)}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, eqx.Module):
        return specification(value)
    if is_number(value) and np.issubdtype(np.asarray(value).dtype, np.floating):
        return as_floats(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return getattr(value, "__name__", type(value).__name__)


def label(thing: Configured) -> str:
    """Name a policy or environment as its constructor would, leaving out minor settings at their defaults."""
    settings = settings_of(thing)
    shown = [
        field.name
        for field in dataclasses.fields(thing)
        if thing.always_shown is None or field.name in thing.always_shown or settings[field.name] != field.default
    ]
    return _as_call(type(thing).__name__, ((name, settings[name]) for name in shown))


def _as_call(name: str, settings: Iterable[tuple[str, Any]]) -> str:
    arguments = ", ".join(f"{name}={brief(value)}" for name, value in settings)
    return f"{name}({arguments})" if arguments else name


def brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, list):
        items = map(brief, value) if len(value) <= 6 else [*map(brief, value[:3]), f"... {len(value)} in all"]
        return f"[{', '.join(items)}]"
    if isinstance(value, dict) and value.keys() == {"class", "settings"}:
        return _as_call(value["class"], value["settings"].items())
    return str(value)
