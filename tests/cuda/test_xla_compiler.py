"""Both engines' whole calls go through XLA's own CUDA compiler, which needs no GPU."""

import importlib.util
import os
import subprocess
import sys

import pytest

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  device_memory_size: 84978434048  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
}
"""
COMPILING = """
import sys
from jax.experimental.topologies import get_topology_desc
import jaxbandit as jb
from jaxbandit.engine import model, selection

(card,) = get_topology_desc("h100", platform="cuda", topology="1x1x1", target_config=sys.argv[1]).devices
built = model.model_for(model.parted(jb.UCB()), model.parted(jb.envs.GaussianTestbed()), steps=1000, records=1000)
for choice in "fused", "xla":
    (engine,) = selection.engines_for(built, choice, [card])
    text = engine._compile(8192).as_text()
    print(engine.name, text.count('custom_call_target="__gpu$xla.gpu.ptx"'), " while(" in text)
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax_cuda13_plugin"), reason="it needs JAX's CUDA 13 plugin")
def test_both_engines_compile_for_an_h100():
    variables = os.environ | {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "JAX_PLATFORMS": ""}
    printed = subprocess.check_output([sys.executable, "-c", COMPILING, H100], env=variables, text=True)
    assert printed.splitlines() == ["fused 1 False", "xla 0 True"]
