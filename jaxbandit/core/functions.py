"""What a Python function reads from outside itself."""

import builtins
import dis
import functools
import itertools
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

#: Packages that users' code stands on, and which they do not edit.
LIBRARIES = {"jaxbandit", "jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "equinox", "optax", "chex", "jaxtyping"}
LIBRARIES |= {"flax", "haiku", "distrax", "rlax", "blackjax", "diffrax", "lineax", "optimistix", "numpyro", "einops"}
LIBRARIES |= {"builtins", "math", "operator", "_operator", "functools", "_functools", "itertools", "dataclasses"}
LIBRARIES |= {"abc", "_abc", "typing", "types", "collections", "_collections", "enum", "reprlib"}
LIBRARIES |= {"contextlib", "copy", "fractions", "logging", "statistics", "warnings"}


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


@functools.lru_cache(maxsize=1024)
def library_at(file: str) -> str | None:
    """Return the library that a source file is part of, if any."""
    folders = ((name, folder) for name in LIBRARIES for folder in getattr(sys.modules.get(name), "__path__", ()))
    return next((name for name, folder in folders if file.startswith(folder + os.sep)), None)


@functools.lru_cache(maxsize=4096)
def _names_read(code: types.CodeType) -> list[list[str]]:
    """Return each global or closure variable that `code` reads, with the attributes that it then takes of it."""
    chains: list[list[str]] = []
    is_open = False
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "IMPORT_NAME"):
            chains.append(["__import__" if instruction.opname == "IMPORT_NAME" else instruction.argval])
            is_open = True
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_open:
            chains[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            is_open = False
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*chains, *itertools.chain.from_iterable(map(_names_read, inner))]


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def values_read(function: types.FunctionType) -> Iterator[Any]:
    """Yield what each name that `function` reads from outside stands for, looking into modules."""
    closure = closure_of(function)
    for name, *attributes in _names_read(function.__code__):
        scope = next((scope for scope in (closure, function.__globals__) if name in scope), vars(builtins))
        value = scope.get(name)
        for attribute in attributes:
            if not isinstance(value, types.ModuleType):
                break
            value = getattr(value, attribute, None)
        yield value
