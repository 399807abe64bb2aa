"""A Source as PTX, and its launch from inside ``jax.jit``."""

import functools
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
from jax import Array

from jaxbandit.fuse.cuda.memory import BLOCK, WARP, ThreadMemory
from jaxbandit.fuse.emit import emit
from jaxbandit.fuse.instructions import LIBRARY_CALL
from jaxbandit.fuse.optimiser import machine_for, optimised
from jaxbandit.fuse.passes.invariants import drop_unchanged_carries
from jaxbandit.fuse.passes.late_loads import load_late
from jaxbandit.fuse.passes.placement import index_in_memory
from jaxbandit.fuse.passes.ratios import avoid_slow_division
from jaxbandit.fuse.passes.selects import index_by_selects
from jaxbandit.fuse.passes.subnormals import flush_float64
from jaxbandit.fuse.program import Buffer
from jaxbandit.fuse.site import GPU, UnsupportedError
from jaxbandit.fuse.source import Moments, Source

#: The compute capabilities that PTX is made for. The driver compiles it for any later one, so no toolkit is needed.
#: The second adds a maximum that keeps NaNs.
OLDEST_GPU, _NEWER_GPU = 7.5, 8.0
_MOST_PARAMETERS = 512
#: Of shared memory, for each thread's indexed arrays. With more, too few threads would fit on a multiprocessor.
_INDEXED_BYTES = 400
_LITTLE_STATE = 400  # bytes
PASSES = (
    drop_unchanged_carries,
    functools.partial(index_in_memory, most_bytes=_INDEXED_BYTES),
    index_by_selects,
    load_late,
    avoid_slow_division,
    flush_float64,
)
_FLUSHING = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'


def _group_bytes(buffer: Buffer) -> int:
    return (
        {"shared": 0, "lane": WARP, "pooled": len(Moments._fields)}[buffer.kind] * buffer.size * buffer.dtype.itemsize
    )


def _most_registers(source: Source) -> int:
    """Leave room for 16 warps on a multiprocessor, or 12 if there is much state. A few spills cost less than a warp."""
    return 128 if sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(source.own)) <= _LITTLE_STATE else 168


def _entry(strides: Sequence[int], registers: int) -> str:
    """Return ``@kernel(counts, pointers...)``. A warp whose count is 0 leaves at once, and the rest run whole."""
    bases, pointers = (", ".join(f"ptr %{name}{n}" for n in range(len(strides))) for name in ("base", "pointer"))
    moves = "".join(
        f"""
  %offset{n} = mul i64 %group, {stride}
  %pointer{n} = getelementptr i8, ptr %base{n}, i64 %offset{n}"""
        for n, stride in enumerate(strides)
    )
    launch = f'"nvvm.maxnreg"="{registers}" "nvvm.reqntid"="{BLOCK}"'
    return f"""
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @kernel(ptr %counts, {bases}) convergent {_FLUSHING} {launch} {{
entry:
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %before = mul i32 %block, {BLOCK}
  %thread = add i32 %before, %place
  %warp = udiv i32 %thread, {WARP}
  %group = zext i32 %warp to i64
  %count_place = getelementptr i32, ptr %counts, i64 %group
  %count = load i32, ptr %count_place
  %is_used = icmp sgt i32 %count, 0
  br i1 %is_used, label %work, label %done
work:{moves}
  call void @lanes({pointers}, i32 %place, i32 %count)
  br label %done
done:
  ret void
}}
"""


