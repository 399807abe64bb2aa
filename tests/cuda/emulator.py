"""Runs a CUDA kernel's own LLVM IR on the CPU, one thread after another.

Only NVIDIA's intrinsics are replaced. The kernel's shuffles read from no higher lane than their own, so a thread finds
what it asks for in the logs of the threads that ran before it.
"""

import ctypes
import functools
import re
import threading

import jax
import llvmlite.binding as llvm
import numpy as np

from jaxbandit.fuse.cpu.target import host
from jaxbandit.fuse.cuda.kernel import BLOCK
from jaxbandit.fuse.optimiser import optimised

_ONE_AT_A_TIME = threading.Lock()
_FENCE, _POISON = 4096, 0xFF  # as a float, the poison is a NaN

_HARDWARE = """
@thread = internal global i32 0
@shuffles = internal global i32 0
@log = internal global ptr null

define internal i32 @emulated.read.ptx.sreg.ctaid.x() {{
  %thread = load i32, ptr @thread
  %block = udiv i32 %thread, {block}
  ret i32 %block
}}
define internal i32 @emulated.read.ptx.sreg.tid.x() {{
  %thread = load i32, ptr @thread
  %place = urem i32 %thread, {block}
  ret i32 %place
}}
define internal i32 @lane() {{
  %thread = load i32, ptr @thread
  %lane = urem i32 %thread, 32
  ret i32 %lane
}}
define internal i32 @emulated.shfl.sync.idx.i32(i32 %mask, i32 %value, i32 %source, i32 %bound) {{
  %turn = load i32, ptr @shuffles
  %next = add i32 %turn, 1
  store i32 %next, ptr @shuffles
  %log = load ptr, ptr @log
  %lane = call i32 @lane()
  %mine = getelementptr [32 x i32], ptr %log, i32 %turn, i32 %lane
  store i32 %value, ptr %mine
  %theirs = getelementptr [32 x i32], ptr %log, i32 %turn, i32 %source
  %found = load i32, ptr %theirs
  %has_run = icmp ule i32 %source, %lane
  %result = select i1 %has_run, i32 %found, i32 -1
  ret i32 %result
}}
define internal i32 @emulated.shfl.sync.up.i32(i32 %mask, i32 %value, i32 %distance, i32 %bound) {{
  %lane = call i32 @lane()
  %below = sub i32 %lane, %distance
  %exists = icmp sge i32 %below, %bound
  %source = select i1 %exists, i32 %below, i32 %lane
  %result = call i32 @emulated.shfl.sync.idx.i32(i32 %mask, i32 %value, i32 %source, i32 31)
  ret i32 %result
}}
define void @launch(i32 %threads, ptr %log, {pointers}) {{
entry:
  store ptr %log, ptr @log
  br label %loop
loop:
  %thread = phi i32 [0, %entry], [%next, %loop]
  store i32 %thread, ptr @thread
  store i32 0, ptr @shuffles
  call void @kernel({pointers})
  %next = add i32 %thread, 1
  %more = icmp ult i32 %next, %threads
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""


@functools.cache
def _compiled(module, arguments):
    text = re.sub(r"declare .*@llvm\.nvvm.*", "", module).replace("@llvm.nvvm.", "@emulated.").replace("ptx_kernel", "")
    text += _HARDWARE.format(block=BLOCK, pointers=", ".join(f"ptr %p{n}" for n in range(arguments)))
    machine = host().machine()
    jit = llvm.create_mcjit_compiler(optimised(llvm.parse_assembly(text), machine), machine)
    jit.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int32, *[ctypes.c_void_p] * (1 + arguments))
    return signature(jit.get_function_address("launch")), jit


def launch(kernel, outputs, inputs):
    """Stands in for `CudaKernel.launch`. Outputs start as rubbish, as on a GPU, and lie between fences."""
    function, _ = _compiled(kernel.module, len(inputs) + len(outputs))
    shuffles = 11 * sum(x.size * x.dtype.itemsize // 4 for x in jax.tree.leaves(kernel.source.pooled))

    def run(*inputs):
        inputs, log = [np.array(x, order="C") for x in inputs], np.zeros((shuffles + 1, 32), np.uint32)
        fenced = [np.full(x.size * x.dtype.itemsize + 2 * _FENCE, _POISON, np.uint8) for x in outputs]
        results = [
            memory[_FENCE:-_FENCE].view(x.dtype).reshape(x.shape) for memory, x in zip(fenced, outputs, strict=True)
        ]
        with _ONE_AT_A_TIME:
            function(kernel.blocks(inputs[0]) * BLOCK, *(array.ctypes.data for array in (log, *inputs, *results)))
        assert all((memory[:_FENCE] == _POISON).all() and (memory[-_FENCE:] == _POISON).all() for memory in fenced)
        return results

    return jax.pure_callback(run, list(outputs), *inputs)
