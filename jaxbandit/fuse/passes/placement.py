"""Moves the small arrays that a loop indexes out of registers and into memory.

There a read or an update is one instruction, where in registers it is a select for every element. Each version of such
an array is loaded whole as soon as it is made, and the loads that nothing uses are dropped when the code is emitted.
"""

import collections
from collections.abc import Callable, Iterator, Sequence

from jaxbandit.fuse.arithmetic import clamp, combined
from jaxbandit.fuse.passes.chains import Elements, Indexed, Link, indexed_arrays
from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Block, Branch, Buffer, Loop, Pick, Program, Statement, Update

_FEWEST = 4  # with fewer elements, selects are as quick


def index_in_memory(program: Program, most_bytes: int) -> None:
    """Move the arrays that are indexed most often, up to `most_bytes` in all."""
    found = [array for loop in _outermost_loops(program.entry) for array in indexed_arrays(loop)]
    chosen = []
    for array in sorted(found, key=lambda array: -array.accesses):
        elements = array.chain[array.loop].before
        if len(elements) >= _FEWEST and (size := len(elements) * elements[0].dtype.itemsize) <= most_bytes:
            chosen.append(array)
            most_bytes -= size
    _Placement(program, chosen).run()


def _outermost_loops(block: Block) -> Iterator[Loop]:
    for statement in block.statements:
        if isinstance(statement, Loop):
            yield statement
        for inner in statement.blocks if isinstance(statement, Branch) else ():
            yield from _outermost_loops(inner)


class _Placement(Rewrite):
    def __init__(self, program: Program, arrays: Sequence[Indexed]) -> None:
        super().__init__(program)
        self._outermost = {array.loop for array in arrays}
        self._links = collections.defaultdict[Statement, dict[Buffer, Link]](dict)
        #: The version that each buffer holds at this point of the walk.
        self._held = dict[Buffer, Elements]()
        for loop, chain, _ in arrays:
            elements = chain[loop].before
            buffer = Buffer("local", elements[0].dtype, len(elements), program.entry, is_indexed=True)
            for statement, link in chain.items():
                self._links[statement][buffer] = link

    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        links = self._links.get(statement, {})
        if isinstance(statement, Pick) and (buffer := self._holder_of(statement.elements)):
            self.replace([statement.result], [self.program.load(buffer, self.new(statement.index))])
        elif isinstance(statement, Update) and links:
            self._update(statement, *links)
        else:
            for buffer, link in links.items() if statement in self._outermost else ():
                for place, value in enumerate(self.all_new(link.before)):
                    self.program.store(buffer, place, value)
            super().statement(statement, lambda: self._enter(links, isinstance(statement, Loop)))
        for buffer, link in links.items():
            self._load(buffer, link.after)
        if statement in self._outermost:
            self._held.clear()

    def _holder_of(self, elements: Elements) -> Buffer | None:
        return next((buffer for buffer, held in self._held.items() if held == elements), None)

    def _enter(self, links: dict[Buffer, Link], is_loop: bool) -> None:
        for buffer, link in links.items():
            self._held[buffer] = link.within
            if is_loop and link.within != link.before:
                self._load(buffer, link.within)

    def _load(self, buffer: Buffer, elements: Elements) -> None:
        self._held[buffer] = elements
        unknown = {value: place for place, value in enumerate(elements) if value.constant is None}
        self.replace(unknown, [self.program.load(buffer, place) for place in unknown.values()])

    def _update(self, update: Update, buffer: Buffer) -> None:
        index, enabled, operand = self.all_new((update.index, update.enabled, update.operand))
        enabled, index = enabled & (index >= 0) & (index < buffer.size), clamp(0, index, buffer.size - 1)
        self.program.store(buffer, index, combined(update.how, enabled, self.program.load(buffer, index), operand))
