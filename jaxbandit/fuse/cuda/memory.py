"""Memory as one thread sees it. Threads' copies of an element lie side by side, so a warp reads them in one go."""

import functools
from collections.abc import Container
from typing import Any, ClassVar

import numpy as np

from jaxbandit.fuse.instructions import Register, Writer, literal, llvm_type
from jaxbandit.fuse.memory import LANES_IN_USE, Memory, Place, is_on_stack, stored_type
from jaxbandit.fuse.program import INT, Buffer, Program

WARP, BLOCK = 32, 64
_WIDEST_LOAD = 16  # bytes


class ThreadMemory(Memory):
    """A warp is a group. Indexed buffers lie in the block's shared memory, as ``[size][threads in a block]``."""

    #: The thread's number within its block.
    position: ClassVar = Register("%thread", INT, 1)

    def __init__(self, program: Program, writer: Writer, lanes: int, varying: Container[object]) -> None:
        super().__init__(program, writer, lanes, varying)
        self._lane = Register(self.at_the_top(f"and {self.position}, {WARP - 1}"), INT, 1)
        self._warp = Register(self.at_the_top(f"udiv {self.position}, {WARP}"), INT, 1)
        self._parking = functools.cache(self._new_parking)

    def stride(self, buffer: Buffer) -> int:
        return 1 if buffer.kind == "shared" or is_on_stack(buffer) else WARP

    def with_lane(self, offset: Register) -> Register:
        return self.writer.op("add", offset, self._lane)

    def address(self, buffer: Buffer, index: Register) -> str:
        if not buffer.is_indexed:
            return super().address(buffer, index)
        offset = self.scaled(self.clamped(index, buffer.size), BLOCK)
        return self.element(buffer, self.writer.op("add", offset, self.position))

    def allocate(self, buffer: Buffer) -> str:
        if buffer.is_indexed:
            return self._in_shared_memory(stored_type(buffer), buffer.size * BLOCK)
        return super().allocate(buffer)

    def _in_shared_memory(self, dtype: np.dtype, size: int) -> str:
        name = self.writer.fresh("@on_chip")
        self.globals.append(
            f"{name} = internal addrspace(3) global [{size} x {llvm_type(dtype)}] undef, align {_WIDEST_LOAD}"
        )
        return self.at_the_top(f"addrspacecast ptr addrspace(3) {name} to ptr")

    # A computed index would force a stack buffer into local memory. With a choice among all its elements, it stays in
    # registers.

    def load(self, buffer: Buffer, place: Place) -> Register:
        if not (choices := self._choices(buffer, place)):
            return super().load(buffer, place)
        value = super().load(buffer, choices[0][0])
        for each, chosen in choices[1:]:
            value = self.writer.op("select", chosen, super().load(buffer, each), value)
        return value

    def store(self, buffer: Buffer, place: Place, value: Register, mask: Register | None) -> None:
        for each, chosen in self._choices(buffer, place) or [(place, mask)]:
            super().store(buffer, each, value, chosen)

    def _choices(self, buffer: Buffer, place: Place) -> list[tuple[Place, Any]]:
        if not (is_on_stack(buffer) and (index := self.flat(place)).name.startswith("%")):
            return []
        offsets = [literal(offset, INT) for offset in range(buffer.size)]
        return [(Place(offset), self.writer.op("eq", index, offset)) for offset in offsets]

    def pool(self, buffer: Buffer, place: Place, value: Register) -> None:
        """The warp parks up to 32 elements in shared memory, and then each thread adds up one of them.

        That takes a fifth of the instructions of adding up each element by shuffles.
        """
        writer, dtype = self.writer, buffer.dtype
        if place.row is None or place.row_length > WARP:
            place = Place(literal(0, INT), self.flat(place), 1)
        assert place.row is not None
        length, last_row = place.row_length, buffer.size // place.row_length - 1
        rows = 1 << (WARP // length).bit_length() - 1
        row, offset = self.clamped(place.row, last_row + 1), self.clamped(place.offset, length)
        parked_row = writer.op("and", row, literal(rows - 1, np.uint32))
        slot = writer.op("add", self.scaled(parked_row, length), offset)
        parking, pitch = self._parking(buffer, rows * length)
        own_row = self._at(parking, dtype, self.with_lane(self.scaled(parked_row, length * pitch)))
        writer.store(self._at(own_row, dtype, self.scaled(offset, pitch)), value)

        if offset.name.startswith("%") or int(offset.name) == length - 1:
            is_full = writer.op("eq", slot, literal(rows * length - 1, np.uint32))
            at = writer.op("add", self.scaled(row, length), offset)
            is_due = writer.op("or", is_full, writer.op("eq", at, literal(buffer.size - 1, np.uint32)))
            with writer.only_if(is_due):
                self._wait_for_warp()
                with writer.only_if(writer.op("le", self._lane, slot)):
                    column = self._at(parking, dtype, self.scaled(self._lane, pitch))
                    self._add_up(buffer, column, writer.op("add", writer.op("sub", at, slot), self._lane))
                self._wait_for_warp()

    def _new_parking(self, buffer: Buffer, slots: int) -> tuple[str, int]:
        """Return this warp's room for `slots` elements, and their distance, at which wide loads meet no bank twice."""
        pitch = WARP + _WIDEST_LOAD // buffer.dtype.itemsize
        whole = self._in_shared_memory(buffer.dtype, BLOCK // WARP * slots * pitch)
        return self.at_the_top(
            f"getelementptr [{slots * pitch} x {llvm_type(buffer.dtype)}], ptr {whole}, {self._warp}"
        ), pitch

    def _at(self, pointer: str, dtype: np.dtype, offset: Register) -> str:
        return f"ptr {self.writer.named(f'getelementptr {llvm_type(dtype)}, ptr {pointer.split()[-1]}, {offset}')}"

    def _wait_for_warp(self) -> None:
        self.writer.write(self.writer.call("llvm.nvvm.bar.warp.sync", "void", "i32 -1"))

    def _add_up(self, buffer: Buffer, column: str, at: Register) -> None:
        """Write the Moments of the 32 values at `column` to element `at` of a buffer laid out as ``[3][size]``."""
        writer, dtype = self.writer, buffer.dtype
        pivot, width = writer.load(column, dtype, 1), _WIDEST_LOAD // dtype.itemsize
        with writer.counting(LANES_IN_USE, WARP) as idle:  # these then add nothing
            writer.store(self._at(column, dtype, idle), pivot)
        differences = squares = literal(0, dtype)
        for first in range(0, WARP, width):
            values = writer.load(self._at(column, dtype, literal(first, INT)), dtype, width, _WIDEST_LOAD)
            for difference in (writer.op("sub", writer.lane(values, n), pivot) for n in range(first == 0, width)):
                differences = writer.op("add", differences, difference)
                squares = writer.op("fma", difference, difference, squares)
        for part, moment in enumerate([pivot, differences, squares]):
            writer.store(self.element(buffer, self.scaled(at, 1, part * buffer.size)), moment)
