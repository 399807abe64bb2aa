"""A JAX function as a native kernel, and the arrays that it works on."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandit.fuse import cpu
from jaxbandit.fuse.emit import emit
from jaxbandit.fuse.lower import lower
from jaxbandit.fuse.memory import ALIGNMENT


def _aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    return spare[start : start + size].view(dtype).reshape(shape)


class Moments(NamedTuple):
    """Values pooled over lanes: the first lane's, and the sums of all lanes' differences from it and of their squares.

    Plain sums of squares would lose the variance of values that lie far from zero.
    """

    first: Any
    differences: Any
    squares: Any


class Kernel:
    """Evaluates ``pooled, separate = function(shared, own)`` in many lanes. Each has its `own`, and all see `shared`.

    Each lane's `separate` outputs are kept. Its `pooled` ones, which must be floats, are kept only as Moments.

    Making a Kernel traces and lowers the function, and raises UnsupportedError if it cannot be compiled. Machine code
    is made by `compile`, or when it is first needed.

    Args:
        shared, own: Pytrees of anything with a shape and a dtype, as one lane sees them.
        lanes: How many go through the code together. By default, what suits the processor.
        memoised: See `lower`.
        target: The processor, by default this one. Code for another can be read, but not run.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], tuple[Any, Any]],
        shared: Any,
        own: Any,
        *,
        lanes: int | None = None,
        memoised: Sequence[str] = (),
        target: cpu.Cpu | None = None,
    ) -> None:
        self.target = target or cpu.host()
        self.lanes = lanes or self.target.lanes
        self.shared, self.own = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (shared, own))
        jaxpr, (self.pooled, self.separate) = jax.make_jaxpr(function, return_shape=True)(self.shared, self.own)
        program = lower(jaxpr, len(jax.tree.leaves(shared)), len(jax.tree.leaves(self.pooled)), memoised)
        code = emit(program, self.lanes, cpu.ATTRIBUTES)
        strides = [self.lanes * b.size * b.dtype.itemsize if b.kind == "lane" else 0 for b in program.arguments]
        self.module = self.target.module(code.text, self.lanes, [*strides, 0])
        self.scratch_bytes, self.tables = code.scratch_bytes, list(program.tables.values())

    def assembly(self) -> str:
        return self.target.assembly(self.module)

    def compile(self) -> Callable[[int, int], None]:
        return cpu.compiled(self.target, self.module)


class Call:
    """A kernel with arrays for up to `capacity` lanes, for one thread. Fill `shared` and `own`, and `run`.

    The arrays of `own` and `separate` are grouped: they have shape ``(groups, *shape, kernel.lanes)``.
    """

    def __init__(self, kernel: Kernel, capacity: int) -> None:
        self.kernel, self.groups = kernel, -(-capacity // kernel.lanes)
        self.shared = jax.tree.map(lambda x: _aligned_zeros(x.shape, x.dtype), kernel.shared)
        self.own, self.separate = jax.tree.map(
            lambda x: _aligned_zeros((self.groups, *x.shape, kernel.lanes), x.dtype), (kernel.own, kernel.separate)
        )
        self._pools = [
            (x.shape, _aligned_zeros((x.size * (2 * kernel.lanes + 1),), x.dtype))
            for x in jax.tree.leaves(kernel.pooled)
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
        if not 0 < count <= self.groups * lanes:
            raise ValueError(f"there is room for 1 to {self.groups * lanes} lanes, not {count}")
        for _, pool in self._pools:
            pool.fill(0)
        self._function(self._table, count)
        moments = []
        for shape, pool in self._pools:
            sums, first = np.split(pool, [2 * lanes * math.prod(shape)])
            differences, squares = np.einsum("ipl->pi", sums.reshape(-1, 2, lanes)).reshape(2, *shape)
            moments.append(Moments(first.reshape(shape).copy(), differences, squares))
        return moments


def by_lane(grouped: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` lanes of a grouped array, with shape ``(count, *shape)``."""
    used = np.moveaxis(grouped[: -(-count // grouped.shape[-1])], -1, 1)
    return used.reshape(len(used) * grouped.shape[-1], *grouped.shape[1:-1])[:count]
