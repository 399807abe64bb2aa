"""Work that can be done while compiling. LLVM would do it too, but slowly, and too late to index arrays with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jaxbandit.fuse.program import Value

COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

_FOLDS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": min,
    "max": max,
    "sqrt": np.sqrt,
    "mulhi": lambda a, b: int(a) * int(b) >> 8 * a.itemsize,
}


def fold(op: str, constants: Sequence[Any], dtype: np.dtype) -> Any:
    """Return the result of `op` if all its operands are known, and otherwise None."""
    if any(constant is None for constant in constants):
        return None
    with np.errstate(all="ignore"):
        if op == "cast":
            return constants[0].astype(dtype)
        if op == "view":
            return constants[0].view(dtype)
        return _FOLDS[op](*constants) if op in _FOLDS else None


def simplify(op: str, args: Sequence[Value], dtype: np.dtype) -> Value | None:
    """Return the operand that `op` would merely repeat, if there is one."""
    if op in ("cast", "view"):
        return args[0] if args[0].dtype == dtype else None
    if op == "select":
        condition, if_true, if_false = args
        if condition.constant is not None:
            return if_true if condition.constant else if_false
        return if_true if if_true is if_false else None
    if op in ("add", "mul", "and", "or", "xor") and dtype.kind != "f":
        neutral = 1 if op == "mul" else ~dtype.type(0) if op == "and" else 0
        for kept, other in (args, args[::-1]):
            if other.constant is not None and other.constant == neutral:
                return kept
            if op == "and" and other.constant is not None and other.constant == 0:
                return other
    return None
