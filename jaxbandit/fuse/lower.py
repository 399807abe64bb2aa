"""Walks a jaxpr, and has each equation's rule write its part of a scalar Program."""

import collections
import math
from collections.abc import Container, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxbandit.fuse import arrays, jaxprs
from jaxbandit.fuse.arrays import UNROLL_LIMIT, Array, Lazy, Registers, Stored
from jaxbandit.fuse.program import Program
from jaxbandit.fuse.rules import elementwise  # importing the package registers all the rules
from jaxbandit.fuse.site import RULES, TAKES_WHOLE_KEYS, Site, UnsupportedError, planes

#: A large array is stored, and not worked out at each read, if an element costs more operations than the first. If each
#: is read just once, only the second bounds the code for it.
_LAZY_COST, _STREAMED_COST = 12, 100
#: It is stored too if reading it goes through more arrays than this, each of which takes some of Python's stack.
_DEEPEST = 64
_ONE_PASS = ("reduce_", "argm", "cum", "reshape", "squeeze", "slice")


def lower(jaxpr: Any, shared_inputs: int, pooled_outputs: int, memoised: Sequence[str], platform: str) -> Program:
    """Return the program for one lane. Its arguments are the jaxpr's inputs, any tables, and then its outputs.

    Args:
        shared_inputs: How many of the leading inputs are the same for all lanes.
        pooled_outputs: How many of the leading outputs are pooled over the lanes.
        memoised: Names of jitted functions to call again only when an argument has changed. Each must be straight-line
            code from scalars to a small array of rows.
    """
    program, (inner, _) = Program(), jaxprs.opened(jaxpr)
    inputs = [
        Stored(program, shape, program.argument("shared" if n < shared_inputs else "lane", dtype, math.prod(shape)))
        for n, (shape, dtype) in enumerate(planes(inner.invars))
    ]
    results = _Walker(program, memoised, platform).call(jaxpr, [arrays.loaded(array) for array in inputs])
    streams = [result.buffer if isinstance(result, Stored) else None for result in results]
    outputs = [
        program.argument("pooled" if n < pooled_outputs else "lane", x.dtype, x.size) for n, x in enumerate(results)
    ]

    # Lazy results go first, because one may read a stream, which then has to be copied like any other array.
    for n in sorted(range(len(results)), key=lambda n: streams[n] is not None):
        if (buffer := streams[n]) and buffer.is_stream and streams.count(buffer) == 1:
            buffer.kind = outputs[n].kind
            program.arguments[program.arguments.index(outputs[n])] = buffer
        else:
            results[n].write_to(outputs[n])
    return program


class _Walker:
    def __init__(self, program: Program, memoised: Sequence[str], platform: str) -> None:
        self.program, self.memoised, self.platform = program, memoised, platform

    def call(self, closed: Any, operands: Sequence[Array], owned: Sequence[Array] = ()) -> list[Array]:
        """Lower a jaxpr in place. It may overwrite the operands in `owned`."""
        jaxpr, constants = jaxprs.opened(closed)
        bound = {var: self._constant(var, data) for var, data in zip(jaxpr.constvars, constants, strict=True)}
        equations, uses = _needed(jaxpr)
        streamed = _streamed(jaxpr, equations, uses)
        self._bind(bound, jaxpr.invars, operands, streamed)

        def read(var: Any) -> list[Array]:
            return self._constant(var, var.val) if isinstance(var, Literal) else bound[var]

        spare = [var for var in jaxpr.invars if uses[var] == 1 and any(array in owned for array in bound[var])]
        for eqn in equations:
            donated = [array for var in spare if any(var is operand for operand in eqn.invars) for array in bound[var]]
            try:
                site = Site(self.program, eqn, self.call, donated, self.memoised, self.platform)
                given = [read(var) for var in eqn.invars]
                results = _applied_once(site, given)
                depth = 1 + max((array.depth for operand in given for array in operand), default=0)
                for result in results:
                    result.depth = result.depth or depth * (not isinstance(result, Stored | Registers))
                self._bind(bound, eqn.outvars, results, streamed)
            except UnsupportedError as error:
                # JAX's own jitted functions are traced once, so the lines inside them belong to their first caller.
                if not error.where or jaxprs.calls_into_jax(eqn):
                    error.where = jaxprs.source_line(eqn)
                raise
        return [array for var in jaxpr.outvars for array in read(var)]

    def _bind(
        self, bound: dict[Any, list[Array]], variables: Sequence[Any], flat: Sequence[Array], streamed: Container[Any]
    ) -> None:
        def settled(array: Array, limit: int) -> Array:
            if array.depth <= _DEEPEST and not (isinstance(array, Lazy) and array.cost > limit):
                return array
            return self.program.once(("stored", array), array.copy)

        remaining = iter(flat)
        for var in variables:
            bound[var] = [
                settled(next(remaining), _STREAMED_COST if var in streamed else _LAZY_COST) for _ in planes([var])
            ]

    def _constant(self, var: Any, data: Any) -> list[Array]:
        if isinstance(data, jax.Ref):
            raise UnsupportedError("a jax.Ref")
        _, dtype = planes([var])[0]
        if jaxprs.is_key(var.aval):
            words = np.asarray(jax.random.key_data(data))
            return [arrays.constant(self.program, words[..., word]) for word in range(words.shape[-1])]
        return [arrays.constant(self.program, np.asarray(data).astype(dtype))]


