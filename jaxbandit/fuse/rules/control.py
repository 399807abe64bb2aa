"""Calls, branches and loops."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxbandit.fuse import arrays, jaxprs
from jaxbandit.fuse.arrays import (
    UNROLL_LIMIT,
    Array,
    Index,
    Position,
    Registers,
    Replaced,
    Stored,
    all_of,
)
from jaxbandit.fuse.crossing import Crossing, write_together
from jaxbandit.fuse.program import BOOL, Block, Table, Value
from jaxbandit.fuse.site import Site, UnsupportedError, planes, rule


def _carry(site: Site, starts: Sequence[Array]) -> tuple[Crossing, list[Value]]:
    crossing = Crossing(site.program, [(array.shape, array.dtype) for array in starts])
    crossing.adopt(starts, site.donated)
    return crossing, crossing.send(starts)


def _parts(site: Site, operands: Sequence[Array], first: int, second: int) -> list[Sequence[Array]]:
    """Split the operands after the `first` variables, and again after the `second` that follow."""
    cut, later_cut = (len(planes(site.eqn.invars[:count])) for count in (first, first + second))
    return [operands[:cut], operands[cut:later_cut], operands[later_cut:]]


@rule("while", whole_keys=True)
def _while(site: Site, *operands: Array) -> Sequence[Array]:
    if jaxprs.is_batched_loop(site.eqn):
        return site.expanded(jaxprs.in_plainer_terms(site.eqn), operands)
    test_constants, body_constants, starts = _parts(site, operands, site["cond_nconsts"], site["body_nconsts"])
    crossing, values = _carry(site, starts)

    def test(values: list[Value]) -> Value:
        (condition,) = site.call(site["cond_jaxpr"], [*test_constants, *crossing.receive(values)])
        return condition[()]

    def body(values: list[Value]) -> list[Value]:
        carried = crossing.receive(values)
        return crossing.send(site.call(site["body_jaxpr"], [*body_constants, *carried], carried))

    return crossing.receive(site.program.loop(values, test, body))


@rule("scan", whole_keys=True)
def _scan(site: Site, *operands: Array) -> Sequence[Array]:
    program, length = site.program, site["length"]
    constants, starts, inputs = _parts(site, operands, *jaxprs.scan_counts(site.eqn))
    inputs = [array.copy() if isinstance(array, Registers) else array for array in inputs]  # to be indexed by a counter
    outputs = [
        Stored(program, shape, program.local(dtype, math.prod(shape)))
        for shape, dtype in planes(site.eqn.outvars)[len(starts) :]
    ]
    for output in outputs:
        output.buffer.is_stream = not site["reverse"]
    crossing, values = _carry(site, starts)

    def body(counter: Value, values: list[Value]) -> list[Value]:
        at = length - 1 - counter if site["reverse"] else counter
        carried = crossing.receive(values)
        results = site.call(site["jaxpr"], [*constants, *carried, *(_row(array, at) for array in inputs)], carried)
        write_together(program, zip(results[len(starts) :], outputs, strict=True), [at])
        return crossing.send(results[: len(starts)])

    return [*crossing.receive(program.repeat(length, values, body)), *map(arrays.loaded, outputs)]


def _row(x: Array, at: Position) -> Array:
    return arrays.generate(x.program, x.shape[1:], x.dtype, lambda index: x[[at, *index]], x.cost)


@rule("cond", whole_keys=True)
def _cond(site: Site, which: Array, *operands: Array) -> Sequence[Array]:
    program, choice, types = site.program, which[()], planes(site.eqn.outvars)
    if choice.constant is not None:
        return site.call(site["branches"][np.clip(choice.constant, 0, len(site["branches"]) - 1)], operands)
    passed = _passed_through(site, operands)
    crossing = Crossing(program, types)

    def take(option: int) -> list[Value]:
        results = site.call(site["branches"][option], operands)
        return crossing.send(results, unneeded=passed if option == 0 else ())

    def up_to(option: int) -> list[Value]:
        if option == 0:
            return take(0)
        return program.branch(choice >= option, lambda: take(option), lambda: up_to(option - 1))

    results = crossing.receive(up_to(len(site["branches"]) - 1))
    return [Replaced(passed[n], choice >= 1, result) if n in passed else result for n, result in enumerate(results)]


def _passed_through(site: Site, operands: Sequence[Array]) -> dict[int, Array]:
    """Find the large arrays that the first (false) branch returns as they came, which then need no copying."""
    branch = jaxprs.opened(site["branches"][0])[0]
    sources = [var for var in branch.invars for _ in planes([var])]
    given = {id(var): array for var, array in zip(sources, operands, strict=True) if sources.count(var) == 1}
    outputs = enumerate(var for var in branch.outvars for _ in planes([var]))
    return {n: given[id(var)] for n, var in outputs if id(var) in given and given[id(var)].size > UNROLL_LIMIT}


@rule("platform_index")
def _platform(site: Site) -> Array:
    """Take the version for this kernel, or else the portable one. Those for XLA's platforms suit only XLA's code."""
    versions = site["platforms"]
    suited = [n for n, names in enumerate(versions) if names is None or site.platform in names]
    if not suited:
        raise UnsupportedError("platform_dependent with no default")
    return site.result(lambda _: site.program.index(suited[0]), 0)


@rule("call_hi_primitive", "random_gamma", whole_keys=True)
def _expand(site: Site, *operands: Array) -> Sequence[Array]:
    return site.expanded(jaxprs.in_plainer_terms(site.eqn), operands)


@rule(*jaxprs.CALLS, whole_keys=True)
def _call(site: Site, *operands: Array) -> Sequence[Array]:
    jaxpr = site[jaxprs.CALLS[site.eqn.primitive.name]]
    is_batched = any(array.shape for array in operands)  # vmap keeps the name, but puts its own axis first
    if site.eqn.params.get("name") in site.memoised and site.program.loop_depth and not is_batched:
        return _memoised(site, jaxpr, operands)
    return site.call(jaxpr, operands)


def _memoised(site: Site, jaxpr: object, operands: Sequence[Array]) -> Sequence[Array]:
    program, reader = site.program, site.program.block
    arguments = [program.constant(True, BOOL), *(v for array in operands for v in array.values() if v.in_loop)]
    last = [program.cell(value.dtype) for value in arguments]  # the first is False until a call has been made
    results: list[Array] = []

    def refresh() -> Sequence[Value]:
        filler = program.block
        results.extend(_Remembered(arrays.loaded(array), filler, reader) for array in site.call(jaxpr, operands))
        for value, buffer in zip(arguments, last, strict=True):
            program.store(buffer, 0, value)
        return ()

    same = [program.load(buffer, 0).equals(value) for value, buffer in zip(arguments, last, strict=True)]
    program.branch(~all_of(program, same), refresh)
    return results


class _Remembered(Array):
    """The result of a memoised call. It may be indexed by a computed position on its first axis only."""

    def __init__(self, fresh: Array, filler: Block, reader: Block) -> None:
        super().__init__(fresh.program, fresh.shape, fresh.dtype)
        self.fresh, self.table = fresh, functools.cache(lambda row: Table(filler, reader, row))

    def __getitem__(self, index: Index) -> Value:
        column = [self.fresh[[row, *index[1:]]] for row in range(self.shape[0])]
        return self.program.look_up(self.table(self.program.index(index[0])), column)
