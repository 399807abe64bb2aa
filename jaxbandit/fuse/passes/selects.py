"""Turns indexed reads and updates into selects, which keeps their arrays in registers."""

from collections.abc import Callable

from jaxbandit.fuse.arithmetic import combined
from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Pick, Program, Statement, Update


def index_by_selects(program: Program) -> None:
    _Selects(program).run()


class _Selects(Rewrite):
    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        if isinstance(statement, Pick):
            self._pick(statement)
        elif isinstance(statement, Update):
            self._update(statement)
        else:
            super().statement(statement)

    def _pick(self, pick: Pick) -> None:
        """A tree on the index's bits is shallow, and needs few masks."""
        options, index = self.all_new(pick.elements), self.new(pick.index)
        for bit in range((len(options) - 1).bit_length()):
            is_set = (index << 31 - bit) < 0
            pairs = (options[n : n + 2] for n in range(0, len(options), 2))
            options = tuple(is_set.select(pair[-1], pair[0]) for pair in pairs)
        self.replace([pick.result], options)

    def _update(self, update: Update) -> None:
        index, enabled, operand = self.all_new((update.index, update.enabled, update.operand))
        olds = enumerate(self.all_new(update.elements))
        self.replace(update.results, [combined(update.how, index.equals(n) & enabled, old, operand) for n, old in olds])
