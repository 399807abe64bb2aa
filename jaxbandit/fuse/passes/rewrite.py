"""The walk that every pass shares."""

from collections.abc import Callable, Iterable, Sequence
from typing import assert_never

from jaxbandit.fuse.program import Block, Branch, Loop, Pick, Program, Row, Statement, Store, Update, Value


class Rewrite:
    """Rebuilds each block in place. A subclass overrides `statement`, and passes on what it leaves as it is."""

    def __init__(self, program: Program) -> None:
        self.program, self._replacements = program, dict[Value, Value]()

    def run(self) -> None:
        self.block(self.program.entry, ())

    def replace(self, olds: Iterable[Value], news: Iterable[Value]) -> None:
        """Have the rest of the present block use `news` in the place of `olds`."""
        self._replacements.update(zip(olds, news, strict=True))

    def new(self, value: Value) -> Value:
        return self._replacements.get(value, value)

    def all_new(self, values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(map(self.new, values))

    def block(self, block: Block, yields: Sequence[Value], begin: Callable[[], object] = tuple) -> tuple[Value, ...]:
        """Rebuild `block`, after whatever `begin` adds to it. Return what its `yields` have become."""
        outer, self._replacements = self._replacements, dict(self._replacements)
        with self.program.rebuilding(block) as statements:
            begin()
            for statement in statements:
                self.statement(statement)
            yields = self.all_new(yields)
        self._replacements = outer
        return yields

    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        """Keep `statement`, with its operands brought up to date. `begin` is for each block within it."""
        match statement:
            case Value():
                statement.args, statement.row = self.all_new(statement.args), self._row(statement.row)
                statement.tabled = None
            case Store():
                statement.index, statement.value = self.all_new((statement.index, statement.value))
                statement.row = self._row(statement.row)
            case Pick():
                statement.elements, statement.index = self.all_new(statement.elements), self.new(statement.index)
            case Update():
                statement.elements, statement.index = self.all_new(statement.elements), self.new(statement.index)
                statement.enabled, statement.operand = self.all_new((statement.enabled, statement.operand))
            case Loop():
                statement.starts = self.all_new(statement.starts)
                (statement.condition,) = self.block(statement.test, [statement.condition], begin)
                statement.nexts = self.block(statement.body, statement.nexts, begin)
            case Branch():
                statement.condition = self.new(statement.condition)
                sides = zip(statement.blocks, statement.yields, strict=True)
                statement.yields = [self.block(block, yields, begin) for block, yields in sides]
            case _:
                assert_never(statement)
        self.program.block.statements.append(statement)

    def _row(self, row: Row | None) -> Row | None:
        return row and Row(self.new(row.number), row.length)
