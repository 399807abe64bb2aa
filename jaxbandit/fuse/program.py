"""A small structured language of scalars, buffers, loops and branches, which says what one lane does."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jaxbandit.fuse.folding import COMPARISONS, fold, largest, settled, simplify

BOOL, INT = np.dtype(bool), np.dtype(np.int32)

Operand: TypeAlias = "Value | float"


class Value:
    """One scalar, assigned once. Its operators add statements to its program."""

    __slots__ = ("args", "buffer", "constant", "dtype", "in_loop", "most", "op", "program", "row", "tabled")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operators

    def __init__(self, program: Program, op: str, dtype: np.dtype, args: tuple[Value, ...] = ()) -> None:
        self.program, self.op, self.dtype, self.args = program, op, dtype, args
        self.constant: Any = None
        self.buffer: Buffer | None = None  # for a load
        self.row: Row | None = None  # likewise
        self.tabled: tuple[Table, Sequence[Value]] | None = None  # for one of a Table's rows: the whole column
        #: Whether it may differ between two passes of some enclosing loop.
        self.in_loop: bool = program.loop_depth > 0
        #: For an integer that is certain to lie from 0 to this.
        self.most: int | None = None

    def apply(self, op: str, *others: Operand) -> Value:
        return self.program.op(op, self, *map(self.like, others))

    def like(self, other: Operand) -> Value:
        """Make a number into a constant of this value's type."""
        return other if isinstance(other, Value) else self.program.constant(other, self.dtype)

    def cast(self, dtype: Any) -> Value:
        """Convert the number. From float to integer it must be in range: see `arithmetic.convert`."""
        return self.program.op("cast", self, dtype=np.dtype(dtype))

    def view(self, dtype: Any) -> Value:
        """Read the same bits as another type."""
        return self.program.op("view", self, dtype=np.dtype(dtype))

    def equals(self, other: Operand) -> Value:
        return self.apply("eq", other)

    def is_nan(self) -> Value:
        return self.apply("ne", self)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        typed = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(typed, Value)
        return self.program.op("select", self, typed.like(if_true), typed.like(if_false), dtype=typed.dtype)

    def __neg__(self) -> Value:
        return self.apply("neg") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ ~self.dtype.type(0)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the kernel runs")

    @staticmethod
    def _operator(op: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
        if reflected:
            return lambda self, other: self.like(other).apply(op, self)
        return lambda self, other: self.apply(op, other)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __mod__ = _operator("div"), _operator("rem")  # both truncate, so they are for indices only
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")


@dataclass(eq=False)
class Buffer:
    """A flat array in memory. An index that could be out of range is clamped when the code is emitted.

    Kinds:
        shared: An input that all lanes read alike.
        lane: An input or output of which each lane has its own.
        pooled: An output that receives moments over all lanes; see `Source`. Each element is written once, in order.
        local: A temporary of the block that made it.
        cache: A temporary that inactive lanes may write too.
    """

    kind: Literal["shared", "lane", "pooled", "local", "cache"]
    dtype: np.dtype
    size: int
    owner: Block
    #: Whether each element is written once, in order, and has not been read, so that it could as well be an output.
    is_stream: bool = False
    #: Whether it is small, yet must lie where a computed index can reach it, and so not in registers.
    is_indexed: bool = False


class Row(NamedTuple):
    """The part of a buffer that an index is within. Addresses are quicker if only that differs by lane."""

    number: Value
    length: int


@dataclass(eq=False)
class Store:
    buffer: Buffer
    index: Value
    value: Value
    row: Row | None = None


@dataclass(eq=False)
class Loop:
    """``carried = starts; while (test; condition): (body; carried = nexts); results = carried``"""

    starts: Sequence[Value]
    carried: Sequence[Value]
    test: Block
    condition: Value
    body: Block
    nexts: Sequence[Value]
    results: Sequence[Value]


@dataclass(eq=False)
class Branch:
    """``results`` are the yields of the first block if `condition` holds, and of the second if not."""

    condition: Value
    blocks: Sequence[Block]
    yields: Sequence[Sequence[Value]]
    results: Sequence[Value]


@dataclass(eq=False)
class Pick:
    """``result = elements[index]``, for an index that is in range. A pass makes it into selects or a load."""

    elements: tuple[Value, ...]
    index: Value
    result: Value


@dataclass(eq=False)
class Update:
    """``results`` are `elements`, but that the one at `index` is combined with `operand`, if it exists and `enabled`.

    `how` is a name in `arithmetic.COMBINERS`. A pass makes it into selects or a store.
    """

    elements: tuple[Value, ...]
    index: Value
    enabled: Value
    how: str
    operand: Value
    results: tuple[Value, ...]


Statement: TypeAlias = Value | Store | Loop | Branch | Pick | Update


@dataclass(eq=False)
class Block:
    parent: Block | None = None
    statements: list[Statement] = field(default_factory=list)


def blocks_of(statement: Statement) -> Sequence[Block]:
    if isinstance(statement, Loop):
        return statement.test, statement.body
    return statement.blocks if isinstance(statement, Branch) else ()


@dataclass(eq=False)
class Table:
    """Values that `filler` works out for several rows at once, now and then, and of which `reader` uses one `row`.

    Work on nothing but a row's values moves into the filler. There the rows' chains of operations overlap, and are off
    the path that the reader must wait for.
    """

    filler: Block
    reader: Block
    row: Value


class Program:
    """Builds the statements, folding constants and reusing repeated expressions as it goes."""

    def __init__(self) -> None:
        self.entry = self.block = Block()
        self.loop_depth = 0
        self.arguments: list[Buffer] = []
        #: Arguments that hold the function's own large constants.
        self.tables: dict[Buffer, np.ndarray] = {}
        self._constants: dict[tuple[np.dtype, bytes], Value] = {}
        self._known: dict[tuple[Any, ...], Any] = {}
        self._loads: list[Value] | None = None

    def constant(self, number: Any, dtype: np.dtype) -> Value:
        scalar = dtype.type(number)
        key = dtype, scalar.tobytes()
        if key not in self._constants:
            value = self._constants[key] = Value(self, "constant", dtype)
            value.constant, value.in_loop = scalar, False
            value.most = int(scalar) if dtype.kind in "iu" and scalar >= 0 else None
        return self._constants[key]

    def index(self, index: Value | int) -> Value:
        return index if isinstance(index, Value) else self.constant(index, INT)

    def op(self, op: str, *args: Value, dtype: np.dtype | None = None) -> Value:
        dtype = dtype or (BOOL if op in COMPARISONS else args[0].dtype)
        constants = [arg.constant for arg in args]
        if (folded := fold(op, constants, dtype)) is not None or (folded := settled(op, args)) is not None:
            return self.constant(folded, dtype)
        if (same := simplify(op, args, dtype)) is not None:
            return same
        key = op, dtype, *args
        if key not in self._known:
            if table := self._table_of(args):
                rows = zip(*(arg.tabled[1] if arg.tabled else itertools.repeat(arg) for arg in args), strict=False)
                column = [self._added(table.filler, op, dtype, row) for row in rows]
                if dtype == BOOL or all(arg.dtype == BOOL or arg.constant is not None for arg in args):
                    self._known[key] = self._added(self.block, op, dtype, args)  # a mask is quicker made than stored
                    self._known[key].tabled = table, column
                else:
                    self._known[key] = self.look_up(table, column)
            else:
                self._known[key] = self._added(self.block, op, dtype, args)
        return self._known[key]

    def once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """Return what was made for `key` in this block or one around it, or else make it."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _added(self, block: Block, op: str, dtype: np.dtype, args: tuple[Value, ...]) -> Value:
        value = Value(self, op, dtype, args)
        value.in_loop, value.most = any(arg.in_loop for arg in args), largest(op, [arg.most for arg in args], dtype)
        block.statements.append(value)
        return value

    def look_up(self, table: Table, column: Sequence[Value]) -> Value:
        """Return the current row of `column`, whose values belong to the table's filler."""
        buffer = Buffer("cache", column[0].dtype, len(column), self.entry)
        table.filler.statements += [Store(buffer, self.index(row), value) for row, value in enumerate(column)]
        value = self.load(buffer, table.row)
        value.tabled = table, column
        return value

    def _table_of(self, args: Sequence[Value]) -> Table | None:
        tables = {arg.tabled and arg.tabled[0] for arg in args if arg.constant is None}
        table = tables.pop() if len(tables) == 1 else None
        return table if table and table.reader is self.block else None

    def argument(self, kind: Literal["shared", "lane", "pooled"], dtype: np.dtype, size: int) -> Buffer:
        self.arguments.append(Buffer(kind, dtype, size, self.entry))
        return self.arguments[-1]

    def local(self, dtype: np.dtype, size: int) -> Buffer:
        return Buffer("local", dtype, size, self.block)

    def cell(self, dtype: np.dtype) -> Buffer:
        """Return a buffer of one element, which is 0 when the kernel starts and keeps its value across loops."""
        buffer = Buffer("cache", dtype, 1, self.entry)
        self.entry.statements.insert(0, Store(buffer, self.index(0), self.constant(0, dtype)))
        return buffer

    def load(self, buffer: Buffer, index: Value | int, row: Row | None = None) -> Value:
        value = Value(self, "load", buffer.dtype, (self.index(index), *([row.number] if row else [])))
        value.buffer, value.row, buffer.is_stream = buffer, row, False
        self.block.statements.append(value)
        if self._loads is not None:
            self._loads.append(value)
        return value

    def store(self, buffer: Buffer, index: Value | int, value: Value, row: Row | None = None) -> None:
        self.block.statements.append(Store(buffer, self.index(index), value, row))

    def pick(self, elements: Sequence[Value], index: Value) -> Value:
        def added() -> Value:
            (result,) = self._fresh("result", elements[:1])
            self.block.statements.append(Pick(tuple(elements), index, result))
            return result

        return elements[0] if len(set(elements)) == 1 else self.once(("pick", index, *elements), added)

    def update(self, elements: Sequence[Value], index: Value, enabled: Value, how: str, operand: Value) -> list[Value]:
        results = self._fresh("result", elements)
        self.block.statements.append(Update(tuple(elements), index, enabled, how, operand, tuple(results)))
        return results

    @contextlib.contextmanager
    def rebuilding(self, block: Block) -> Iterator[list[Statement]]:
        """Empty `block`, yield what it held, and add new statements to it."""
        if block is self.entry:
            self._known.clear()
        statements, block.statements = block.statements, []
        with self._nested(block):
            yield statements

    @contextlib.contextmanager
    def _nested(self, block: Block | None = None) -> Iterator[Block]:
        outer, known = self.block, len(self._known)
        self.block = block or Block(outer)
        yield self.block
        self.block = outer
        while len(self._known) > known:
            self._known.popitem()

    @contextlib.contextmanager
    def rehearsal(self, rank: int) -> Iterator[tuple[list[Value], list[Value]]]:
        """Throw away what is built within. Yield an unknown index, and a list that gathers the loads."""
        self._loads = []
        with self._nested():
            yield [Value(self, "carried", INT) for _ in range(rank)], self._loads
        self._loads = None

    def _fresh(self, op: str, like: Sequence[Value]) -> list[Value]:
        return [Value(self, op, value.dtype) for value in like]

    def loop(
        self,
        starts: Sequence[Value],
        test: Callable[[list[Value]], Value],
        body: Callable[[list[Value]], Sequence[Value]],
    ) -> list[Value]:
        self.loop_depth += 1
        carried = self._fresh("carried", starts)
        with self._nested() as test_block:
            condition = test(carried)
        with self._nested() as body_block:
            nexts = body(carried)
        self.loop_depth -= 1
        results = self._fresh("result", starts)
        self.block.statements.append(Loop(starts, carried, test_block, condition, body_block, nexts, results))
        return [
            start if old is new else result
            for start, old, new, result in zip(starts, carried, nexts, results, strict=True)
        ]

    def repeat(
        self, count: int, starts: Sequence[Value], body: Callable[[Value, list[Value]], Sequence[Value] | None]
    ) -> list[Value]:
        """Loop `count` times. `body` takes the counter and the carried values, and returns the next ones."""

        def advance(carried: list[Value]) -> list[Value]:
            carried[-1].most = max(count - 1, 0)
            return [*(body(carried[-1], carried[:-1]) or ()), carried[-1] + 1]

        return self.loop([*starts, self.index(0)], lambda carried: carried[-1] < count, advance)[:-1]

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]] = tuple,
    ) -> list[Value]:
        if condition.constant is not None:
            return list(if_true() if condition.constant else if_false())
        blocks, yields = [], []
        for side in if_true, if_false:
            with self._nested() as block:
                yields.append(side())
            blocks.append(block)
        results = self._fresh("result", yields[0])
        self.block.statements.append(Branch(condition, blocks, yields, results))
        return [first if first is second else result for first, second, result in zip(*yields, results, strict=True)]
