import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.engine import model, selection, tracing
from jaxbandit.engine.cuda import CudaEngine
from jaxbandit.fuse import CudaKernel
from jaxbandit.fuse.cuda import kernel as kernel_module
from tests.fuse import cases
from tests.fuse.lanes import source_for
from tests.helpers import BUILT_INS, FURTHER_BUILT_INS, choosing

needs_ptxas = pytest.mark.skipif(sys.platform != "linux", reason="the test extra brings ptxas only on Linux")


def assembled(ptx, architecture, folder):
    """Return what ptxas says."""
    import nvidia

    ptxas = next(path for root in nvidia.__path__ for path in Path(root).glob("*/bin/ptxas"))
    (folder / "kernel.ptx").write_text(ptx)
    # Left to itself, ptxas may spill a few registers that would fit, to make room for one more block.
    command = [ptxas, "-v", f"-arch={architecture}", "--minnctapersm=1", "kernel.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@needs_ptxas
@pytest.mark.parametrize("name", BUILT_INS)
@pytest.mark.slow
def test_each_policy_is_one_entry_with_its_state_in_registers(name, tmp_path):
    policy, _ = BUILT_INS[name]
    env = jb.envs.BernoulliTestbed(10) if policy.reward_range else jb.envs.GaussianTestbed(10)
    ptx = jb.kernel_text(policy, env, target="cuda")
    assert (ptx.count(".entry"), ptx.count(".func"), len(re.findall(r"\b(?:atom|red)\.", ptx))) == (1, 0, 0)
    # The cap on registers trades a few spills for more warps, and would hide a state that had gone to memory.
    uncapped, caps = re.subn(r"\.maxnreg \d+", "", ptx)
    assert caps == 1
    for architecture in ("sm_75", "sm_90"):
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in assembled(
            uncapped, architecture, tmp_path
        )


@needs_ptxas
@pytest.mark.parametrize("name", FURTHER_BUILT_INS)
@pytest.mark.slow
def test_policies_with_contexts_and_optimizers_assemble(name, tmp_path):
    ptx = jb.kernel_text(*FURTHER_BUILT_INS[name], target="cuda")
    assert assembled(ptx, "sm_75", tmp_path).count("Compiling entry function") == 1


@needs_ptxas
def test_many_arms_in_float64(tmp_path):
    with jax.enable_x64():
        ptx = jb.kernel_text(jb.BetaThompson(), jb.envs.BernoulliTestbed(1000), target="cuda")
    assert "Compiling entry function 'kernel'" in assembled(ptx, "sm_120", tmp_path)


@needs_ptxas
def test_every_elementwise_operation_assembles(tmp_path):
    arguments = {dtype: [np.ones(1, dtype)] * 3 for dtype in cases.ALL}

    def everything(operands):
        table = cases.ELEMENTWISE.values()
        results = [function(*operands[dtype][:arity]) for function, arity, dtypes in table for dtype in dtypes]
        return jnp.stack([result.astype(float) for result in jax.tree.leaves(results)])

    with jax.enable_x64():
        ptx = CudaKernel(source_for(everything, [arguments])).ptx
    assert ".extern" not in ptx
    assert "Compiling entry function 'kernel'" in assembled(ptx, "sm_75", tmp_path)


def test_all_float32_arithmetic_flushes_subnormals_and_no_product_may_be_fused():
    ptx = jb.kernel_text(jb.KLUCB(discount=0.9), jb.envs.BernoulliTestbed(), target="cuda")
    found = set(re.findall(r"\b(?:add|sub|mul|fma|div|sqrt|rcp|setp|min|max)(?:\.\w+)*\.f32", ptx))
    assert {"add.rn.ftz.f32", "mul.rn.ftz.f32", "div.rn.ftz.f32", "sqrt.rn.ftz.f32"} <= found
    assert all(".ftz" in name for name in found)
    assert all(".rn" in name for name in found if name.startswith(("add", "sub", "mul", "div", "sqrt")))


def test_without_libdevice_a_library_function_is_named(monkeypatch):
    monkeypatch.setattr(kernel_module, "_libdevice", lambda: None)
    with pytest.raises(jb.InputError, match=r"sinf .*libdevice"):
        jb.kernel_text(choosing(lambda key, t: (jnp.sin(t * 1.0) > 0).astype(int)), jb.envs.BernoulliTestbed(2), "cuda")


def test_the_launch_hands_over_one_pointer_for_each_parameter():
    built = model.model_for(*map(model.parted, BUILT_INS["ucb"]), steps=10, records=10)
    engine = CudaEngine(tracing.traced(built), jax.devices("cpu")[0])
    (call,) = [line for line in engine.lowered(65).as_text().splitlines() if "__gpu$xla.gpu.ptx" in line]
    assert call.rsplit("} : (", 1)[1].count("tensor<") == len(re.findall(r"\.param \.u64", engine.kernel.ptx))
    assert "block_x = 64 : i32" in call
    assert "grid_x = 33 : i32" in call


def test_the_cpus_text_is_assembly():
    assert re.search(r"^_?kernel:", jb.kernel_text(*BUILT_INS["ucb"]), re.MULTILINE)
    with pytest.raises(jb.InputError, match="did you mean 'cuda'"):
        jb.kernel_text(*BUILT_INS["ucb"], target="CUDA")


@pytest.mark.parametrize(("capability", "fuses"), [("7.0", False), ("7.5", True), ("12.0", True), ("gfx90a", False)])
def test_which_gpus_can_fuse(capability, fuses):
    gpu = SimpleNamespace(platform="gpu", compute_capability=capability)
    assert (selection.can_fuse(gpu), selection.automatic_choice(gpu)) == (fuses, "fused" if fuses else "xla")


@pytest.mark.parametrize(
    ("free", "runs", "groups"), [(80e9, 10**6, 8192), (80e9, 1000, 64), (2e9, 10**6, 4096), (1e8, 10**6, 4096)]
)
def test_launches_are_sized_by_the_study_and_the_free_memory(free, runs, groups):
    built = model.model_for(*map(model.parted, BUILT_INS["ucb"]), steps=1000, records=1000)
    gpu = SimpleNamespace(
        platform="gpu", device_kind="", memory_stats=lambda: {"bytes_limit": free + 1e9, "bytes_in_use": 1e9}
    )
    assert CudaEngine(tracing.traced(built), gpu)._width(-(-runs // 32)) == groups
