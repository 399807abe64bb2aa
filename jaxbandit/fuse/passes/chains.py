"""Follows a small array, which is a tuple of values, through the updates, loops and branches of one loop."""

import collections
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from jaxbandit.fuse.program import Block, Branch, Loop, Pick, Statement, Update, Value

Elements: TypeAlias = tuple[Value, ...]

_PASSES = 8  # a guess at how often a loop goes round


class Link(NamedTuple):
    """How an array passes through one statement. `within` is what the statement's own blocks start with."""

    before: Elements
    within: Elements
    after: Elements


#: The statements that an array passes through, the loop itself among them.
Chain: TypeAlias = dict[Statement, Link]


class Indexed(NamedTuple):
    loop: Loop
    chain: Chain
    accesses: int  # a guess at how many one run of the loop makes


def indexed_arrays(loop: Loop) -> Iterator[Indexed]:
    """Yield the indexed arrays that one buffer could hold: each is only read, or is handed on by a chain of updates."""
    survey = _Survey(loop)
    for elements, accesses in survey.accesses.items():
        if survey.inside.isdisjoint(elements):
            yield Indexed(loop, {loop: Link(elements, elements, elements)}, accesses)
        elif set(elements) <= set(loop.carried) and len(set(elements)) == len(elements):
            results = tuple(loop.results[loop.carried.index(value)] for value in elements)
            if chain := survey.through(loop, results):
                yield Indexed(loop, chain, accesses)


class _Survey:
    def __init__(self, loop: Loop) -> None:
        self.inside = set(loop.carried)
        #: How often each array is indexed, under its earliest name.
        self.accesses = collections.Counter[Elements]()
        self._origins, self._makers = dict[Value, Value](), dict[tuple[Block, Value], Statement]()
        for block in loop.test, loop.body:
            self._visit(block, 1)

    def _visit(self, block: Block, weight: int) -> None:
        for statement in block.statements:
            match statement:
                case Value():
                    self.inside.add(statement)
                case Pick():
                    self.inside.add(statement.result)
                case Update():
                    self._follow(statement.elements, statement.results)
                case Loop():
                    self._follow(tuple(statement.starts), tuple(statement.carried))
                    self._follow(tuple(statement.starts), tuple(statement.results))
                    for inner in statement.test, statement.body:
                        self._visit(inner, _PASSES * weight)
                case Branch():
                    for inner in statement.blocks:
                        self._visit(inner, weight)
                    self._follow(tuple(statement.yields[0]), tuple(statement.results))
            if isinstance(statement, Pick | Update):
                self.accesses[self._earliest(statement.elements)] += weight
            if isinstance(statement, Update | Loop | Branch):
                self._makers |= {(block, result): statement for result in statement.results}

    def _earliest(self, elements: Elements) -> Elements:
        return tuple(self._origins.get(value, value) for value in elements)

    def _follow(self, olds: Elements, news: Elements) -> None:
        self.inside.update(news)
        self._origins.update(zip(news, self._earliest(olds), strict=True))

    def through(self, statement: Statement, after: Elements) -> Chain:
        """Return the chain by which `statement` gives the array `after`, which is empty if there is none."""
        if isinstance(statement, Update):
            return (
                {statement: Link(statement.elements, statement.elements, after)} if after == statement.results else {}
            )
        assert isinstance(statement, Loop | Branch)
        if not set(after) <= set(statement.results):
            return {}
        slots = [statement.results.index(value) for value in after]
        if isinstance(statement, Loop):
            before, within, nexts = (
                tuple(values[n] for n in slots) for values in (statement.starts, statement.carried, statement.nexts)
            )
            first, chain = self._back_from(nexts, statement.body)
            return chain | {statement: Link(before, within, after)} if first == within else {}
        (first, chain), (other_first, other_chain) = (
            self._back_from(tuple(yields[n] for n in slots), block)
            for yields, block in zip(statement.yields, statement.blocks, strict=True)
        )
        return chain | other_chain | {statement: Link(first, first, after)} if first == other_first else {}

    def _back_from(self, elements: Elements, block: Block) -> tuple[Elements, Chain]:
        """Follow an array back through `block` as far as it is whole. Return what it was there, and the chain since."""
        chain = Chain()
        while (maker := self._makers.get((block, elements[0]))) is not None and (
            links := self.through(maker, elements)
        ):
            elements, chain = links[maker].before, chain | links
        return elements, chain
