"""Random nests of loops and branches, on which lanes disagree, over arrays that are swapped, patched and shared."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from jaxbandit.fuse.arrays import UNROLL_LIMIT
from tests.fuse.lanes import COUNT, assert_matches_xla

# A state is (n, a, b): a number and two arrays, all of integers so that results must match exactly.
STATEMENTS = {
    "swap": lambda n, a, b: (n, b, a),
    "share": lambda n, a, b: (n, a, a),
    "patch": lambda n, a, b: (n, a.at[n % 40 - 4].set(b[n % 7]), b),
    "patch b": lambda n, a, b: (n + 1, a, b.at[n % 8].max(a[n % 5] + 1).at[a[0] % 5].add(n)),
    "read old": lambda n, a, b: (a.at[n % 5].set(n)[n % 3] + a[n % 5] + a[1], a.at[n % 5].set(n), b),
    "read": lambda n, a, b: (3 * n + a[n % 37], a, b),
    "reverse": lambda n, a, b: (n, a, a[::-1] + b),
    "reduce": lambda n, a, b: (n + b.argmax(), a.cumsum(), b),
    "scatter": lambda n, a, b: (n, a, b.at[a % 9].add(n)),
    "block": lambda n, a, b: (n, a.at[1:].set(b[:-1]), b.at[:-1].add(a[1:])),
    "ahead": lambda n, a, b: (n, jnp.append(a[1:], n), jnp.append(b[2:] + a[:-2], a[:2])),
    "behind": lambda n, a, b: (n, jnp.append(n, a[:-1]), b - a),
    "mix": lambda n, a, b: (n, a + b, a - b),
    "against one": lambda n, a, b: (n, a - a[0], b),
    "reset": lambda n, a, b: (jnp.int32(5), jnp.arange(a.size), b),
}


def interpret(program, state):
    for statement in program:
        state = STATEMENTS[statement](*state) if isinstance(statement, str) else nested(*statement, state)
    return state


def nested(kind, first, second, state):
    n, a, b = state
    if kind == "cond":
        return lax.cond(n % 3 == 0, lambda: interpret(first, state), lambda: interpret(second, state))
    if kind == "while":
        return lax.fori_loop(0, n % 4, lambda _, inner: interpret(first, inner), interpret(second, state))

    def row(inner, value):
        after = interpret(first, (value, *inner[1:]))
        return after, after[1]

    (m, _, b), rows = lax.scan(row, state, a[:2])
    return interpret(second, (m, a + rows[n % 2], b))


def nests(names):
    def nested_in(inner):
        return st.lists(st.tuples(st.sampled_from(["cond", "while", "scan"]), inner, inner), min_size=1, max_size=2)

    return st.recursive(st.lists(st.sampled_from(names), min_size=1, max_size=3), nested_in, max_leaves=8)


PROGRAMS = nests(list(STATEMENTS))


def assert_loops_like_xla(program, length):
    rng = np.random.default_rng(0)
    state = [rng.integers(0, 100, (COUNT, *shape), np.int32) for shape in [(), (length,), (length,)]]
    assert_matches_xla(lambda *state: nested("while", program, [], state), *state)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_loop_overwrites_nothing_that_it_has_yet_to_read(statement):
    assert_loops_like_xla([statement], UNROLL_LIMIT + 3)


@settings(max_examples=60)
@given(PROGRAMS, st.sampled_from([UNROLL_LIMIT + 3, 5]))
@pytest.mark.slow
def test_random_programs_match_xla(program, length):
    assert_loops_like_xla(program, length)
