"""Settings: the fields of a policy or environment, and how they are declared, checked and swept."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.core.checks import MAX_SWEEP, is_number
from jaxbandit.core.errors import InputError, unknown_name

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
    default: Any = dataclasses.MISSING, check: Check | None = None, *, static: bool = False, rank: int = 0
) -> Any:
    """Declare a field of a policy or environment, when a plain default is not enough.

    Args:
        default: Its default, if it has one. A default of None also lets None past the check.
        check: Called as ``check(name, value)`` on construction, to raise an error. An `Interval` is one.
        static: Make it part of the compiled code, as a shape or the subject of a Python ``if`` must be.
            Each new value then compiles anew. Other settings are cast to float, unless the default is an int.
        rank: 1 if one value is a list, and 2 if it is a list of rows. It tells `sweep` where one value ends.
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
    for kind in type(thing).__mro__:
        if claim in vars(kind):
            return True
        if not is_built_in(kind) and any(method in vars(kind) for method in methods):
            break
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
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping | eqx.Module)


def _choices(cls: type, field: dataclasses.Field[Any], value: Any) -> Sequence[Any]:
    if not _is_list(value):
        return [value]
    if isinstance(value, range) and len(value) > MAX_SWEEP:
        return value
    items = list(value)
    if not items:
        raise InputError(f"{cls.__name__}: {field.name} is an empty list")
    depth = getattr(value, "ndim", None) or _depth(items)
    takes_a_list = any(word in str(field.type).lower() for word in ("array", "sequence", "tuple", "list"))
    if depth > (field.metadata.get("rank") or takes_a_list):
        return items
    return [value if hasattr(value, "ndim") else items]  # it is all one value


def _depth(value: Any) -> int:
    return 1 + _depth(next(iter(value), None)) if _is_list(value) else 0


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
