"""Runs a CUDA kernel's own LLVM IR on the CPU, with only NVIDIA's intrinsics and handling of subnormals replaced.

A block's threads take turns in a random order, and each goes on until it must wait for its warp. So a missing wait, or
two threads that share a place in shared memory, give wrong answers here too.
"""

import concurrent.futures
import ctypes
import functools
import random
import re

import greenlet
import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np

from jaxbandit.fuse.cpu.target import host
from jaxbandit.fuse.cuda.memory import BLOCK, WARP
from jaxbandit.fuse.optimiser import optimised

_FENCE, _POISON = 4096, 0xFF  # as a float, the poison is a NaN
_FLUSHING = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'

# XLA's threads flush all subnormals, and so would threads that they start. A GPU never flushes float64.
_THREAD = concurrent.futures.ThreadPoolExecutor(1)
assert _THREAD.submit(lambda: np.float32(1e-30) * np.float32(1e-10)).result() > 0

_HARDWARE = """
@thread = internal global i32 0
@wait = internal global ptr null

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
define internal void @emulated.bar.warp.sync(i32 %mask) {{
  %wait = load ptr, ptr @wait
  call void %wait()
  ret void
}}
define internal float @emulated.rcp.approx.ftz.f(float %x) {{
  %reciprocal = fdiv float 1.0, %x
  ret float %reciprocal
}}
define internal float @flushed(float %x) {{
  %bits = bitcast float %x to i32
  %exponent = and i32 %bits, 2139095040
  %sign = and i32 %bits, -2147483648
  %is_subnormal = icmp eq i32 %exponent, 0
  %kept = select i1 %is_subnormal, i32 %sign, i32 %bits
  %result = bitcast i32 %kept to float
  ret float %result
}}
define void @launch(i32 %thread, ptr %wait, {pointers}) {{
  store i32 %thread, ptr @thread
  store ptr %wait, ptr @wait
  call void @kernel({pointers})
  ret void
}}
"""


def _with_flushing(text):
    """Flush each float32 that is read from memory or that arithmetic makes, if the kernel asks for that."""
    making = r"(?:f(?:add|sub|mul|div) float|call float|load float|(?:fptrunc|bitcast) .* to float).*"
    flushing = r"  \1.raw = \2\n  \1 = call float @flushed(float \1.raw)"
    return re.sub(rf"(?m)^  (%\w+) = ({making})$", flushing, text.replace(_FLUSHING, "")) if _FLUSHING in text else text


@functools.cache
def _compiled(module, arguments):
    text = re.sub(r"declare .*@llvm\.nvvm.*", "", module).replace("@llvm.nvvm.", "@emulated.").replace("ptx_kernel", "")
    text = _with_flushing(text.replace("internal addrspace(3) global", "addrspace(3) global"))
    text += _HARDWARE.format(block=BLOCK, pointers=", ".join(f"ptr %p{n}" for n in range(arguments)))
    machine = host().machine()
    jit = llvm.create_mcjit_compiler(optimised(llvm.parse_assembly(text), machine), machine)
    jit.finalize_object()
    signature = ctypes.PYFUNCTYPE(None, ctypes.c_int32, *[ctypes.c_void_p] * (1 + arguments))
    return signature(jit.get_function_address("launch")), jit


def _run_blocks(function, blocks, pointers):
    scheduler, order = greenlet.getcurrent(), random.Random(0)
    wait = ctypes.PYFUNCTYPE(None)(lambda: scheduler.switch())
    for first in range(0, blocks * BLOCK, BLOCK):
        threads = [
            greenlet.greenlet(functools.partial(function, first + place, wait, *pointers)) for place in range(BLOCK)
        ]
        while living := [thread for thread in threads if not thread.dead]:
            for thread in order.sample(living, len(living)):
                thread.switch()
            for start in range(0, BLOCK, WARP):
                assert len({thread.dead for thread in threads[start : start + WARP]}) == 1, "part of a warp is waiting"


def launch(kernel, outputs, inputs):
    """Stands in for `CudaKernel.launch`. Outputs start as rubbish, as on a GPU, and lie between fences."""
    function, _ = _compiled(kernel.module, len(inputs) + len(outputs))

    def run(blocks, *inputs):
        inputs = [np.array(x, order="C") for x in inputs]
        fenced = [np.full(size + 2 * _FENCE, _POISON, np.uint8) for size in sizes]
        results = [memory[_FENCE:-_FENCE] for memory in fenced]
        pointers = [array.ctypes.data for array in (*inputs, *results)]
        _THREAD.submit(_run_blocks, function, blocks, pointers).result()
        assert all((memory[:_FENCE] == _POISON).all() and (memory[-_FENCE:] == _POISON).all() for memory in fenced)
        return results

    # Only bytes cross, since JAX calls back later and on another thread, where 64-bit types may be switched off.
    sizes = [x.size * x.dtype.itemsize for x in outputs]
    results = jax.pure_callback(
        functools.partial(run, kernel.blocks(inputs[0])),
        [jax.ShapeDtypeStruct((size,), np.uint8) for size in sizes],
        *(jnp.ravel(x).view(np.uint8) for x in inputs),
    )
    return [memory.view(x.dtype).reshape(x.shape) for memory, x in zip(results, outputs, strict=True)]
