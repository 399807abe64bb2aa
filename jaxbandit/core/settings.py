"""Settings: the fields of a policy or environment, and how they are declared, checked and swept."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.core.checks import is_number

Check = Callable[[str, Any], object]

#: The metadata of a field that a constructor works out from the others, and that is therefore no setting.
DERIVED = {"derived": True}


def setting_fields(thing: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields of a class or an object, in the order of its constructor."""
    fields = (field for field in dataclasses.fields(thing) if not field.metadata.get("derived"))
    return sorted(fields, key=lambda field: field.kw_only is True)


def as_floats(value: Any) -> Any:
    """Turn a number into a float and a list into an array, so that 1, 1.0 and np.float32(1) trace alike.

    Anything else passes through, for the setting's check to refuse by name.
    """
    if type(value) is float:
        return value
    if is_number(value):
        with contextlib.suppress(OverflowError):
            return float(str(value) if hasattr(value, "dtype") else value)  # by its digits: float32's 0.1 stays 0.1
    elif np.iterable(value) and not isinstance(value, str | bytes | Mapping | set | jax.core.Tracer):
        items = [as_floats(item) for item in (np.asarray(value) if isinstance(value, jax.Array) else value)]
        if all(isinstance(item, float | np.ndarray) for item in items) and len(set(map(np.shape, items))) <= 1:
            return np.array(items)
        return jnp.array(items) if any(isinstance(item, jax.core.Tracer) for item in items) else items
    return value


def _as_python(value: Any) -> Any:
    """Make NumPy's and JAX's scalars fit to be part of the compiled code."""
    return value.item() if getattr(value, "shape", None) == () and not isinstance(value, jax.core.Tracer) else value


def setting(
    default: Any = dataclasses.MISSING, check: Check | None = None, *, static: bool = False, rank: int | None = None
) -> Any:
    """Declare a field of a policy or environment, when a plain default is not enough.

    Args:
        default: Its default, if it has one. A default of None also lets None past the check.
        check: Called as ``check(name, value)`` on construction, to raise an error. An `Interval` is one.
        static: Make it part of the compiled code, as a shape or the subject of a Python ``if`` must be.
            Each new value then compiles anew. Other settings are cast to float, unless the default is an int.
        rank: 0 if one value is a number, 1 if it is a list, and 2 if it is a list of rows. It tells `sweep` where one
            value ends, and is otherwise that of the default.
    """
    converter = _as_python if static else None if isinstance(default, int) else as_floats
    return eqx.field(default=default, static=static, converter=converter, metadata={"check": check, "rank": rank})


class Configured(eqx.Module):
    """A frozen pytree whose fields are settings."""

    #: The settings that labels show even at their defaults. None means all that need not be given by name.
    always_shown: ClassVar[tuple[str, ...] | None] = None

    def __check_init__(self) -> None:
        self.check_settings()

    def check_settings(self) -> None:
        """Check each setting alone. A subclass's `__check_init__` runs before this class's, so may call it first."""
        for field in dataclasses.fields(self):
            check, value = field.metadata.get("check"), getattr(self, field.name)
            if check and not (value is None and field.default is None):
                check(f"{type(self).__name__}: {field.name}", value)


def parts_of(thing: Configured) -> Iterator[Configured]:
    """Yield `thing`, and each policy or environment that it holds, however deeply."""
    yield thing
    for held in jax.tree.leaves(vars(thing), is_leaf=lambda value: isinstance(value, Configured)):
        yield from parts_of(held) if isinstance(held, Configured) else ()


def is_claim_current(thing: Configured, claim: str, *methods: str) -> bool:
    """Whether the class that gives `claim` knows of `methods`, as it cannot if a user's subclass replaces one."""
    replaced: set[str] = set()
    for kind in type(thing).__mro__:
        if claim in vars(kind):
            return replaced <= getattr(kind, "__abstractmethods__", set())
        replaced |= set() if is_built_in(kind) else vars(kind).keys() & methods
    return False


def is_built_in(thing: Any) -> bool:
    """Whether a class or a function is this package's own."""
    return str(getattr(thing, "__module__", "")).startswith("jaxbandit.")


class Packed(eqx.Module):
    """Any pytree or function, with nothing but its arrays as leaves. Its Python numbers stay part of the code."""

    arrays: Any
    rest: Any = eqx.field(static=True)

    @classmethod
    def of(cls, thing: Any) -> "Packed":
        return thing if isinstance(thing, Packed) else cls(*eqx.partition(thing, eqx.is_array))

    def unpacked(self) -> Any:
        return eqx.combine(self.arrays, self.rest)


def function_name(function: Any) -> str:
    """Name a function that is a setting, with the keywords that ``functools.partial`` gave it."""
    if isinstance(function, functools.partial):
        keywords = ", ".join(
            f"{name}={function_name(x) if callable(x) else x}" for name, x in function.keywords.items()
        )
        return f"{function_name(function.func)}({keywords})"
    names = getattr(function, "__qualname__", type(function).__name__).split(".<locals>.")
    return (
        names[0] if str(getattr(function, "__module__", "")).startswith("optax") else names[-1]
    )  # optax's schedules are all "schedule"
