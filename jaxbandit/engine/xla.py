"""The xla engine: ``jit(vmap(scan))``, on any JAX device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.engine.device import ACCELERATOR, CPU, GROUP, Capacity, DeviceEngine, Layout, group_moments, of_tile
from jaxbandit.engine.recording import CURVES, Numbers, Progress
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.tracing import Traced
from jaxbandit.fuse import Moments

COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # That pass would remove the step's optimisation barriers before they have had their effect.
    "cpu": {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cse_barrier_expander"},
    # All the steps between two records become one CUDA graph, so the host does not launch each of their kernels.
    "gpu": {
        "xla_gpu_enable_command_buffer": "FUSION,WHILE,CONDITIONAL,CUBLAS,CUBLASLT",
        "xla_gpu_graph_min_graph_size": 1,
    },
}


class XlaEngine(DeviceEngine):
    name = "xla"

    def __init__(self, traced: Traced, device: Any, capacity: Capacity | None = None) -> None:
        types = traced.types
        curves = traced.model.rows * len(CURVES) * types.progress.totals.regret.total.dtype.itemsize
        capacity = capacity or (CPU if device.platform == "cpu" else ACCELERATOR)
        super().__init__(
            traced, device, capacity, GROUP * (4 * types.run_bytes + 2 * curves)
        )  # allowing for XLA's copies

    def play(
        self, numbers: Numbers, seed: Array, chunk: Chunk, layout: Layout, progress: Progress
    ) -> tuple[Progress, Moments, Array | None]:
        def play(tile: Array, run: Array, progress: Progress) -> Any:
            return self.traced.play(of_tile(self.types.numbers, numbers, tile), seed, chunk, run, progress)

        runs = (layout.first_runs[:, None] + jnp.arange(GROUP)).astype(np.uint32).ravel()
        progress, curves, regrets = jax.vmap(play)(layout.tiles.repeat(GROUP), runs, progress)
        return progress, group_moments(curves, layout.counts), regrets

    def progress_shape(self, groups: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        return groups * GROUP, *shape

    def by_run(self, array: Any) -> Any:
        return array

    def from_runs(self, array: np.ndarray) -> np.ndarray:
        return array

    def compiler_options(self, platform: str) -> dict[str, Any]:
        return super().compiler_options(platform) | COMPILER_OPTIONS.get(platform, {})
