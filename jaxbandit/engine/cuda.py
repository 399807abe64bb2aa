"""The fused engine on an NVIDIA GPU: one kernel, in which each thread plays one run."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.core.keys import SHARED_BLOCK
from jaxbandit.engine.device import ACCELERATOR, GROUP, Capacity, DeviceEngine, Layout, of_tile, tiled
from jaxbandit.engine.recording import Numbers, Progress
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.tracing import Traced
from jaxbandit.fuse import CudaKernel, Moments, Source
from jaxbandit.fuse.cuda.kernel import OLDEST_GPU


def capability_of(device: Any) -> float | None:
    """Return the compute capability of an NVIDIA GPU."""
    capability = str(getattr(device, "compute_capability", ""))  # AMD's GPUs give a name here
    return float(capability) if capability.replace(".", "").isdecimal() else None


def cuda_kernel(traced: Traced, tiles: int = ACCELERATOR.tiles, capability: float = OLDEST_GPU) -> CudaKernel:
    """Each thread looks up its tile's settings, so that a whole sweep is one launch."""

    def play(shared: Any, own: Any) -> tuple[Any, Any]:
        (numbers, seed, chunk), (tile, run, progress) = shared, own
        progress, curves, regrets = traced.play(of_tile(types.numbers, numbers, tile), seed, chunk, run, progress)
        return curves, (progress, regrets)

    types = traced.types
    shared, own = (tiled(types.numbers, tiles), types.seed, types.chunk), (types.run, types.run, types.progress)
    with jax.enable_x64(traced.x64):
        return CudaKernel(Source(play, shared, own, [SHARED_BLOCK]), capability)


class CudaEngine(DeviceEngine):
    name = "fused"

    def __init__(self, traced: Traced, device: Any, capacity: Capacity = ACCELERATOR) -> None:
        self.kernel = cuda_kernel(traced, capacity.tiles, capability_of(device) or OLDEST_GPU)
        super().__init__(traced, device, capacity, 5 * self.kernel.group_bytes // 4)  # allowing for the pooling

    def play(
        self, numbers: Numbers, seed: Array, chunk: Chunk, layout: Layout, progress: Progress
    ) -> tuple[Progress, Moments, Array | None]:
        tiles = layout.tiles[:, None].repeat(GROUP, axis=1).astype(np.uint32)
        runs = (layout.first_runs[:, None] + jnp.arange(GROUP)).astype(np.uint32)
        curves, (progress, regrets) = self.kernel(layout.counts, (numbers, seed, chunk), (tiles, runs, progress))
        return progress, curves, regrets

    def progress_shape(self, groups: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        return groups, *shape, GROUP

    def by_run(self, array: Any) -> Any:
        return array.transpose(0, -1, *range(1, array.ndim - 1)).reshape(-1, *array.shape[1:-1])

    def from_runs(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array.reshape(-1, GROUP, *array.shape[1:]), 1, -1)
