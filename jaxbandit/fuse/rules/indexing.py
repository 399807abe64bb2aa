"""Reads and writes at computed indices. Out of range they clamp, fill or drop, exactly as XLA's do."""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandit.fuse import arithmetic
from jaxbandit.fuse.arithmetic import COMBINERS, combined
from jaxbandit.fuse.arrays import (
    UNROLL_LIMIT,
    Array,
    Index,
    Patched,
    Position,
    Registers,
    Rewritten,
    Stored,
    all_of,
    clamped,
    for_each,
    indices,
    known,
    loaded,
)
from jaxbandit.fuse.program import INT, Value
from jaxbandit.fuse.site import Site, UnsupportedError, rule

_LOOK_UP = 12  # the cost of a read at which lanes may differ

#: Where an update goes, and the conditions for making it beyond that place being in range.
Target = tuple[Index, Sequence[Value | bool]]


def _position(value: Value) -> Position:
    """Narrow any integer to an index, keeping one that is out of range out of range."""
    if value.dtype.itemsize >= INT.itemsize and value.dtype != INT:
        value = arithmetic.clamp(-1 if value.dtype.kind == "i" else 0, value, np.iinfo(INT).max)
    return known(value.cast(INT))


def _in_window(start: Position, offset: Position, length: int, window: int) -> Position:
    """Return the position to give `Array.nearest`. It clamps, which is all that a window of one needs."""
    if window == length:
        return offset
    return start if window == 1 else clamped(start, length - window) + offset


def _fits(start: Position, length: int, window: int) -> list[Value | bool]:
    return [start >= 0, start <= length - window]


@rule("dynamic_slice")
def _dynamic_slice(site: Site, x: Array, *corner: Array) -> Array:
    starts = [_position(start[()]) for start in corner]
    return site.result(
        lambda index: x.nearest(list(map(_in_window, starts, index, x.shape, site.shape))), x.cost + _LOOK_UP
    )


@rule("gather")
def _gather(site: Site, x: Array, corners: Array) -> Array:
    numbers, window = site["dimension_numbers"], site["slice_sizes"]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    window_axes = [axis for axis in range(len(x.shape)) if axis not in dropped]

    def element(index: Index) -> Value:
        batch = [at for axis, at in enumerate(index) if axis not in numbers.offset_dims]
        offsets = dict(zip(window_axes, (index[axis] for axis in numbers.offset_dims), strict=True))
        source = [offsets.get(axis, 0) for axis in range(len(x.shape))]
        inside = []
        for axis, batch_axis in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
            source[axis] = batch[batch_axis]
        for column, axis in enumerate(numbers.start_index_map):
            start = _position(corners[[*batch, column]])
            source[axis] = _in_window(start, source[axis], x.shape[axis], window[axis])
            inside += _fits(start, x.shape[axis], window[axis])
        if site["mode"] != GatherScatterMode.FILL_OR_DROP:
            return x.nearest(source)
        return all_of(site.program, inside).select(x.nearest(source), site["fill_value"] or 0)

    return site.result(element, x.cost + corners.cost + _LOOK_UP)


def _updated(x: Array, updates: Array, target: Callable[[Index], Target], how: str) -> Array:
    """Combine each of `updates`, in order, with the element of `x` that `target` names."""
    program = x.program

    def change(array: Array, index: Index) -> tuple[Index, Value]:
        place, conditions = target(index)
        inside = [test for at, length in zip(place, x.shape, strict=True) for test in _fits(at, length, 1)]
        place = [clamped(at, length - 1) for at, length in zip(place, x.shape, strict=True)]
        return place, combined(how, all_of(program, [*conditions, *inside]), array[place], updates[index])

    if not x.size:
        return x
    if updates.size > UNROLL_LIMIT:
        if any(buffer.owner is not program.block for buffer, _ in updates.reads()):
            updates = updates.copy()  # the rewriting may happen later, when a loop has changed what it carries

        def rewrite(array: Stored) -> None:
            def store(index: Index) -> None:
                array.put(*change(array, index))

            for_each(program, updates.shape, store)

        return loaded(Rewritten(x, rewrite))
    if x.size > UNROLL_LIMIT:
        result = x if x.cost <= 4 * UNROLL_LIMIT else x.copy()
        for index in indices(updates.shape):
            result = Patched(result, *change(result, index))
        return result
    elements = dict(zip(indices(x.shape), x.values(), strict=True))
    for index in indices(updates.shape):
        (place, conditions), update = target(index), updates[index]
        fixed = {axis: at for axis, at in enumerate(map(known, place)) if not isinstance(at, Value)}
        computed = {axis: at for axis, at in enumerate(place) if axis not in fixed and isinstance(at, Value)}
        reached = [here for here in elements if all(here[axis] == at for axis, at in fixed.items())]
        olds, enabled = [elements[here] for here in reached], all_of(program, conditions)
        if len(computed) == 1 and reached:
            news = program.update(olds, next(iter(computed.values())), enabled, how, update)
        else:
            hits = (all_of(program, (at.equals(here[axis]) for axis, at in computed.items())) for here in reached)
            news = [combined(how, hit & enabled, old, update) for hit, old in zip(hits, olds, strict=True)]
        elements.update(zip(reached, news, strict=True))
    return Registers(program, x.shape, x.dtype, elements.values())


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site, x: Array, updates: Array, *corner: Array) -> Array:
    starts = [clamped(_position(start[()]), x.shape[axis] - updates.shape[axis]) for axis, start in enumerate(corner)]
    return _updated(x, updates, lambda index: (list(map(operator.add, starts, index)), []), "set")


_SCATTERS = {"scatter" if how == "set" else f"scatter-{how}": how for how in COMBINERS}


@rule(*_SCATTERS)
def _scatter(site: Site, x: Array, corners: Array, updates: Array) -> Array:
    numbers, how = site["dimension_numbers"], _SCATTERS[site.eqn.primitive.name]
    if how == "set" and site["update_jaxpr"] is not None:
        raise UnsupportedError("'.at[].apply'")
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window_axes = dict(
        zip((n for n in range(len(x.shape)) if n not in dropped), numbers.update_window_dims, strict=True)
    )

    corners = corners.copy() if corners.size > UNROLL_LIMIT else loaded(corners)  # as `_updated` does with updates

    def target(index: Index) -> Target:
        batch = [at for axis, at in enumerate(index) if axis not in numbers.update_window_dims]
        place = [index[window_axes[axis]] if axis in window_axes else 0 for axis in range(len(x.shape))]
        conditions = []
        for axis, batch_axis in zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True):
            place[axis] = batch[batch_axis]
        for column, axis in enumerate(numbers.scatter_dims_to_operand_dims):
            start = _position(corners[[*batch, column]])
            window = updates.shape[window_axes[axis]] if axis in window_axes else 1
            if site["mode"] == GatherScatterMode.CLIP:
                start = clamped(start, x.shape[axis] - window)
            elif window > 1:  # a window that sticks out is dropped whole
                conditions += _fits(start, x.shape[axis], window)
            place[axis] = start + place[axis]
        return place, conditions

    return _updated(x, updates, target, how)
