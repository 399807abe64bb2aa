"""A Source as machine code, and the arrays that it works on."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxbandit.fuse.analysis import innermost_work
from jaxbandit.fuse.cpu.memory import VectorMemory
from jaxbandit.fuse.cpu.target import ATTRIBUTES, Cpu, compiled, host
from jaxbandit.fuse.emit import emit
from jaxbandit.fuse.instructions import LIBRARY_CALL
from jaxbandit.fuse.memory import ALIGNMENT
from jaxbandit.fuse.passes.selects import index_by_selects
from jaxbandit.fuse.site import CPU
from jaxbandit.fuse.source import Moments, Source

PASSES = (index_by_selects,)


def _aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    return spare[start : start + size].view(dtype).reshape(shape)


class CpuKernel:
    """Machine code is made by `compile`, or when it is first needed.

    Args:
        lanes: How many go through the code together. By default, as many as fill a vector.
        target: The processor, by default this one. Code for another can be read, but not run.
    """

    def __init__(self, source: Source, lanes: int | None = None, target: Cpu | None = None) -> None:
        self.source, self.target = source, target or host()
        self.lanes = lanes or self.target.lanes
        program = source.compiled(CPU, PASSES)
        self.tables = list(program.tables.values())
        code = emit(program, self.lanes, VectorMemory, ATTRIBUTES)
        strides = [self.lanes * b.size * b.dtype.itemsize if b.kind == "lane" else 0 for b in program.arguments]
        self.module, self.scratch_bytes = self.target.module(code.text, self.lanes, [*strides, 0]), code.scratch_bytes
        self.innermost_work = innermost_work(program)

    @functools.cached_property
    def calls_library(self) -> bool:
        return bool(LIBRARY_CALL.search(self.module))

    def assembly(self) -> str:
        return self.target.assembly(self.module)

    def compile(self) -> Callable[[int, int, bool], None]:
        return compiled(self.target, self.module)


class Call:
    """A kernel with arrays for up to `capacity` lanes, for one thread. Fill `shared` and `own`, and `run`.

    Args:
        apart: The most lanes for `run_apart`.
        borrowed: Arrays to read in place, by their position among the leaves of `shared`.
    """

    def __init__(
        self, kernel: CpuKernel, capacity: int, apart: int = 0, borrowed: Mapping[int, np.ndarray] | None = None
    ) -> None:
        source = kernel.source
        self.kernel, self.groups = kernel, -(-capacity // kernel.lanes)
        self.apart = -(-apart // kernel.lanes) * kernel.lanes
        types, structure = jax.tree.flatten(source.shared)
        borrowed = borrowed or {}
        for n, array in borrowed.items():
            if (array.shape, array.dtype, array.flags.c_contiguous) != (types[n].shape, types[n].dtype, True):
                raise ValueError(f"the kernel cannot read an array of {array.dtype}{list(array.shape)} in place")
        leaves = [borrowed[n] if n in borrowed else _aligned_zeros(x.shape, x.dtype) for n, x in enumerate(types)]
        self.shared = jax.tree.unflatten(structure, leaves)
        self.own, self.separate = jax.tree.map(
            lambda x: _aligned_zeros((self.groups, *x.shape, kernel.lanes), x.dtype), (source.own, source.separate)
        )
        self._pools = [
            (x.shape, _aligned_zeros((x.size * max(2 * kernel.lanes + 1, self.apart),), x.dtype))
            for x in jax.tree.leaves(source.pooled)
        ]
        outputs = [*(pool for _, pool in self._pools), *jax.tree.leaves(self.separate)]
        scratch = _aligned_zeros((kernel.scratch_bytes,), np.uint8)
        self._arrays = [*jax.tree.leaves((self.shared, self.own)), *kernel.tables, *outputs, scratch]
        self._pointers = np.array([array.ctypes.data for array in self._arrays], np.uintp)
        self._table, self._function = self._pointers.ctypes.data, kernel.compile()

    def run(self, count: int) -> list[Moments]:
        """Evaluate the first `count` lanes, and return the Moments of each pooled output.

        The rest of the last group are evaluated too, so need sensible inputs, but are not pooled.
        """
        lanes = self.kernel.lanes
        for shape, pool in self._pools:
            pool[: 2 * lanes * math.prod(shape)] = 0
        self._launch(count, self.groups * lanes, False)
        moments = []
        for shape, pool in self._pools:
            sums, first, _ = np.split(pool, np.array([2 * lanes, 2 * lanes + 1]) * math.prod(shape))
            differences, squares = np.einsum("ipl->pi", sums.reshape(-1, 2, lanes)).reshape(2, *shape)
            moments.append(Moments(first.reshape(shape).copy(), differences, squares))
        return moments

    def run_apart(self, count: int) -> list[np.ndarray]:
        """Do the same, but return each pooled output as it is in each lane, grouped."""
        self._launch(count, self.apart, True)
        return [
            pool[: self.apart * math.prod(shape)].reshape(-1, *shape, self.kernel.lanes) for shape, pool in self._pools
        ]

    def _launch(self, count: int, room: int, apart: bool) -> None:
        if not 0 < count <= min(room, self.groups * self.kernel.lanes):
            raise ValueError(f"there is room for 1 to {room} lanes, not {count}")
        self._function(self._table, count, apart)


def by_lane(grouped: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` lanes of a grouped array, with shape ``(count, *shape)``."""
    used = np.moveaxis(grouped[: -(-count // grouped.shape[-1])], -1, 1)
    return used.reshape(len(used) * grouped.shape[-1], *grouped.shape[1:-1])[:count]


def to_lanes(grouped: np.ndarray, rows: np.ndarray) -> None:
    """Undo `by_lane`. The rest of the last group get copies of the last row."""
    lanes = grouped.shape[-1]
    whole, rest = divmod(len(rows), lanes)
    grouped[:whole] = np.moveaxis(rows[: whole * lanes].reshape(whole, lanes, *rows.shape[1:]), 1, -1)
    if rest:
        grouped[whole] = np.moveaxis(rows[np.minimum(np.arange(lanes), rest - 1) - rest], 0, -1)


def mapped(function: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """Compile ``vmap(function)`` for NumPy arrays with any number of rows like `example`."""
    kernel = CpuKernel(Source(lambda _, own: ((), function(own)), (), example))
    kernel.compile()

    def apply(arguments: Any) -> Any:
        count = len(jax.tree.leaves(arguments)[0])
        call = Call(kernel, count)
        jax.tree.map(to_lanes, call.own, arguments)
        call.run(count)
        return jax.tree.map(lambda grouped: by_lane(grouped, count), call.separate)

    return apply
