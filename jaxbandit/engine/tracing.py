"""Traces a Model's code once. Engines see only the result, so later changes to the code cannot reach them half way."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import Array

from jaxbandit.engine import contract
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import Numbers, Progress, Types, play_chunk, types_of
from jaxbandit.engine.revisions import tracing_afresh, watch_of
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.widening import is_marked_wide, widened
from jaxbandit.fuse import jaxprs
from jaxbandit.fuse.hashing import hashed


@dataclass(frozen=True)
class Traced:
    """`play_chunk` for one Model. Two are equal if they compute the same, and then share their engines."""

    model: Model = field(compare=False)
    types: Types = field(compare=False)
    jaxpr: Any = field(compare=False)
    outputs: Any = field(compare=False)  # the structure of what it returns
    #: Whether it must be run with 64-bit types enabled.
    x64: bool
    #: A hash of what it computes, which is the same in another process with the same JAX.
    behaviour: str
    #: The Python functions that it calls as it runs.
    callbacks: tuple[Any, ...]
    #: What else an engine depends on.
    particulars: tuple[Any, ...]

    def play(
        self, numbers: Numbers, seed: Array, chunk: Chunk, number: Array, progress: Progress
    ) -> tuple[Progress, Array, Array | None]:
        results = jaxprs.called(self.jaxpr, *jax.tree.leaves((numbers, seed, chunk, number, progress)))
        return jax.tree.unflatten(self.outputs, results)


@functools.lru_cache(maxsize=128)
def traced(model: Model) -> Traced:
    full_precision = jax.default_matmul_precision("highest")  # XLA on a GPU would keep just 10 bits of each factor
    with contract.explaining_tracers(str(model)), tracing_afresh(*model.revisions), full_precision:
        types = types_of(model)
        jaxpr, shapes = jax.make_jaxpr(functools.partial(play_chunk, model), return_shape=True)(*types)
    for skeleton in model.policy, model.env:
        watch_of(skeleton).settle()
    outputs, is_wide = jax.tree.structure(shapes), is_marked_wide(jaxpr)
    if is_wide:
        with jax.enable_x64():
            progress, *_ = jax.tree.unflatten(outputs, jax.eval_shape(widened(jaxpr), *jax.tree.leaves(types)))
            types = types._replace(progress=progress)
            jaxpr = jax.make_jaxpr(widened(jaxpr))(*jax.tree.leaves(types))
    behaviour, callbacks = hashed(jaxpr)
    particulars = str(model), model.spec, jax.tree.structure(types)
    return Traced(model, types, jaxpr, outputs, is_wide or model.policy.x64, behaviour, tuple(callbacks), particulars)
