"""Sums, extremes, running totals and matrix products."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from jaxbandit.fuse import arithmetic, arrays, functions
from jaxbandit.fuse.arithmetic import add, multiply, multiply_add
from jaxbandit.fuse.arrays import UNROLL_LIMIT, Array, Index, Position, Registers, Shape, Stored, ravel, unravel
from jaxbandit.fuse.program import Program, Value
from jaxbandit.fuse.rules.shapes import inserted
from jaxbandit.fuse.site import CPU, GPU, Site, rule

Partial: TypeAlias = Sequence[Value]
Merge: TypeAlias = Callable[[Partial, Partial], Partial]

_TERMS_A_PASS = 4  # merged as a tree, so that a long reduction does not wait on each result in turn


def _tree(partials: Sequence[Partial], merge: Merge) -> Partial:
    half = len(partials) // 2
    return merge(_tree(partials[:half], merge), _tree(partials[half:], merge)) if half else partials[0]


def reduced(
    program: Program, count: int, term: Callable[[Position], Partial], merge: Merge, terms_in_each: int = 1
) -> Partial:
    """Merge ``term(0)`` to ``term(count - 1)``, keeping their order. There must be at least one."""
    if count * terms_in_each <= UNROLL_LIMIT:
        return _tree([term(n) for n in range(count)], merge)
    stride = _TERMS_A_PASS // terms_in_each
    passes = (count - 1) // stride
    head = count - passes * stride

    def one_pass(counter: Value, so_far: Partial) -> Partial:
        return merge(so_far, _tree([term(counter * stride + (head + n)) for n in range(stride)], merge))

    return program.repeat(passes, reduced(program, head, term, merge), one_pass)


def _placed(rank: int, *parts: tuple[Sequence[int], Index]) -> Index:
    """Build an index from groups of axes and their positions."""
    positions = {axis: at for axes, index in parts for axis, at in zip(axes, index, strict=True)}
    return [positions[axis] for axis in range(rank)]


def _others(x: Array, *taken: int) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in taken]


def _lengths(x: Array, axes: Sequence[int]) -> Shape:
    return tuple(x.shape[axis] for axis in axes)


def _along_axes(
    site: Site,
    x: Array,
    term: Callable[[Value, Position], Partial],
    merge: Merge,
    finish: Callable[[Partial], Value] = operator.itemgetter(0),
) -> Array:
    axes = site["axes"]
    lengths, kept = _lengths(x, axes), _others(x, *axes)

    def element(index: Index) -> Value:
        def nth(n: Position) -> Partial:
            return term(x[_placed(len(x.shape), (kept, index), (axes, unravel(n, lengths)))], n)

        return finish(reduced(site.program, math.prod(lengths), nth, merge))

    return site.result(element, math.prod(lengths) * (x.cost + 1))


#: Each reduction's operation, and its result for no terms. JAX refuses the extreme of none.
_PLAIN: dict[str, tuple[Callable[[Value, Value], Value], Any]] = {
    "reduce_sum": (add, 0),
    "reduce_prod": (multiply, 1),
    "reduce_and": (operator.and_, -1),
    "reduce_or": (operator.or_, 0),
    "reduce_xor": (operator.xor, 0),
    "reduce_max": (arithmetic.maximum, 0),
    "reduce_min": (arithmetic.minimum, 0),
}


@rule(*_PLAIN)
def _plain(site: Site, x: Array) -> Array:
    name = site.eqn.primitive.name
    combine, of_none = _PLAIN[name]
    if not x.size:
        return site.result(lambda _: site.program.constant(np.array(of_none).astype(x.dtype), x.dtype), 0)
    if name == "reduce_sum" and site.platform == GPU and not site.shape and (total := _count_in_floats(x)) is not None:
        return Registers(site.program, (), x.dtype, [total])
    if x.dtype.kind == "f" and name in ("reduce_max", "reduce_min") and site.platform == CPU:
        return _extreme_on_a_cpu(site, x, name == "reduce_max")
    return _along_axes(site, x, lambda value, _: [value], lambda a, b: [combine(a[0], b[0])])


def _count_in_floats(x: Array) -> Value | None:
    """Add up small whole constants that conditions switch on. A GPU's comparison can give 1.0, but no integer 1."""
    if not (isinstance(x, Registers) and x.dtype.kind in "iu" and x.size > 3):
        return None
    terms = []
    for value in x.elements:
        while (
            value.op == "cast" and value.args[0].dtype.kind in "iu" and value.args[0].dtype.itemsize == x.dtype.itemsize
        ):
            value = value.args[0]
        if value.op == "cast" and value.args[0].dtype.kind == "b":
            terms.append((value.args[0], 1))
        elif (
            value.op == "select"
            and value.args[1].most is not None
            and value.args[1].constant is not None
            and value.args[2].constant == 0
        ):
            terms.append((value.args[0], int(value.args[1].constant)))
    if len(terms) < x.size or sum(size for _, size in terms) > min(2**24, np.iinfo(x.dtype).max):
        return None
    total = x.program.constant(0, np.dtype(np.float32))
    for condition, size in terms:
        total = multiply_add(condition.select(total.like(1), 0), size, total)
    return total.cast(x.dtype)


