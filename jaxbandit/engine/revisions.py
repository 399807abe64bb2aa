"""Tells when the code behind a policy or an environment may have changed, so that it must be traced again.

Tracing is the only sure way to learn what code does, but it is too slow to repeat at every call. So a snapshot is taken
of all that the code can reach: its functions, and the globals, closures, classes and objects that they name. Code that
reaches something that a snapshot cannot cover, such as a file or a clock, is traced at every call.
"""

import collections
import contextlib
import enum
import functools
import gc
import inspect
import itertools
import logging
import types
import zlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxbandit.core.functions import closure_of, is_library, values_read
from jaxbandit.core.settings import Configured
from jaxbandit.fuse import jaxprs

#: Libraries' functions give the same answer for the same arguments, but for these.
_IMPURE = {"open", "input", "eval", "exec", "globals", "__import__", "load", "loadtxt", "genfromtxt", "fromfile"}
_IMPURE |= {"fromregex", "memmap", "open_memmap"}
_IMPURE_MODULES = ("numpy.random", "scipy.stats", "scipy.io")
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...)}
#: Attributes of a class that describe it, and that no method's result depends on.
_DESCRIPTIONS = {"__annotations__", "__dataclass_fields__", "__orig_bases__", "__slotnames__", "_abc_impl"}
_UNCHANGING = (
    logging.Logger,
    inspect.Signature,
    type(jax.tree_util.default_registry),
    jax.Array,
    jax.ShapeDtypeStruct,
    np.dtype,
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
)
#: A class that has any of these is written in C, and its objects hold what Python cannot see.
_C_METHODS = types.WrapperDescriptorType, types.MethodDescriptorType
_JITTED = type(jax.jit(abs))
_MOST_OBJECTS = 20_000

_numbers = itertools.count(1)
_jax_context = jax.make_user_context(0)


class Revision(NamedTuple):
    number: int
    has_users_code: bool


class _HiddenStateError(Exception):
    pass


def _is_library(module: object) -> bool:
    name = str(module)
    if name.startswith(_IMPURE_MODULES):
        raise _HiddenStateError
    return is_library(name)


