"""Memory as the lanes of a vector see it."""

from typing import ClassVar

import numpy as np

from jaxbandit.fuse.instructions import Register, literal, llvm_type, overload
from jaxbandit.fuse.memory import LANES_IN_USE, Memory, Place, is_on_stack, stored_type
from jaxbandit.fuse.program import INT, Buffer


class VectorMemory(Memory):
    #: The number of the group, with all its bits flipped if pooled outputs are to be kept apart.
    position: ClassVar = Register("%group", INT, 1)

    def stride(self, buffer: Buffer) -> int:
        return self.width(buffer)

    def with_lane(self, offset: Register) -> Register:
        return self.writer.op("add", offset, self._lane_numbers())

    # Where only the row differs between lanes, there are two ways that are quicker than a gather or a scatter. Few rows
    # are all visited, each under a mask. Among many, each lane has an address, whose row part a loop finds just once.

    def load(self, buffer: Buffer, place: Place) -> Register:
        writer = self.writer
        if rows := self._few_rows(buffer, place):
            value = super().load(buffer, rows[0][0])
            for each, chosen in rows[1:]:
                if self._moves_under_masks(buffer):  # LLVM would part a select from its load, and spill what that gave
                    value = writer.assign(self._masked("load", buffer, each, value, chosen), value.dtype, value.lanes)
                else:
                    value = writer.op("select", chosen, super().load(buffer, each), value)
            return value
        if addresses := self._lanes_addresses(buffer, place):
            value = writer.joined([writer.load(address, stored_type(buffer), 1) for address in addresses])
            return writer.op("cast", value, dtype=buffer.dtype)
        return super().load(buffer, place)

    def store(self, buffer: Buffer, place: Place, value: Register, mask: Register | None) -> None:
        writer, value = self.writer, self.writer.spread(value, self.width(buffer))
        if rows := self._few_rows(buffer, place):
            for each, chosen in rows:
                chosen = writer.op("and", mask, chosen) if mask else chosen
                if self._moves_under_masks(buffer):
                    writer.write(self._masked("store", buffer, each, value, chosen))
                else:
                    super().store(buffer, each, value, chosen)
        elif addresses := self._lanes_addresses(buffer, place):
            value = writer.op("select", mask, value, self.load(buffer, place)) if mask else value
            value = writer.op("cast", value, dtype=stored_type(buffer))
            for lane, address in enumerate(addresses):
                writer.store(address, writer.lane(value, lane))
        else:
            super().store(buffer, place, value, mask)

    def _moves_under_masks(self, buffer: Buffer) -> bool:
        """Only AVX-512, with its 16 lanes, has masked loads and stores that are quick."""
        return self.width(buffer) >= 16 and buffer.dtype.kind != "b" and not is_on_stack(buffer)

    def _masked(self, move: str, buffer: Buffer, place: Place, value: Register, mask: Register) -> str:
        name = f"llvm.masked.{move}.{overload(value)}.p0"
        where = self.address(buffer, place.offset), f"i32 {value.dtype.itemsize}", mask
        if move == "load":
            return self.writer.call(name, value.type, *where, value)
        return self.writer.call(name, "void", value, *where)

    def _few_rows(self, buffer: Buffer, place: Place) -> list[tuple[Place, Register]]:
        """Return the place in each row, with the lanes that want it."""
        if place.row is None or not place.row.lanes > place.offset.lanes:
            return []
        if (count := buffer.size // place.row_length) > (self.lanes if self.lanes >= 16 else self.lanes // 2):
            return []
        row, offset = self.clamped(place.row, count), self.clamped(place.offset, place.row_length)
        places = (self.scaled(offset, 1, n * place.row_length)._replace(most=buffer.size - 1) for n in range(count))
        return [(Place(at), self.writer.op("eq", row, literal(n, np.uint32))) for n, at in enumerate(places)]

    def _lanes_addresses(self, buffer: Buffer, place: Place) -> list[str]:
        if place.row is None or not place.row.lanes > place.offset.lanes:
            return []
        stride, writer = self.stride(buffer), self.writer
        starts = self.scaled(self.clamped(place.row, buffer.size // place.row_length), place.row_length * stride)
        starts = starts if stride == 1 else self.with_lane(starts)
        base = self.element(buffer, self.scaled(self.clamped(place.offset, place.row_length), stride))
        element = llvm_type(stored_type(buffer))
        return [
            f"ptr {writer.named(f'getelementptr {element}, {base}, {writer.lane(starts, lane)}')}"
            for lane in range(starts.lanes)
        ]

    def pool(self, buffer: Buffer, place: Place, value: Register) -> None:
        writer, at = self.writer, self.clamped(self.flat(place), buffer.size)
        apart, together, end = (writer.fresh(name) for name in ("apart", "together", "pooled"))
        writer.write(f"br {writer.op('lt', self.position, literal(0, INT))}, label %{apart}, label %{together}")
        for label, keep in (apart, self._keep_apart), (together, self._add_up):
            writer.start(label)
            keep(buffer, at, value)
            writer.write(f"br label %{end}")
        writer.start(end)

    def _keep_apart(self, buffer: Buffer, at: Register, value: Register) -> None:
        group = self.writer.op("xor", self.position, literal(-1, INT))._replace(dtype=at.dtype)
        offset = self.writer.op("add", self.scaled(group, buffer.size * self.lanes), self.scaled(at, self.lanes))
        self.writer.store(self.element(buffer, offset), value)

    def _add_up(self, buffer: Buffer, at: Register, value: Register) -> None:
        """Groups run one after another, and add to sums laid out as ``[size][2][lanes]``. The pivots follow those."""
        writer, lanes = self.writer, self.lanes
        pivot_place = self.element(buffer, self.scaled(at, 1, 2 * buffer.size * lanes))
        is_first = writer.op("eq", self.position, literal(0, INT))
        pivot = writer.op("select", is_first, writer.lane(value, 0), writer.load(pivot_place, value.dtype, 1))
        writer.store(pivot_place, pivot)
        counted = writer.op("lt", self._lane_numbers()._replace(dtype=INT), LANES_IN_USE)
        difference = writer.op("select", counted, writer.op("sub", value, pivot), literal(0, value.dtype))
        differences, squares = (self.element(buffer, self.scaled(at, 2 * lanes, part * lanes)) for part in (0, 1))
        writer.store(differences, writer.op("add", difference, writer.load(differences, value.dtype, lanes)))
        writer.store(squares, writer.op("fma", difference, difference, writer.load(squares, value.dtype, lanes)))

    def _lane_numbers(self) -> Register:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return Register(f"<{numbers}>" if self.lanes > 1 else "0", np.dtype(np.uint32), self.lanes)
