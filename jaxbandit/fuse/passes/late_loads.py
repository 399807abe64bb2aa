"""Puts off each load outside the loops until its value is first used.

Otherwise a whole state is loaded at once on the way in and on the way out. A GPU's kernel keeps as many registers as it
needs at any one moment, so that would leave room for fewer threads all through the loops.
"""

from collections.abc import Callable, Iterator

from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Block, Buffer, Program, Statement, Store, Value, blocks_of


def load_late(program: Program) -> None:
    _LateLoads(program).run()


def _stored_to(statement: Statement) -> Iterator[Buffer]:
    if isinstance(statement, Store):
        yield statement.buffer
    for block in blocks_of(statement):
        for inner in block.statements:
            yield from _stored_to(inner)


def _movable(block: Block) -> set[Value]:
    """Return the loads at fixed places that nothing later overwrites."""
    found, overwritten = set(), set[Buffer]()
    for statement in reversed(block.statements):
        overwritten.update(_stored_to(statement))
        if isinstance(statement, Value) and statement.buffer and statement.buffer not in overwritten:
            found |= {statement} if statement.args[0].constant is not None and not statement.row else set()
    return found


class _LateLoads(Rewrite):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._movable = _movable(program.entry)

    def new(self, value: Value) -> Value:
        if value in self._movable and super().new(value) is value:
            assert value.buffer is not None
            self.replace([value], [self.program.load(value.buffer, value.args[0])])
        return super().new(value)

    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        if statement not in self._movable:
            super().statement(statement)