def _libdevice() -> Path | None:
    """Return NVIDIA's maths library, which comes with JAX's CUDA packages or with a CUDA toolkit."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations or [] if package else []
    roots = [root for folder in folders for root in Path(folder).glob("*")]
    roots += [Path(os.environ.get(name, "/usr/local/cuda")) for name in ("CUDA_ROOT", "CUDA_HOME")]
    return next((path for root in roots if (path := root / "nvvm/libdevice/libdevice.10.bc").is_file()), None)


class CudaKernel:
    def __init__(self, source: Source, capability: float = OLDEST_GPU) -> None:
        self.architecture = f"sm_{10 * (_NEWER_GPU if capability >= _NEWER_GPU else OLDEST_GPU):.0f}"
        program = source.compiled(GPU, PASSES)
        code = emit(program, 1, ThreadMemory, f"alwaysinline convergent nounwind {_FLUSHING}")
        self.source, self.tables, self.scratch_bytes = source, list(program.tables.values()), code.scratch_bytes
        strides = [*map(_group_bytes, program.arguments), self.scratch_bytes]
        if len(strides) >= _MOST_PARAMETERS:
            raise UnsupportedError(f"{len(strides)} separate arrays for a GPU, which takes {_MOST_PARAMETERS - 1}")
        self.module = code.text + _entry(strides, _most_registers(source))
        #: The device memory that one group takes.
        self.group_bytes = sum(strides)
        if (found := LIBRARY_CALL.search(self.module)) and not _libdevice():
            raise UnsupportedError(
                f"{found[1]} for a GPU without NVIDIA's libdevice, which the cuda12 and cuda13 extras bring"
            )

    @functools.cached_property
    def ptx(self) -> str:
        text, library_calls = LIBRARY_CALL.subn(r"@__nv_\1(", self.module)
        module = llvm.parse_assembly(text)
        if library_calls and (library := _libdevice()):
            module.link_in(llvm.parse_bitcode(library.read_bytes()))
            for each in [*module.functions, *module.global_variables]:
                if each.name != "kernel" and not each.is_declaration:
                    each.linkage = "internal"
        machine = machine_for("nvptx64-nvidia-cuda", self.architecture, "+ptx70")
        return machine.emit_assembly(optimised(module, machine))

    def __call__(self, counts: Array, shared: Any, own: Any) -> tuple[Any, Any]:
        """Return each group's Moments of the pooled outputs, and the separate outputs, grouped.

        Args:
            counts: For each group, how many of its lanes count. Where that is 0, its outputs are arbitrary.
        """
        source, groups, typed = self.source, len(counts), jax.ShapeDtypeStruct

        def grouped(types: Any) -> Any:
            return jax.tree.map(lambda x: typed((groups, *x.shape, WARP), x.dtype), types)

        inputs, wanted = jax.tree.leaves((shared, own)), jax.tree.leaves((source.shared, grouped(source.own)))
        if [(x.shape, x.dtype) for x in inputs] != [(x.shape, x.dtype) for x in wanted]:
            raise ValueError(f"the kernel takes arrays of the types {wanted}")
        counts = jnp.pad(counts.astype(np.int32), (0, -groups % (BLOCK // WARP)))  # the last block's spare warps leave
        pooled = jax.tree.map(lambda x: typed((groups, len(Moments._fields), *x.shape), x.dtype), source.pooled)
        scratch = typed((groups, max(1, self.scratch_bytes)), np.uint8)
        types, structure = jax.tree.flatten((pooled, grouped(source.separate), scratch))
        pooled, separate, _ = jax.tree.unflatten(structure, self.launch(types, [counts, *inputs, *self.tables]))
        return jax.tree.map(lambda parts: Moments(*parts.swapaxes(0, 1)), pooled), separate

    @staticmethod
    def blocks(counts: Array) -> int:
        return len(counts) * WARP // BLOCK

    def launch(self, outputs: Sequence[jax.ShapeDtypeStruct], inputs: Sequence[Any]) -> Sequence[Array]:
        """XLA gives the kernel the inputs' pointers and then the outputs'. This call target is internal to it."""
        sizes = {"grid_x": self.blocks(inputs[0]), "block_x": BLOCK, "shared_mem_bytes": 0}
        sizes |= dict.fromkeys(("grid_y", "grid_z", "block_y", "block_z"), 1)
        attributes = {name: np.int32(size) for name, size in sizes.items()}
        call = jax.ffi.ffi_call("__gpu$xla.gpu.ptx", outputs)
        return call(*inputs, name="kernel", kernel_type="ptx", kernel_data=self.ptx, **attributes)