def _extreme_on_a_cpu(site: Site, x: Array, largest: bool) -> Array:
    """x86's own maximum loses NaNs and the sign of 0. Keeping those on the side leaves it one instruction."""
    beats, signs = (operator.gt, operator.and_) if largest else (operator.lt, operator.or_)
    return _along_axes(
        site,
        x,
        lambda value, _: (value, value.is_nan(), arithmetic.signed(value)),
        lambda a, b: (beats(a[0], b[0]).select(a[0], b[0]), a[1] | b[1], signs(a[2], b[2])),
        lambda found: found[1].select(np.nan, found[0].apply("copysign", found[2].view(x.dtype))),
    )


@rule("argmax", "argmin")
def _arg_extreme(site: Site, x: Array) -> Array:
    largest = site.eqn.primitive.name == "argmax"

    def merge(a: Partial, b: Partial) -> Partial:
        if largest and x.dtype.kind == "b":
            return a[0] | b[0], (b[0] & ~a[0]).select(b[1], a[1])
        keep = a[0] >= b[0] if largest else a[0] <= b[0]
        keep = keep | a[0].is_nan() if x.dtype.kind == "f" else keep  # the first NaN wins
        return keep.select(a[0], b[0]), keep.select(a[1], b[1])

    return _along_axes(
        site, x, lambda value, n: (value, site.program.index(n)), merge, lambda best: best[1].cast(site.dtype)
    )


@rule("reduce")
def _by_any_function(site: Site, *operands: Array) -> Sequence[Array]:
    program, axes, count = site.program, site["dimensions"], len(operands) // 2
    columns, starts, first = operands[:count], operands[count:], operands[0]
    lengths, kept = _lengths(first, axes), _others(first, *axes)

    def merge(a: Partial, b: Partial) -> Partial:
        scalars = [Registers(program, (), value.dtype, [value]) for value in (*a, *b)]
        return [result[()] for result in site.call(site["jaxpr"], scalars)]

    def elements(index: Index) -> Partial:
        def term(n: Position) -> Partial:
            if isinstance(n, int) and n == 0:
                return [start[()] for start in starts]
            return [x[_placed(len(x.shape), (kept, index), (axes, unravel(n + -1, lengths)))] for x in columns]

        return program.once((merge, *index), lambda: reduced(program, 1 + math.prod(lengths), term, merge))

    cost = math.prod(lengths) * sum(x.cost + 2 for x in columns)
    return [site.result(lambda index, n=n: elements(index)[n], cost, n) for n in range(count)]  # type: ignore[misc]


def _log_add_exp(a: Value, b: Value) -> Value:
    gap = arithmetic.absolute(a - b)
    return gap.is_nan().select(a + b, arithmetic.maximum(a, b) + functions.log1p(functions.exp(-gap)))


_RUNNING = {
    "cumsum": add,
    "cumprod": multiply,
    "cummax": arithmetic.maximum,
    "cummin": arithmetic.minimum,
    "cumlogsumexp": _log_add_exp,
}


@rule(*_RUNNING)
def _running(site: Site, x: Array) -> Array:
    program, axis, combine = site.program, site["axis"], _RUNNING[site.eqn.primitive.name]
    length, rows = x.shape[axis], _lengths(x, _others(x, axis))

    def nth(row: Index, n: Position) -> Index:
        return inserted(row, axis, length - 1 - n if site["reverse"] else n)

    if x.size <= UNROLL_LIMIT:
        elements = x.values()
        for row in arrays.indices(rows):
            for n in range(1, length):
                before, here = (ravel(nth(row, m), x.shape) for m in (n - 1, n))
                elements[here] = combine(elements[before], elements[here])  # type: ignore[index]
        return Registers(program, x.shape, x.dtype, elements)

    buffer = program.local(x.dtype, x.size)

    def one_row(row: Index) -> None:
        def keep(n: Position, total: Value) -> Partial:
            program.store(buffer, ravel(nth(row, n), x.shape), total)
            return [total]

        first = keep(0, x[nth(row, 0)])
        program.repeat(length - 1, first, lambda n, so_far: keep(n + 1, combine(so_far[0], x[nth(row, n + 1)])))

    arrays.for_each(program, rows, one_row)
    return Stored(program, x.shape, buffer)


@rule("dot_general")
def _dot(site: Site, left: Array, right: Array) -> Array:
    (left_summed, right_summed), (left_batch, right_batch) = site["dimension_numbers"]
    left_free, right_free = _others(left, *left_summed, *left_batch), _others(right, *right_summed, *right_batch)
    lengths = _lengths(left, left_summed)
    count, batches, split = math.prod(lengths), len(left_batch), len(left_batch) + len(left_free)

    def element(index: Index) -> Value:
        def factors(n: Position) -> tuple[Value, Value]:
            batch, summed = index[:batches], unravel(n, lengths)
            a = left[
                _placed(len(left.shape), (left_batch, batch), (left_free, index[batches:split]), (left_summed, summed))
            ]
            b = right[
                _placed(len(right.shape), (right_batch, batch), (right_free, index[split:]), (right_summed, summed))
            ]
            return arithmetic.convert(a, site.dtype), arithmetic.convert(b, site.dtype)

        def two_products(n: Position) -> Partial:
            return [multiply_add(*factors(2 * n), multiply(*factors(2 * n + 1)))]

        if count < 2:
            return multiply(*factors(0)) if count else site.program.constant(0, site.dtype)
        (total,) = reduced(site.program, count // 2, two_products, lambda a, b: [add(a[0], b[0])], terms_in_each=2)
        return multiply_add(*factors(count - 1), total) if count % 2 else total

    return site.result(element, count * (left.cost + right.cost + 1))