def _needed(jaxpr: Any) -> tuple[list[JaxprEqn], collections.Counter[Any]]:
    """Return the equations that matter, and how often each variable is read."""
    uses = collections.Counter(var for var in jaxpr.outvars if not isinstance(var, Literal))
    equations = []
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or any(uses[var] for var in eqn.outvars):
            equations.append(eqn)
            uses.update(var for var in eqn.invars if not isinstance(var, Literal))
    return equations[::-1], uses


def _streamed(jaxpr: Any, equations: Sequence[JaxprEqn], uses: collections.Counter[Any]) -> set[Any]:
    """Return the variables of which each element is read at most once, or that are only handed on."""
    found = {var for var in jaxpr.outvars if not isinstance(var, Literal)}
    for eqn in equations:
        name, shape = eqn.primitive.name, getattr(eqn.outvars[0].aval, "shape", None) if eqn.outvars else None
        for var in (var for var in eqn.invars if not isinstance(var, Literal)):
            is_matched = name in elementwise.NAMES and getattr(var.aval, "shape", None) == shape
            found |= {var} if is_matched or name in jaxprs.CALLS or name.startswith(_ONE_PASS) else set()
    return {var for var in (*found, *jaxpr.invars) if uses[var] == 0 or (uses[var] == 1 and var in found)}


def _applied_once(site: Site, operands: list[list[Array]]) -> list[Array]:
    """Reuse the work of an earlier equation just like this. For small arrays, the Program does that by itself."""
    flat, eqn = [array for operand in operands for array in operand], site.eqn
    is_plain = eqn.primitive.name in RULES and eqn.primitive.name not in TAKES_WHOLE_KEYS
    if not (is_plain and any(math.prod(shape) > UNROLL_LIMIT for shape, _ in planes([*eqn.invars, *eqn.outvars]))):
        return _apply(site, operands)
    inputs = ((array.shape, *array.elements) if isinstance(array, Registers) else array for array in flat)
    key = eqn.primitive, repr(eqn.params), *planes(eqn.outvars), *inputs
    return site.program.once(key, lambda: _apply(site, operands))


def _apply(site: Site, operands: list[list[Array]]) -> list[Array]:
    name = site.eqn.primitive.name
    if name not in RULES:
        raise UnsupportedError(f"the operation {name!r}")

    def outputs(chosen: list[Array]) -> Sequence[Array]:
        result = RULES[name](site, *chosen)
        return [result] if isinstance(result, Array) else result

    if name in TAKES_WHOLE_KEYS:
        return list(outputs([array for operand in operands for array in operand]))
    words = len(planes(site.eqn.outvars[:1]))
    if words == 1 and any(len(operand) > 1 for operand in operands):
        raise UnsupportedError(f"the operation {name!r} on random keys")
    by_word = [outputs([operand[word % len(operand)] for operand in operands]) for word in range(words)]
    return [array for output in zip(*by_word, strict=True) for array in output]
