"""Arrays of scalars. Small ones are unrolled into registers, and large ones live in memory and are looped over."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from jaxbandit.fuse.arithmetic import clamp
from jaxbandit.fuse.program import BOOL, Buffer, Program, Row, Value

#: The most elements that are held in registers.
UNROLL_LIMIT = 24

Shape: TypeAlias = tuple[int, ...]
Position: TypeAlias = Value | int
Index: TypeAlias = Sequence[Position]
Element: TypeAlias = Callable[[Index], Value]


def ravel(index: Index, shape: Shape) -> Position:
    flat: Position = 0
    for position, length in zip(index, shape, strict=True):
        flat = flat * length + position
    return flat


def unravel(flat: Position, shape: Shape) -> Index:
    index = []
    for length in shape[:0:-1]:
        index.append(flat % length if length > 1 else 0)
        flat = flat // length if length > 1 else flat
    return [flat, *index[::-1]] if shape else []


def known(position: Position) -> Position:
    """Return `position` as an int if it is a constant."""
    return int(position.constant) if isinstance(position, Value) and position.constant is not None else position


def clamped(position: Position, last: int) -> Position:
    position = known(position) if last else 0
    return clamp(0, position, last) if isinstance(position, Value) else min(max(position, 0), last)


class Array(abc.ABC):
    #: Roughly the operations that reading one element takes.
    cost = 1
    #: How many arrays, each made from the next, a read goes through before it reaches memory or registers.
    depth = 0

    def __init__(self, program: Program, shape: Shape, dtype: np.dtype) -> None:
        self.program, self.shape, self.dtype, self.size = program, shape, dtype, math.prod(shape)

    @abc.abstractmethod
    def __getitem__(self, index: Index) -> Value:
        """Read an element. Out of range the result is arbitrary, though memory is safe."""

    def nearest(self, index: Index) -> Value:
        """Read an element, after moving each position into range."""
        return self[[clamped(position, length - 1) for position, length in zip(index, self.shape, strict=True)]]

    def values(self) -> list[Value]:
        return [self[index] for index in indices(self.shape)]

    def reads(self) -> list[tuple[Buffer, bool]]:
        """Return each buffer that an element loads from, and whether that is at its own place or further on."""
        with self.program.rehearsal(len(self.shape)) as (index, loads):
            offset, row = _address(index, self.shape)
            self[index]
        return [
            (load.buffer, load.row == row and _is_at_or_past(load.args[0], offset)) for load in loads if load.buffer
        ]

    def write_to(self, buffer: Buffer) -> "Stored":
        for_each(
            self.program, self.shape, lambda index: self.program.store(buffer, ravel(index, self.shape), self[index])
        )
        return Stored(self.program, self.shape, buffer)

    def copy(self) -> "Stored":
        return self.write_to(self.program.local(self.dtype, self.size))


class Registers(Array):
    """One value for each element. An index that is not known until the kernel runs makes a `Pick`."""

    def __init__(self, program: Program, shape: Shape, dtype: np.dtype, elements: Iterable[Value]) -> None:
        super().__init__(program, shape, dtype)
        self.elements, self.cost = list(elements), self.size

    def __getitem__(self, index: Index) -> Value:
        return self._pick(index, 0, 0) if self.size else self.program.constant(0, self.dtype)

    def nearest(self, index: Index) -> Value:
        return self[index]  # which clamps by itself

    def _pick(self, index: Index, axis: int, offset: int) -> Value:
        if axis == len(self.shape):
            return self.elements[offset]
        position, length = known(index[axis]), self.shape[axis]
        if not isinstance(position, Value):
            return self._pick(index, axis + 1, offset * length + min(max(position, 0), length - 1))

        options = [self._pick(index, axis + 1, offset * length + option) for option in range(length)]
        return self.program.pick(options, clamp(0, position, length - 1))


class Stored(Array):
    def __init__(self, program: Program, shape: Shape, buffer: Buffer) -> None:
        super().__init__(program, shape, buffer.dtype)
        self.buffer = buffer

    def __getitem__(self, index: Index) -> Value:
        if not self.size:
            return self.program.constant(0, self.dtype)
        return self.program.load(self.buffer, *_address(index, self.shape))

    def put(self, index: Index, value: Value) -> None:
        offset, row = _address(index, self.shape)
        self.program.store(self.buffer, offset, value, row)


def _address(index: Index, shape: Shape) -> tuple[Position, Row | None]:
    if len(shape) < 2 or not isinstance(first := known(index[0]), Value):
        return ravel(index, shape), None
    return ravel(index[1:], shape[1:]), Row(first, math.prod(shape[1:]))


def _is_at_or_past(position: Value, start: Position) -> bool:
    step = position.args[1].constant if position.op == "add" and position.args[0] is start else None
    return position is start or (step is not None and step >= 0)


class Lazy(Array):
    """Each element is worked out where it is read."""

    def __init__(self, program: Program, shape: Shape, dtype: np.dtype, element: Element, cost: int) -> None:
        super().__init__(program, shape, dtype)
        self.element, self.cost = element, cost

    def __getitem__(self, index: Index) -> Value:
        return self.element(index)


class Patched(Array):
    """A large array with one element changed. When a loop carries it, that becomes a single store."""

    def __init__(self, base: Array, index: Index, value: Value) -> None:
        super().__init__(base.program, base.shape, base.dtype)
        self.base, self.offset, self.value = base, base.program.index(ravel(index, base.shape)), value
        self.index, self.cost = index, base.cost + 2

    def __getitem__(self, index: Index) -> Value:
        return self.offset.equals(ravel(index, self.shape)).select(self.value, self.base[index])

    def rewrite(self, array: Stored) -> None:
        array.put(self.index, self.value)


class Replaced(Array):
    """`other` if `condition` holds, and else `base`. When a loop carries it, it costs nothing while that is false."""

    def __init__(self, base: Array, condition: Value, other: Array) -> None:
        super().__init__(base.program, base.shape, base.dtype)
        self.base, self.condition, self.other, self.cost = base, condition, other, base.cost + 2

    def __getitem__(self, index: Index) -> Value:
        return self.condition.select(self.other[index], self.base[index])

    def rewrite(self, array: Stored) -> None:
        def overwrite() -> Sequence[Value]:
            self.other.write_to(array.buffer)
            return ()

        self.program.branch(self.condition, overwrite)


class Rewritten(Stored):
    """A copy of `base` on which `rewrite` has made many changes.

    When a loop carries it, `rewrite` is applied to `base` itself. The copy is then dropped, unless something reads it.
    """

    def __init__(self, base: Array, rewrite: Callable[[Stored], None]) -> None:
        super().__init__(base.program, base.shape, base.copy().buffer)
        self.base, self.rewrite = base, rewrite
        rewrite(self)


def indices(shape: Shape) -> Iterable[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def for_each(program: Program, shape: Shape, visit: Callable[[Index], None], outer: Index = ()) -> None:
    """Visit every index in order, with loops over the leading axes until the rest are few enough to unroll."""
    if math.prod(shape) <= UNROLL_LIMIT // (2 if outer else 1):
        for index in indices(shape):
            visit([*outer, *index])
    else:
        program.repeat(shape[0], [], lambda counter, _: for_each(program, shape[1:], visit, [*outer, counter]))


def generate(program: Program, shape: Shape, dtype: np.dtype, element: Element, cost: int) -> Array:
    """Make the array whose elements `element` computes, at `cost` operations each."""
    if math.prod(shape) <= UNROLL_LIMIT:
        return Registers(program, shape, dtype, map(element, indices(shape)))
    return Lazy(program, shape, dtype, element, cost)


def loaded(array: Array) -> Array:
    """Bring `array` into registers, if it is small."""
    if array.size > UNROLL_LIMIT:
        return array
    return Registers(array.program, array.shape, array.dtype, array.values())


def constant(program: Program, data: np.ndarray) -> Array:
    if data.size <= UNROLL_LIMIT:
        return Registers(program, data.shape, data.dtype, [program.constant(item, data.dtype) for item in data.flat])
    buffer = program.argument("shared", data.dtype, data.size)
    program.tables[buffer] = np.array(data, order="C")
    return Stored(program, data.shape, buffer)


def all_of(program: Program, conditions: Iterable[Value | bool]) -> Value:
    return functools.reduce(lambda a, b: a & b, conditions, program.constant(True, BOOL))
