"""Where buffers lie, and the only code that forms an address. It clamps any index that could be out of range."""

import abc
from collections.abc import Container
from typing import ClassVar, NamedTuple

import numpy as np

from jaxbandit.fuse.arrays import UNROLL_LIMIT
from jaxbandit.fuse.folding import largest
from jaxbandit.fuse.instructions import Register, Writer, literal, llvm_type, overload
from jaxbandit.fuse.program import INT, Buffer, Program
from jaxbandit.fuse.site import UnsupportedError

ALIGNMENT = 64

#: The emitted function's last parameter: how many lanes of this group count toward pooled outputs.
LANES_IN_USE = Register("%in_use", INT, 1)


class Place(NamedTuple):
    """An index into a buffer, or into one `row` of it."""

    offset: Register
    row: Register | None = None
    row_length: int = 0


class Memory(abc.ABC):
    """A buffer that differs between lanes is laid out as ``[size][lanes in a group]``, and any other as ``[size]``.

    Small temporaries go on the stack, where LLVM can turn them into registers. Large ones go in one scratch argument.
    """

    #: The emitted function's last parameter but one, which tells it where in the launch it is.
    position: ClassVar[Register]

    def __init__(self, program: Program, writer: Writer, lanes: int, varying: Container[object]) -> None:
        self.writer, self.lanes, self.varying = writer, lanes, varying
        self.parameters = [f"%argument{n}" for n in range(len(program.arguments))]
        self.pointers = dict(zip(program.arguments, self.parameters, strict=True))
        #: Lines for the top of the function.
        self.allocations: list[str] = []
        #: Lines for the top of the module.
        self.globals: list[str] = []
        self.scratch_bytes = 0

    @abc.abstractmethod
    def stride(self, buffer: Buffer) -> int:
        """Return how many lanes have their own copy of each element."""

    @abc.abstractmethod
    def with_lane(self, offset: Register) -> Register:
        """Move an offset from the group's first copy of an element to this lane's."""

    @abc.abstractmethod
    def pool(self, buffer: Buffer, place: Place, value: Register) -> None:
        """Take `value` into the Moments of the element at `place`."""

    def width(self, buffer: Buffer) -> int:
        return self.lanes if buffer in self.varying else 1

    def load(self, buffer: Buffer, place: Place) -> Register:
        stored = stored_type(buffer)
        index = self.flat(place)
        address, lanes = self.address(buffer, index), max(index.lanes, self.width(buffer))
        if index.lanes == 1:
            value = self.writer.load(address, stored, lanes)
        else:
            zeros = literal(0, stored, lanes)
            name = f"llvm.masked.gather.{overload(zeros)}.v{lanes}p0"
            call = self.writer.call(name, zeros.type, address, f"i32 {stored.itemsize}", literal(1, bool, lanes), zeros)
            value = self.writer.assign(call, stored, lanes)
        return self.writer.op("cast", value, dtype=buffer.dtype)

    def store(self, buffer: Buffer, place: Place, value: Register, mask: Register | None) -> None:
        """Store `value`, sparing the lanes that are off in `mask`."""
        writer, stored = self.writer, stored_type(buffer)
        value = writer.spread(value, self.width(buffer))
        if buffer.kind == "pooled":
            self.pool(buffer, place, value)
            return
        if mask:
            value = writer.op("select", mask, value, self.load(buffer, place))
        value = writer.op("cast", value, dtype=stored)
        address = self.address(buffer, index := self.flat(place))
        if index.lanes == 1:
            writer.store(address, value)
        else:
            name, everywhere = f"llvm.masked.scatter.{overload(value)}.v{value.lanes}p0", literal(1, bool, value.lanes)
            writer.write(writer.call(name, "void", value, address, f"i32 {stored.itemsize}", everywhere))

    def clamped(self, index: Register, size: int) -> Register:
        if index.most is not None and index.most < size:
            return index._replace(dtype=np.dtype(np.uint32))
        if not index.name.startswith("%"):
            return literal(min(int(index.name) % 2**32, size - 1), np.uint32)
        index = self.writer.frozen(index._replace(dtype=np.dtype(np.uint32)))
        return self.writer.op("min", index, literal(size - 1, np.uint32))

    def scaled(self, at: Register, scale: int, shift: int = 0) -> Register:
        if not at.name.startswith("%"):
            return literal(int(at.name) * scale + shift, np.uint32)
        scaled = self.writer.op("mul", at, literal(scale, np.uint32))
        return self.writer.op("add", scaled, literal(shift, np.uint32)) if shift else scaled

    def element(self, buffer: Buffer, offset: Register) -> str:
        element = llvm_type(stored_type(buffer))
        address = self.writer.named(f"getelementptr {element}, ptr {self._pointer(buffer)}, {offset}")
        return f"ptr {address}" if offset.lanes == 1 else f"<{offset.lanes} x ptr> {address}"

    def flat(self, place: Place) -> Register:
        if place.row is None:
            return place.offset
        flat = self.writer.op("add", self.writer.op("mul", place.row, literal(place.row_length, INT)), place.offset)
        start = largest("mul", [place.row.most, place.row_length], INT)
        return flat._replace(most=largest("add", [start, place.offset.most], INT))

    def address(self, buffer: Buffer, index: Register) -> str:
        offset = self.scaled(self.clamped(index, buffer.size), self.stride(buffer))
        is_whole_vector = index.lanes == 1 and self.stride(buffer) == self.width(buffer)
        return self.element(buffer, offset if is_whole_vector or self.stride(buffer) == 1 else self.with_lane(offset))

    def _pointer(self, buffer: Buffer) -> str:
        if buffer.size * self.stride(buffer) >= 2**29:  # offsets are 32 bits
            raise UnsupportedError(f"an array of {buffer.size:,} elements")
        if buffer not in self.pointers:
            self.pointers[buffer] = self.allocate(buffer)
        return self.pointers[buffer]

    def allocate(self, buffer: Buffer) -> str:
        """Find room for a temporary, and return its pointer."""
        size = buffer.size * self.stride(buffer) * buffer.dtype.itemsize
        if is_on_stack(buffer):
            return self.at_the_top(f"alloca [{size} x i8], align {ALIGNMENT}")
        start, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + -(-size // ALIGNMENT) * ALIGNMENT
        return self.at_the_top(f"getelementptr i8, ptr %scratch, i64 {start}")

    def at_the_top(self, instruction: str) -> str:
        name = self.writer.fresh("%buffer")
        self.allocations.append(f"  {name} = {instruction}")
        return name


def is_on_stack(buffer: Buffer) -> bool:
    return buffer.kind in ("local", "cache") and buffer.size <= UNROLL_LIMIT and not buffer.is_indexed


def stored_type(buffer: Buffer) -> np.dtype:
    return np.dtype(np.uint8) if buffer.dtype.kind == "b" else buffer.dtype
