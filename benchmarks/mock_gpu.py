"""A GPU that plays nothing, to show what the host adds. Run it as ``python -m benchmarks.mock_gpu``."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np

import jaxbandit as jb
from jaxbandit.engine import selection
from jaxbandit.engine.cuda import CudaEngine
from jaxbandit.engine.schedule import Chunk


@contextlib.contextmanager
def mock_gpu(on_call: Callable[[Chunk], object] = id) -> Iterator[None]:
    """Have ``engine="fused"`` take a GPU's path, with calls that cost only what `on_call` does and return zeros."""

    class Idle(CudaEngine):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self.blank_progress = lambda groups: None

        def _width(self, wanted: int) -> int:
            return next((width for width in self.capacity.widths if width >= wanted), self.capacity.widths[-1])

        def _compile(self, groups: int) -> Any:
            zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.lowered(groups).out_info)

            def call(numbers: Any, seed: Any, chunk: Chunk, *_: Any) -> Any:
                on_call(chunk)
                return zeros

            return call

    with mock.patch.object(selection, "_fused_engine", Idle):
        selection._engine_for.cache_clear()
        try:
            yield
        finally:
            selection._engine_for.cache_clear()


def main() -> None:
    seconds = []
    with mock_gpu():
        for _ in range(20):
            started = time.perf_counter()
            jb.simulate(jb.EpsilonGreedy(), jb.envs.GaussianTestbed(), steps=1000, runs=10**6, engine="fused")
            seconds.append(time.perf_counter() - started)
    print(f"10⁶ runs × 1,000 steps take the host {1000 * np.median(seconds):.1f} ms, at the median of 20")


if __name__ == "__main__":
    main()
