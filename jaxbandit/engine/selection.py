"""Makes the engine that was asked for, once for each Model."""

import functools
import warnings
from typing import Any

import jax

from jaxbandit.core.errors import FallbackWarning, InputError
from jaxbandit.engine.base import Engine
from jaxbandit.engine.cpu import CpuEngine
from jaxbandit.engine.cuda import CudaEngine
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import Types, types_of
from jaxbandit.engine.xla import XlaEngine
from jaxbandit.fuse import UnsupportedError
from jaxbandit.fuse.cuda.kernel import OLDEST_GPU

ENGINES = ("auto", "fused", "xla")


def can_fuse(device: Any) -> bool:
    capability = str(getattr(device, "compute_capability", ""))  # AMD's GPUs give a name here
    return device.platform == "cpu" or (capability.replace(".", "").isdecimal() and float(capability) >= OLDEST_GPU)


def automatic_choice(device: Any) -> str:
    # Once `python -m benchmarks.gpu` has passed on a real GPU, this becomes `can_fuse(device)`.
    return "fused" if device.platform == "cpu" else "xla"


def engine_for(model: Model, choice: str) -> Engine:
    device = jax.config.jax_default_device or jax.devices()[0]  # type: ignore[attr-defined]
    return _engine_for(model, choice, jax.devices(device)[0] if isinstance(device, str) else device)


@functools.lru_cache(maxsize=128)
def _engine_for(model: Model, choice: str, device: Any) -> Engine:
    types = types_of(model)
    if (automatic_choice(device) if choice == "auto" else choice) == "fused":
        try:
            return _fused_engine(model, types, device)
        except UnsupportedError as error:
            reason = f"{model}: the fused engine cannot compile {error}"
            if choice == "fused":
                raise InputError(f"{reason}. Use engine='xla' or 'auto'") from None
            warnings.warn(f"{reason}. Using the slower xla engine", FallbackWarning, stacklevel=4)
    return XlaEngine(model, types, device)


def _fused_engine(model: Model, types: Types, device: Any) -> Engine:
    if not can_fuse(device):
        raise UnsupportedError(
            f"for {device.device_kind}, but only for CPUs and NVIDIA GPUs of compute capability {OLDEST_GPU} on"
        )
    return CpuEngine(model, types) if device.platform == "cpu" else CudaEngine(model, types, device)
