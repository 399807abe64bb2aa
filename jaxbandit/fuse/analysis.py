"""Finds which statements of a Program matter, and which values can differ between lanes."""

import collections
from collections.abc import Hashable, Iterable

from jaxbandit.fuse.program import Block, Branch, Buffer, Loop, Program, Store, Value


class _Implications:
    """A graph of "if this, then that"."""

    def __init__(self) -> None:
        self._then: dict[Hashable, list[Hashable]] = collections.defaultdict(list)

    def add(self, causes: Iterable[Hashable], *effects: Hashable) -> None:
        for cause in causes:
            self._then[cause] += effects

    def following(self, facts: Iterable[Hashable]) -> set[Hashable]:
        found = set(facts)
        waiting = list(found)
        while waiting:
            for effect in self._then[waiting.pop()]:
                if effect not in found:
                    found.add(effect)
                    waiting.append(effect)
        return found


class Analysis:
    """Two sets over values, buffers and statements.

    Attributes:
        live: What the outputs depend on.
        varying: What may differ between lanes. The rest is computed once for all, in scalar registers. A Block is
            varying if lanes may disagree on entering it, and a Store if it must spare the lanes that did not.
    """

    def __init__(self, program: Program) -> None:
        self._needs, self._spreads = _Implications(), _Implications()
        self._loops: list[Loop] = []
        self._visit(program.entry, None)
        self.live = self._needs.following(program.arguments)
        for loop in self._loops:  # lanes leave at different times, so each keeps its own last value
            kept = [carried for carried, result in zip(loop.carried, loop.results, strict=True) if result in self.live]
            self._spreads.add([loop.condition], *kept)
        self.varying = self._spreads.following(buffer for buffer in program.arguments if buffer.kind != "shared")

    def _flows(self, sources: Iterable[Value | Buffer], target: Hashable) -> None:
        sources = list(sources)
        self._needs.add([target], *sources)
        self._spreads.add(sources, target)

    def _visit(self, block: Block, parent: Loop | Branch | None) -> None:
        for statement in block.statements:
            if isinstance(statement, Value):
                self._flows([*statement.args, *([statement.buffer] if statement.buffer else [])], statement)
                continue
            assert isinstance(statement, Store | Loop | Branch), "a pass must first place each indexed array"
            self._needs.add([statement], parent)
            if isinstance(statement, Store):
                self._store(statement, block)
                continue
            self._needs.add([statement], statement.condition)
            self._needs.add(statement.results, statement)
            if isinstance(statement, Loop):
                self._loop(statement)
            else:
                self._branch(statement)

    def _store(self, store: Store, block: Block | None) -> None:
        self._needs.add([store.buffer], store)
        operands = [store.index, store.value, *([store.row.number] if store.row else [])]
        self._needs.add([store], *operands)
        self._spreads.add([*operands, store], store.buffer)
        while store.buffer.kind != "cache" and block is not None and block is not store.buffer.owner:
            self._spreads.add([block], store)
            block = block.parent

    def _loop(self, loop: Loop) -> None:
        self._loops.append(loop)
        self._spreads.add([loop.condition], loop.test, loop.body)
        for start, carried, following, result in zip(loop.starts, loop.carried, loop.nexts, loop.results, strict=True):
            self._flows([start, following], carried)
            self._flows([carried], result)
        self._visit(loop.test, loop)
        self._visit(loop.body, loop)

    def _branch(self, branch: Branch) -> None:
        self._spreads.add([branch.condition], *branch.blocks)
        for *yields, result in zip(*branch.yields, branch.results, strict=True):
            self._flows([branch.condition, *yields], result)
        for block in branch.blocks:
            self._visit(block, branch)


def innermost_work(program: Program) -> int:
    """Estimate the operations in one pass of the outermost loop of unknown length, which is where the time goes."""

    def passes(loop: Loop) -> int | None:
        bound = loop.condition.args[-1].constant if loop.condition.op == "lt" else None
        return None if bound is None else int(bound)

    def work(block: Block) -> int:
        total = 0
        for statement in block.statements:
            if isinstance(statement, Loop):
                total += (passes(statement) or 3) * (work(statement.test) + work(statement.body))
            else:
                total += min(map(work, statement.blocks)) if isinstance(statement, Branch) else 1
        return total

    def candidates(block: Block) -> Iterable[int]:
        for loop in (statement for statement in block.statements if isinstance(statement, Loop)):
            yield from candidates(loop.body) if passes(loop) else [work(loop.body)]

    return max([1, *candidates(program.entry)])
