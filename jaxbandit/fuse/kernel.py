"""A JAX function as a native kernel, and the arrays that it works on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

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


class Kernel:
    """Evaluates ``function(shared, own)`` for groups of lanes, where each lane has its `own` and all see `shared`.

    Making one traces and lowers the function, and raises UnsupportedError if it cannot be compiled. Machine code is
    made by `compile` or the first `bind`.

    Args:
        shared, own: Pytrees of anything with a shape and a dtype, as one lane sees them.
        lanes: A power of two. By default, as many as fill one vector.
        summed: Whether each group gives the sum of its lanes' outputs, in place of each lane's.
        memoised: See `lower`.
        target: The processor, by default this one. Code for another can be read, but not run.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        shared: Any,
        own: Any,
        *,
        lanes: int | None = None,
        summed: bool = False,
        memoised: Sequence[str] = (),
        target: cpu.Cpu | None = None,
    ) -> None:
        self.target = target or cpu.host()
        self.lanes, self.summed = lanes or self.target.lanes, summed
        self.shared, self.own = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (shared, own))
        jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(self.shared, self.own)
        program = lower(jaxpr, len(jax.tree.leaves(shared)), summed=summed, memoised=memoised)
        code = emit(program, self.lanes, cpu.ATTRIBUTES)
        widths = {"shared": 0, "lane": self.lanes, "summed": 1}
        strides = [widths[buffer.kind] * buffer.size * buffer.dtype.itemsize for buffer in program.arguments]
        self.module = self.target.module(code.text, [*strides, 0])
        self.scratch_bytes, self.tables = code.scratch_bytes, list(program.tables.values())

    def assembly(self) -> str:
        return self.target.assembly(self.module)

    def compile(self) -> Callable[[int, int], None]:
        return cpu.compiled(self.target, self.module)

    def bind(self, groups: int, own: Any = None) -> "Call":
        """Allocate arrays for up to `groups` groups. If `own` is given, those arrays are read in place."""
        return Call(self, groups, own)


class Call:
    """A kernel with its arrays, for one thread. Fill `shared` and `own`, `run`, and read `outputs`.

    The arrays of `own` and `outputs` have shape ``(groups, *shape, lanes)``. Summed outputs lack the last axis.
    """

    def __init__(self, kernel: Kernel, groups: int, own: Any) -> None:
        def allocate(types: Any, before: tuple[int, ...], after: tuple[int, ...]) -> Any:
            return jax.tree.map(lambda x: _aligned_zeros((*before, *x.shape, *after), x.dtype), types)

        def check(given: np.ndarray, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
            if (
                given.shape != (groups, *wanted.shape, kernel.lanes)
                or given.dtype != wanted.dtype
                or not given.flags.c_contiguous
            ):
                raise ValueError(f"the kernel cannot read an array of {given.dtype}{list(given.shape)} in place")
            return given

        self.groups = groups
        self.shared = allocate(kernel.shared, (), ())
        self.own = (
            allocate(kernel.own, (groups,), (kernel.lanes,)) if own is None else jax.tree.map(check, own, kernel.own)
        )
        self.outputs = allocate(kernel.outputs, (groups,), () if kernel.summed else (kernel.lanes,))
        scratch = _aligned_zeros((kernel.scratch_bytes,), np.uint8)
        self._arrays = [*jax.tree.leaves((self.shared, self.own, self.outputs)), *kernel.tables, scratch]
        self._pointers = np.array([array.ctypes.data for array in self._arrays], np.uintp)
        self._table, self._function = self._pointers.ctypes.data, kernel.compile()

    def run(self, groups: int) -> None:
        """Evaluate the first `groups` groups."""
        if not 0 < groups <= self.groups:
            raise ValueError(f"there is room for 1 to {self.groups} groups, not {groups}")
        self._function(self._table, groups)
