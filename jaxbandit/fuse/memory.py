"""Where buffers lie, and the only code that reads or writes them. Every index is clamped here."""

from collections.abc import Container

import numpy as np

from jaxbandit.fuse.arrays import UNROLL_LIMIT
from jaxbandit.fuse.instructions import Register, Writer, literal, llvm_type, overload
from jaxbandit.fuse.program import INT, Buffer, Program
from jaxbandit.fuse.site import UnsupportedError

ALIGNMENT = 64

#: The last two parameters of the emitted function: which group of lanes this is, and how many of them count.
GROUP, LANES_IN_USE = Register("%group", INT, 1), Register("%in_use", INT, 1)


class Memory:
    """A varying buffer is laid out as ``[size][lanes]``, and any other as ``[size]``.

    Small temporaries go on the stack, where LLVM can turn them into registers. Large ones go in one scratch argument.
    """

    def __init__(self, program: Program, writer: Writer, lanes: int, varying: Container[object]) -> None:
        self.writer, self.lanes, self.varying = writer, lanes, varying
        self.pointers = {buffer: f"%argument{n}" for n, buffer in enumerate(program.arguments)}
        #: Lines for the top of the function.
        self.allocations: list[str] = []
        self.scratch_bytes = 0

    def width(self, buffer: Buffer) -> int:
        return self.lanes if buffer in self.varying else 1

    def load(self, buffer: Buffer, index: Register) -> Register:
        stored, lanes = _stored_type(buffer), max(index.lanes, self.width(buffer))
        vector, address = llvm_type(stored, lanes), self._address(buffer, index)
        if index.lanes == 1:
            value = self.writer.assign(f"load {vector}, {address}, align {stored.itemsize}", stored, lanes)
        else:
            zeros = literal(0, stored, lanes)
            name = f"llvm.masked.gather.{overload(zeros)}.v{lanes}p0"
            call = self.writer.call(name, vector, address, f"i32 {stored.itemsize}", literal(1, bool, lanes), zeros)
            value = self.writer.assign(call, stored, lanes)
        return self.writer.op("cast", value, dtype=buffer.dtype)

    def store(self, buffer: Buffer, index: Register, value: Register, mask: Register | None) -> None:
        """Store `value`, sparing the lanes that are off in `mask`."""
        writer, stored = self.writer, _stored_type(buffer)
        value = writer.spread(value, self.width(buffer))
        if buffer.kind == "pooled":
            self._pool(buffer, index, value)
            return
        if mask:
            value = writer.op("select", mask, value, self.load(buffer, index))
        value, address = writer.op("cast", value, dtype=stored), self._address(buffer, index)
        if index.lanes == 1:
            writer.write(f"store {value}, {address}, align {stored.itemsize}")
        else:
            name = f"llvm.masked.scatter.{overload(value)}.v{value.lanes}p0"
            writer.write(
                writer.call(name, "void", value, address, f"i32 {stored.itemsize}", literal(1, bool, value.lanes))
            )

    def _pool(self, buffer: Buffer, index: Register, value: Register) -> None:
        """Add to the lanes' running moments, laid out as ``[size][2][lanes]`` and followed by the ``[size]`` pivots."""
        writer, lanes, zero = self.writer, self.lanes, literal(0, value.dtype)
        at = self._clamped(buffer, index)

        def place(offset: Register, shift: int) -> str:
            return self._element(buffer, writer.op("add", offset, literal(shift, np.uint32)))

        def load(address: str, lanes: int) -> Register:
            return writer.assign(f"load {llvm_type(value.dtype, lanes)}, {address}, align 4", value.dtype, lanes)

        pivot_place = place(at, 2 * buffer.size * lanes)
        is_first = writer.op("eq", GROUP, literal(0, np.int32))
        pivot = writer.op("select", is_first, writer.lane(value, 0), load(pivot_place, 1))
        writer.write(f"store {pivot}, {pivot_place}, align 4")
        counted = writer.op("lt", self._lane_numbers(np.int32), LANES_IN_USE)
        difference = writer.op("select", counted, writer.op("sub", value, pivot), zero)
        for power, term in enumerate([difference, writer.op("mul", difference, difference)]):
            address = place(writer.op("mul", at, literal(2 * lanes, np.uint32)), power * lanes)
            writer.write(f"store {writer.op('add', load(address, lanes), term)}, {address}, align 4")

    def _lane_numbers(self, dtype: type) -> Register:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return Register(f"<{numbers}>" if self.lanes > 1 else "0", np.dtype(dtype), self.lanes)

    def _clamped(self, buffer: Buffer, index: Register) -> Register:
        if not index.name.startswith("%"):
            return literal(min(int(index.name) % 2**32, buffer.size - 1), np.uint32)
        # Lanes that are switched off compute nonsense; `freeze` makes it a definite number before the clamp.
        index = self.writer.assign(f"freeze {index}", np.uint32, index.lanes)
        return self.writer.op("min", index, literal(buffer.size - 1, np.uint32))

    def _element(self, buffer: Buffer, offset: Register) -> str:
        element = llvm_type(_stored_type(buffer))
        address = self.writer.named(f"getelementptr {element}, ptr {self._pointer(buffer)}, {offset}")
        return f"ptr {address}" if offset.lanes == 1 else f"<{offset.lanes} x ptr> {address}"

    def _address(self, buffer: Buffer, index: Register) -> str:
        width = self.width(buffer)
        offset = self.writer.op("mul", self._clamped(buffer, index), literal(width, np.uint32))
        if index.lanes > 1 and width > 1:
            offset = self.writer.op("add", offset, self._lane_numbers(np.uint32))
        return self._element(buffer, offset)

    def _pointer(self, buffer: Buffer) -> str:
        if buffer not in self.pointers:
            name = self.pointers[buffer] = self.writer.fresh("%buffer")
            size = buffer.size * self.width(buffer) * buffer.dtype.itemsize
            if buffer.size <= UNROLL_LIMIT:
                self.allocations.append(f"  {name} = alloca [{size} x i8], align {ALIGNMENT}")
            else:
                self.allocations.append(f"  {name} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
                self.scratch_bytes += -(-size // ALIGNMENT) * ALIGNMENT
        if buffer.size * self.width(buffer) >= 2**29:
            raise UnsupportedError(f"an array of {buffer.size:,} elements in each run")
        return self.pointers[buffer]


def _stored_type(buffer: Buffer) -> np.dtype:
    return np.dtype(np.uint8) if buffer.dtype.kind == "b" else buffer.dtype
