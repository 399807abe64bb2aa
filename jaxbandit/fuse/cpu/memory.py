"""Memory as the lanes of a vector see it."""

from typing import ClassVar

import numpy as np

from jaxbandit.fuse.instructions import Register, literal
from jaxbandit.fuse.memory import Memory
from jaxbandit.fuse.program import INT, Buffer


class VectorMemory(Memory):
    position: ClassVar = Register("%group", INT, 1)

    def stride(self, buffer: Buffer) -> int:
        return self.width(buffer)

    def with_lane(self, offset: Register) -> Register:
        return self.writer.op("add", offset, self._lane_numbers())

    def pool(self, buffer: Buffer, at: Register, value: Register) -> None:
        """Groups run one after another, and add to sums laid out as ``[size][2][lanes]``. The pivots follow those."""
        writer, lanes = self.writer, self.lanes
        pivot_place = self.element(buffer, self.scaled(at, 1, 2 * buffer.size * lanes))
        is_first = writer.op("eq", self.position, literal(0, INT))
        pivot = writer.op("select", is_first, writer.lane(value, 0), writer.load(pivot_place, value.dtype, 1))
        writer.store(pivot_place, pivot)
        for power, term in enumerate(self.moment_terms(value, pivot, self._lane_numbers())):
            place = self.element(buffer, self.scaled(at, 2 * lanes, power * lanes))
            writer.store(place, writer.op("add", writer.load(place, value.dtype, lanes), term))

    def _lane_numbers(self) -> Register:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return Register(f"<{numbers}>" if self.lanes > 1 else "0", np.dtype(np.uint32), self.lanes)
