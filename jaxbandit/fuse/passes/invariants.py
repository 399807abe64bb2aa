"""Takes out of each loop's carried values those that it only hands on."""

from collections.abc import Callable

from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Loop, Program, Statement


def drop_unchanged_carries(program: Program) -> None:
    _Unchanged(program).run()


class _Unchanged(Rewrite):
    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        if isinstance(statement, Loop):
            slots = zip(statement.starts, statement.carried, statement.nexts, strict=True)
            unchanged = {carried: self.new(start) for start, carried, following in slots if carried is following}
            self.replace(unchanged, unchanged.values())
        super().statement(statement)
