"""XLA's meaning for the scalar operations that LLVM leaves undefined or defines otherwise."""

import operator
from collections.abc import Callable

import numpy as np

from jaxbandit.fuse.program import Operand, Value


def add(a: Value, b: Value) -> Value:
    return a | b if a.dtype.kind == "b" else a + b


def multiply(a: Value, b: Value) -> Value:
    return a & b if a.dtype.kind == "b" else a * b


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """Return a · b + c, rounded once."""
    return a.apply("fma", b, c) if a.dtype.kind == "f" else add(multiply(a, a.like(b)), a.like(c))


def minimum(a: Value, b: Operand) -> Value:
    """A NaN passes through, and −0 is less than 0."""
    return a.apply("and" if a.dtype.kind == "b" else "min", b)


def maximum(a: Value, b: Operand) -> Value:
    return a.apply("or" if a.dtype.kind == "b" else "max", b)


#: The ways in which an update can meet the old value.
COMBINERS: dict[str, Callable[[Value, Value], Value]] = {
    "set": lambda _, new: new,
    "add": add,
    "sub": operator.sub,
    "mul": multiply,
    "min": minimum,
    "max": maximum,
}


def combined(how: str, enabled: Value, old: Value, update: Value) -> Value:
    if how == "add" and old.dtype.kind in "iu":
        return old + enabled.select(update, 0)  # for a count, this is one instruction
    return enabled.select(COMBINERS[how](old, update), old)


def clamp(low: Operand, x: Value, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def absolute(x: Value) -> Value:
    return x.apply("abs") if x.dtype.kind == "f" else (x < 0).select(-x, x)


def sign(x: Value) -> Value:
    if x.dtype.kind == "u":
        return minimum(x, 1)
    return (x > 0).select(1, (x < 0).select(-1, x))


def is_finite(x: Value) -> Value:
    return absolute(x) < np.inf


def total_rank(x: Value) -> Value:
    """Return an integer in the total order of floats, which has −0 before 0 and NaNs at the ends."""
    bits = signed(x)
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


def sorts_before(a: Value, b: Value) -> Value:
    return total_rank(a) < total_rank(b) if a.dtype.kind == "f" else a < b


def _would_trap(a: Value, b: Value) -> Value:
    overflows = a.equals(np.iinfo(a.dtype).min) & b.equals(-1) if a.dtype.kind == "i" else False
    return b.equals(0) | overflows


def divide(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return a / b
    return b.equals(0).select(~a.like(0), a / _would_trap(a, b).select(1, b))


def remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return a.apply("fmod", b)
    return b.equals(0).select(a, a % _would_trap(a, b).select(1, b))


def unsigned(x: Value) -> Value:
    return x.view(f"u{x.dtype.itemsize}")


def signed(x: Value) -> Value:
    return x.view(f"i{x.dtype.itemsize}")


def _logical_shift(op: str, x: Value, by: Value) -> Value:
    width, by = 8 * x.dtype.itemsize, unsigned(by)
    return (by < width).select(unsigned(x).apply(op, by & (width - 1)), 0).view(x.dtype)


def shift_left(x: Value, by: Value) -> Value:
    return _logical_shift("shl", x, by)


def shift_right_logical(x: Value, by: Value) -> Value:
    return _logical_shift("shr", x, by)


def shift_right_arithmetic(x: Value, by: Value) -> Value:
    return (signed(x) >> signed(minimum(unsigned(by), 8 * x.dtype.itemsize - 1))).view(x.dtype)


def convert(x: Value, dtype: np.dtype) -> Value:
    """Change type. Floats saturate as they become integers, and NaN becomes 0."""
    if dtype.kind == "b":
        return x if x.dtype.kind == "b" else x.apply("ne", 0)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.cast(dtype)
    limits = np.iinfo(dtype)
    too_high = x >= float(limits.max + 1)
    in_range = (too_high | x.is_nan()).select(0, maximum(x, float(limits.min)))
    return too_high.select(limits.max, in_range.cast(dtype))


def integer_power(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return divide(x.like(1), integer_power(x, -exponent))
    if exponent < 2:
        return x if exponent else x.like(1)
    half = integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def next_after(x: Value, toward: Value) -> Value:
    away_from_zero = (toward > x).equals(x > 0)
    bits = signed(x)
    stepped = (bits + away_from_zero.select(bits.like(1), -1)).view(x.dtype)
    smallest = signed(toward) & np.iinfo(bits.dtype).min | 1
    result = x.equals(toward).select(toward, x.equals(0).select(smallest.view(x.dtype), stepped))
    return (x.is_nan() | toward.is_nan()).select(np.nan, result)
