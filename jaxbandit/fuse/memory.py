"""Where buffers lie, and the only code that reads or writes them. Every index is clamped here."""

from collections.abc import Container

import numpy as np

from jaxbandit.fuse.arrays import UNROLL_LIMIT
from jaxbandit.fuse.instructions import Register, Writer, literal, llvm_type, overload
from jaxbandit.fuse.program import Buffer, Program
from jaxbandit.fuse.site import UnsupportedError

ALIGNMENT = 64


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
        return self.lanes if buffer in self.varying and buffer.kind != "summed" else 1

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
        value = self._sum_of_lanes(value) if buffer.kind == "summed" else writer.spread(value, self.width(buffer))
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

    def _sum_of_lanes(self, x: Register) -> Register:
        x = self.writer.spread(x, self.lanes)
        while x.lanes > 2:
            halves = (self.writer.shuffle(x, range(start, start + x.lanes // 2)) for start in (0, x.lanes // 2))
            x = self.writer.op("add", *halves)
        return x if x.lanes == 1 else self.writer.op("add", self.writer.lane(x, 0), self.writer.lane(x, 1))

    def _address(self, buffer: Buffer, index: Register) -> str:
        writer, width = self.writer, self.width(buffer)
        last = buffer.size - 1
        if index.name.startswith("%"):
            # Lanes that are switched off compute nonsense; `freeze` makes it a definite number before the clamp.
            index = writer.assign(f"freeze {index}", np.uint32, index.lanes)
            offset = writer.op("mul", writer.op("min", index, literal(last, np.uint32)), literal(width, np.uint32))
        else:
            offset = literal(min(int(index.name) % 2**32, last) * width, np.uint32)
        if index.lanes > 1 and width > 1:
            lane_numbers = ", ".join(f"i32 {lane}" for lane in range(width))
            offset = writer.op("add", offset, Register(f"<{lane_numbers}>", offset.dtype, width))
        address = writer.named(
            f"getelementptr {llvm_type(_stored_type(buffer))}, ptr {self._pointer(buffer)}, {offset}"
        )
        return f"ptr {address}" if index.lanes == 1 else f"<{index.lanes} x ptr> {address}"

    def _pointer(self, buffer: Buffer) -> str:
        if buffer not in self.pointers:
            name = self.pointers[buffer] = self.writer.fresh("%buffer")
            size = buffer.size * self.width(buffer) * buffer.dtype.itemsize
            if buffer.size <= UNROLL_LIMIT:
                self.allocations.append(f"  {name} = alloca [{size} x i8], align {ALIGNMENT}")
            else:
                self.allocations.append(f"  {name} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
                self.scratch_bytes += -(-size // ALIGNMENT) * ALIGNMENT
        if buffer.size * self.width(buffer) >= 2**31:
            raise UnsupportedError(f"an array of {buffer.size:,} elements in each run")
        return self.pointers[buffer]


def _stored_type(buffer: Buffer) -> np.dtype:
    return np.dtype(np.uint8) if buffer.dtype.kind == "b" else buffer.dtype
