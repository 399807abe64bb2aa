"""What each pass does to a Program, and that none changes what it computes."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from jax import lax

from jaxbandit.fuse.analysis import Analysis
from jaxbandit.fuse.cpu import kernel as cpu
from jaxbandit.fuse.passes.invariants import drop_unchanged_carries
from jaxbandit.fuse.passes.late_loads import load_late
from jaxbandit.fuse.passes.placement import index_in_memory
from jaxbandit.fuse.passes.selects import index_by_selects
from jaxbandit.fuse.program import Store, Value, blocks_of
from jaxbandit.fuse.site import GPU
from tests.fuse.lanes import source_for
from tests.fuse.test_random_programs import PROGRAMS, assert_loops_like_xla, nests


def placing(most_bytes=1000):
    return drop_unchanged_carries, functools.partial(index_in_memory, most_bytes=most_bytes), index_by_selects


def statements(block):
    for statement in block.statements:
        yield statement
        for inner in blocks_of(statement):
            yield from statements(inner)


def compiled(function, passes):
    source = source_for(function, [np.zeros((1, 10), np.int32), np.zeros((1, 10), np.int32), np.zeros(1, np.int32)])
    return source.compiled(GPU, passes)


def work_in_loops(function, passes):
    """Return how many selects, loads and stores the loops hold."""
    program = compiled(function, passes)
    loops = [block for each in program.entry.statements for block in blocks_of(each)]
    found = Analysis(program).live.intersection(each for block in loops for each in statements(block))
    names = [each.op if isinstance(each, Value) else isinstance(each, Store) and "store" for each in found]
    return [names.count(name) for name in ("select", "load", "store")]


def arm(n):
    return jnp.minimum(n.astype(np.uint32), 9).astype(np.int32)


def counting(counts, table, steps):
    def row(counts, _):
        return lax.fori_loop(0, steps, lambda n, counts: counts.at[arm(n)].add(table[arm(n + 1)]), counts), None

    return lax.scan(row, counts, length=3)[0]


def test_indexed_arrays_move_to_memory_while_there_is_room():
    assert work_in_loops(counting, [index_by_selects]) == [19, 0, 0]
    assert work_in_loops(counting, placing()) == [0, 2, 1]
    assert sum(work_in_loops(counting, placing(most_bytes=79))[1:]) in (1, 2)
    assert work_in_loops(counting, placing(most_bytes=39)) == [19, 0, 0]


def test_an_update_in_one_side_of_a_branch_is_a_store():
    def sometimes(counts, _, steps):
        def step(n, counts):
            return lax.cond(n > 5, lambda: counts.at[arm(n)].set(n), lambda: counts)

        return lax.fori_loop(0, steps, step, counts)

    assert work_in_loops(sometimes, placing()) == [0, 0, 1]


def test_an_array_that_changes_all_over_stays_in_registers():
    def fading(counts, _, steps):
        return lax.fori_loop(0, steps, lambda n, counts: (counts >> 1).at[arm(n)].add(9), counts)

    assert work_in_loops(fading, placing()) == [10, 0, 0]


def test_a_late_load_comes_just_before_its_use():
    program = compiled(lambda a, b, _: (a, b), [load_late])
    assert [isinstance(each, Store) for each in program.entry.statements] == [False, True] * 20


@settings(max_examples=30)
@given(PROGRAMS | nests(["patch", "patch b", "read", "read old", "swap", "reduce"]))
@example(["patch", "read old", ("cond", ["patch b", "read"], [("while", ["patch"], ["read"])])])
@pytest.mark.slow
def test_placement_changes_no_result(program):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "PASSES", (*placing(), load_late))
        assert_loops_like_xla(program, 6)