class _Snapshot:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.marks: list[Any] = []
        self.has_users_code = False
        self._seen: dict[int, tuple[int, Any]] = {}  # which also keeps each object alive, and so its id unique
        self.arrays: list[np.ndarray] = []
        waiting = collections.deque(roots)  # the nearest first, so that their arrays are found even if it gives up
        while waiting:
            try:
                waiting += self._visit(waiting.popleft())
            except _HiddenStateError:
                self.marks.append(object())  # which equals no other
                self.has_users_code = True

    def _visit(self, value: Any) -> Iterable[Any]:
        """Mark `value`, and return what it holds."""
        if type(value) in _ATOMS:
            self.marks.append(repr(value))
            return ()
        if id(value) in self._seen:
            self.marks.append(self._seen[id(value)][0])
            return ()
        if len(self._seen) > _MOST_OBJECTS:
            raise _HiddenStateError
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, np.ndarray) and value.dtype == object:
            return [value.tolist()]
        if isinstance(value, np.ndarray | np.generic):
            self.marks.append((value.shape, value.dtype, zlib.crc32(value.tobytes())))
            self.arrays += [value] if type(value) is np.ndarray else []
            return ()
        if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            return [np.asarray(value), *getattr(value, "axes", ())]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.ModuleType):
            self.marks.append((id(value),))
            return () if _is_library(value.__name__) else [vars(value)]
        if isinstance(value, dict | types.MappingProxyType | list | tuple | set | frozenset):
            self.marks.append((len(value),))
            items = itertools.chain(*value.items()) if hasattr(value, "items") else value
            return [type(value), getattr(value, "__dict__", None), getattr(value, "default_factory", None), *items]
        return self._object(value)

    def _class(self, kind: type) -> Iterable[Any]:
        self.marks.append((id(kind),))
        members = {name: member for name, member in vars(kind).items() if name not in _DESCRIPTIONS}
        if not _is_library(kind.__module__):
            self.has_users_code = True
            if any(isinstance(member, _C_METHODS) and member.__objclass__ is kind for member in members.values()):
                raise _HiddenStateError
            return [type(kind), *kind.__bases__, *members.values()]
        if kind.__name__ in _IMPURE:
            raise _HiddenStateError
        if issubclass(kind, Configured):  # a built-in method may have been replaced
            return [*kind.__bases__, *(member for name, member in members.items() if not name.startswith("__"))]
        return ()

    def _function(self, function: types.FunctionType) -> Iterable[Any]:
        self.marks.append(function.__code__)
        held = [function.__defaults__, function.__kwdefaults__]
        if _is_library(function.__globals__.get("__name__")):
            if function.__name__ in _IMPURE:
                raise _HiddenStateError
            return [*held, *closure_of(function).values()]
        self.has_users_code = True
        return [*held, vars(function), *values_read(function)]

    def _object(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if isinstance(value, types.BuiltinFunctionType):
            owner = value.__self__
            if isinstance(owner, types.ModuleType) and (value.__name__ in _IMPURE or not _is_library(owner.__name__)):
                raise _HiddenStateError
            self.marks.append(value.__name__)
            return [owner]
        if isinstance(value, Iterator):
            raise _HiddenStateError
        if isinstance(value, _UNCHANGING):
            self.marks.append((id(value),))
            return ()
        if isinstance(value, enum.Enum):
            return [kind, value.name, value.value]
        if isinstance(value, np.ufunc):
            self.marks.append((id(value),))
            return filter(callable, gc.get_referents(value))  # that of np.frompyfunc
        if kind is _JITTED:  # whose caches change
            return [value.__wrapped__, {name: x for name, x in vars(value).items() if not name.startswith("_")}]
        if isinstance(value, bytearray | memoryview):
            return [bytes(value)]
        plain = value.__getnewargs__() if issubclass(kind, int | float | complex | str | bytes) else ()
        return [kind, *plain, getattr(value, "__dict__", None), *gc.get_referents(value)]


def are_alike(first: Any, second: Any) -> bool:
    """Whether no code could tell the two apart, but by their identity."""
    return first is second or _Snapshot([first]).marks == _Snapshot([second]).marks


class Watch:
    """Follows the code that some objects reach."""

    def __init__(self, roots: list[Any]) -> None:
        self._roots, self._snapshot, self._number = roots, _Snapshot(roots), next(_numbers)

    def revision(self, roots: list[Any]) -> Revision:
        """Return the same one for as long as nothing has changed."""
        self._roots, earlier, self._snapshot = roots, self._snapshot, _Snapshot(roots)
        if self._snapshot.marks != earlier.marks:
            self._number = next(_numbers)
            for array in self._snapshot.arrays:
                jaxprs.refresh_narrowed_copy(array)
        return Revision(self._number, self._snapshot.has_users_code)

    def settle(self) -> None:
        """Accept what has changed since, which is for the side effects of tracing, such as on a cache or a counter."""
        self._snapshot = _Snapshot(self._roots)


def roots_of(structure: Any, leaves: Iterable[Any]) -> list[Any]:
    """Return all of a flattened pytree but its numbers."""

    def nodes(structure: Any) -> Iterator[Any]:
        yield structure.node_data()
        for child in structure.children():
            yield from nodes(child)

    return [*nodes(structure), *(leaf for leaf in leaves if not isinstance(leaf, jax.ShapeDtypeStruct))]


@functools.lru_cache(maxsize=512)
def watch_of(key: Hashable) -> Watch:
    return Watch([])


def first_revision(*things: Configured) -> Revision:
    """Return one that nothing has been traced under."""
    leaves, structure = jax.tree.flatten(things)
    return Watch([]).revision(roots_of(structure, [leaf for leaf in leaves if not isinstance(leaf, jax.Array)]))


def tracing_afresh(*revisions: Revision) -> contextlib.AbstractContextManager[Any]:
    """Keep JAX from using what it traced of users' jitted functions and loop bodies under other revisions."""
    numbers = tuple(revision.number for revision in revisions if revision.has_users_code)
    return _jax_context(numbers) if numbers else contextlib.nullcontext()
