"""Turns the Program for one lane into an LLVM function for several.

Values that may differ between lanes become vectors. Where lanes disagree at a branch or loop, all go through it, and a
mask says whose results count.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxbandit.fuse.analysis import Analysis
from jaxbandit.fuse.instructions import Register, Writer, literal
from jaxbandit.fuse.memory import LANES_IN_USE, Memory, Place
from jaxbandit.fuse.program import Block, Branch, Loop, Program, Row, Store, Value

#: Where lanes disagree, a side of a branch with no more operations than this runs without asking if any lane needs it:
#: the shorter side, and the longer one.
SHORT_SIDES = 40, 4
_SELDOM = '!prof !{!"branch_weights", i32 1, i32 16}'


@dataclass(frozen=True)
class Function:
    """The text of ``@lanes(arguments..., scratch, position, lanes in use)``."""

    text: str
    scratch_bytes: int


def emit(program: Program, lanes: int, memory: type[Memory], attributes: str) -> Function:
    emitter = _Emitter(program, lanes, memory)
    emitter.block(program.entry, None)
    pointers = [*emitter.memory.parameters, "%scratch"]
    parameters = [*(f"ptr noalias {pointer}" for pointer in pointers), str(memory.position), str(LANES_IN_USE)]
    lines = [
        *emitter.memory.globals,
        *emitter.writer.declarations,
        f"define internal void @lanes({', '.join(parameters)}) {attributes} {{",
        "entry:",
        *emitter.memory.allocations,
        *emitter.writer.lines,
        "  ret void",
        "}",
    ]
    return Function("\n".join(lines), emitter.memory.scratch_bytes)


class _Emitter:
    def __init__(self, program: Program, lanes: int, memory: type[Memory]) -> None:
        analysis = Analysis(program)
        self.lanes, self.live = lanes, analysis.live
        self.varying = analysis.varying if lanes > 1 else set()
        self.writer = Writer()
        self.memory = memory(program, self.writer, lanes, self.varying)
        self.registers: dict[Value, Register] = {}

    def read(self, value: Value, shaped_as: Value | None = None) -> Register:
        register = literal(value.constant, value.dtype) if value.constant is not None else self.registers[value]
        return register if shaped_as is None else self.writer.spread(register, self.width(shaped_as))

    def width(self, value: Value) -> int:
        return self.lanes if value in self.varying else 1

    def block(self, block: Block, mask: Register | None) -> None:
        """Write a block. `mask` holds the lanes that are in it, or is None if all are."""
        for statement in block.statements:
            if statement not in self.live:
                continue
            if isinstance(statement, Value):
                args = [self.read(arg) for arg in statement.args]
                if statement.op == "min" and statement.most is not None:  # addresses rely on that bound
                    args = [self.writer.frozen(arg) for arg in args]
                self.registers[statement] = (
                    self.memory.load(statement.buffer, self.place(statement.args[0], statement.row))
                    if statement.buffer
                    else self.writer.op(statement.op, *args, dtype=statement.dtype)
                )
            elif isinstance(statement, Store):
                spared = mask if statement in self.varying else None
                place = self.place(statement.index, statement.row)
                self.memory.store(statement.buffer, place, self.read(statement.value), spared)
            elif isinstance(statement, Loop):
                self.loop(statement, mask)
            else:
                assert isinstance(statement, Branch)
                self.branch(statement, mask)

    def place(self, index: Value, row: Row | None) -> Place:
        def position(value: Value) -> Register:
            return self.read(value)._replace(most=value.most)

        return Place(position(index), position(row.number), row.length) if row else Place(position(index))

    def narrowed(self, mask: Register | None, condition: Register) -> Register:
        return self.writer.op("and", mask, condition) if mask else condition

    def phi(self, name: str, *incoming: tuple[Register, str]) -> str:
        return f"  {name} = phi {incoming[0][0].type} " + ", ".join(f"[{x.name}, %{label}]" for x, label in incoming)

    def loop(self, loop: Loop, mask: Register | None) -> None:
        writer, diverges = self.writer, loop.condition in self.varying
        slots = [n for n, carried in enumerate(loop.carried) if carried in self.live]
        starts = [self.read(loop.starts[n], loop.carried[n]) for n in slots]
        starts += [mask or literal(1, bool, self.lanes)] if diverges else []
        phis = [start._replace(name=writer.fresh()) for start in starts]
        for n, phi in zip(slots, phis, strict=False):
            self.registers[loop.carried[n]] = self.registers[loop.results[n]] = phi
        before, (top, body, end) = writer.label, (writer.fresh(name) for name in ("loop", "body", "end"))

        writer.write(f"br label %{top}")
        writer.start(top)
        phi_place = len(writer.lines)
        mask = phis[-1] if diverges else mask
        self.block(loop.test, mask)
        going = self.narrowed(mask, self.read(loop.condition)) if diverges else self.read(loop.condition)
        writer.write(f"br {writer.any_lane(going)}, label %{body}, label %{end}")

        writer.start(body)
        self.block(loop.body, going if diverges else mask)
        nexts = [self.read(loop.nexts[n], loop.carried[n]) for n in slots]
        if diverges:
            for place, n in enumerate(slots):
                if loop.results[n] in self.live:
                    nexts[place] = writer.op("select", going, nexts[place], phis[place])
            nexts.append(going)
        writer.write(f"br label %{top}")
        writer.lines[phi_place:phi_place] = [
            self.phi(phi.name, (start, before), (following, writer.label))
            for phi, start, following in zip(phis, starts, nexts, strict=True)
        ]
        writer.start(end)

    def either(
        self, condition: Register, *sides: Callable[[], Sequence[Register]], seldom: bool = False
    ) -> Sequence[Register]:
        """Write a real jump to the first side or the second, and return what the one that ran gave."""
        writer = self.writer
        labels, end = [writer.fresh("then"), writer.fresh("else")], writer.fresh("end")
        writer.write(f"br {condition}, label %{labels[0]}, label %{labels[1]}" + (f", {_SELDOM}" if seldom else ""))
        incoming = []
        for label, side in zip(labels, sides, strict=True):
            writer.start(label)
            incoming.append([(register, writer.label) for register in side()])
            writer.write(f"br label %{end}")
        writer.start(end)
        results = [register._replace(name=writer.fresh()) for register, _ in incoming[0]]
        writer.lines += [self.phi(result.name, *pair) for result, *pair in zip(results, *incoming, strict=True)]
        return results

    def branch(self, branch: Branch, mask: Register | None) -> None:
        writer, condition = self.writer, self.read(branch.condition)
        slots = [n for n, result in enumerate(branch.results) if result in self.live]

        def side(number: int, mask: Register | None) -> list[Register]:
            self.block(branch.blocks[number], mask)
            return [self.read(branch.yields[number][n], branch.results[n]) for n in slots]

        def length(number: int) -> float:
            live = [statement for statement in branch.blocks[number].statements if statement in self.live]
            return len(live) if all(isinstance(statement, Value) for statement in live) else math.inf

        def laid_over(under: Sequence[Register], number: int) -> Sequence[Register]:
            chosen = writer.op("xor", condition, literal(1, bool)) if number else condition
            active = self.narrowed(mask, chosen)

            def run() -> list[Register]:
                return [writer.op("select", chosen, *pair) for pair in zip(side(number, active), under, strict=True)]

            if length(number) <= SHORT_SIDES[1]:
                return run()
            return self.either(writer.any_lane(active), run, lambda: under, seldom=True)

        if condition.lanes == 1:
            results = self.either(condition, lambda: side(0, mask), lambda: side(1, mask))
        else:
            shorter, longer = sorted((0, 1), key=length)
            if length(shorter) <= SHORT_SIDES[0]:
                results = side(shorter, None)  # it only computes, so it needs no mask
            else:
                results = laid_over([literal(0, branch.results[n].dtype, self.lanes) for n in slots], shorter)
            results = laid_over(results, longer)
        self.registers.update({branch.results[n]: result for n, result in zip(slots, results, strict=True)})
