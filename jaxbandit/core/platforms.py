"""Two ways to write one thing, for where XLA and the fused engine are quick at different ones."""

from collections.abc import Callable
from typing import Any, TypeVar

from jax import lax

T = TypeVar("T")


def by_engine(*operands: Any, fused: Callable[..., T], xla: Callable[..., T]) -> T:
    return lax.platform_dependent(*operands, fused_cpu=fused, fused_gpu=fused, default=xla)
