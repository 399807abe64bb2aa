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
        if op in ("min", "max") and dtype.kind != "f":
            return min(constants) if op == "min" else max(constants)
        return _FOLDS[op](*constants) if op in _FOLDS else None


def largest(op: str, bounds: Sequence[Any], dtype: np.dtype) -> int | None:
    """Bound the result of `op`, given that each operand lies from 0 to its bound, or is anything if that is None."""
    known = [bound for bound in bounds if bound is not None]
    if dtype.kind not in "iu" or not known:
        return None
    if op == "min" and dtype.kind == "u":
        return min(known)
    if len(known) < len(bounds) or op not in ("add", "mul", "cast", "view"):
        return None
    bound = _FOLDS[op](*known) if op in _FOLDS else known[0]
    return bound if bound <= np.iinfo(dtype).max else None


def settled(op: str, args: Sequence[Value]) -> bool | None:
    """Return how a bounded integer compares with a constant, if it is the same all over its range."""
    if op not in ("lt", "le", "gt", "ge") or args[0].most is None or args[1].constant is None:
        return None
    at_least, at_most = (COMPARISONS[op](end, int(args[1].constant)) for end in (0, args[0].most))
    return at_least if at_least == at_most else None


def simplify(op: str, args: Sequence[Value], dtype: np.dtype) -> Value | None:
    """Return the operand that `op` would merely repeat, if there is one."""
    if op in ("cast", "view"):
        return args[0] if args[0].dtype == dtype else None
    if op == "select":
        condition, if_true, if_false = args
        if condition.constant is not None:
            return if_true if condition.constant else if_false
        return if_true if if_true is if_false else None
    if op in ("min", "max") and settled("le" if op == "min" else "ge", args):
        return args[0]
    if op in ("add", "mul", "and", "or", "xor") and dtype.kind != "f":
        neutral = 1 if op == "mul" else ~dtype.type(0) if op == "and" else 0
        for kept, other in (args, args[::-1]):
            if other.constant is not None and other.constant == neutral:
                return kept
            if op == "and" and other.constant is not None and other.constant == 0:
                return other
    return None
