"""Makes the engine that was asked for, once for each Model."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbandit.core.checks import whole_number
from jaxbandit.core.errors import FallbackWarning, InputError
from jaxbandit.engine import limits
from jaxbandit.engine.base import Engine
from jaxbandit.engine.cpu import CpuEngine
from jaxbandit.engine.cuda import CudaEngine, capability_of
from jaxbandit.engine.model import Model
from jaxbandit.engine.tracing import Traced, traced
from jaxbandit.engine.xla import XlaEngine
from jaxbandit.fuse import UnsupportedError
from jaxbandit.fuse.cuda.kernel import OLDEST_GPU

ENGINES = ("auto", "fused", "xla")


def can_fuse(device: Any) -> bool:
    return device.platform == "cpu" or (capability_of(device) or 0) >= OLDEST_GPU


def automatic_choice(device: Any) -> str:
    # Once `python -m benchmarks.gpu` has passed on a real GPU, this becomes `can_fuse(device)`.
    return "fused" if device.platform == "cpu" else "xla"


def chosen_devices(given: Any) -> list[Any]:
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    if given is None and default is not None and not isinstance(default, str):
        return [default]
    platform = (
        given if isinstance(given, str) else default if isinstance(default, str) else getattr(default, "platform", None)
    )
    try:
        local = jax.local_devices(backend=platform)
    except RuntimeError:
        raise InputError(f"devices: JAX has no {platform!r} device here; 'jaxbandit doctor' says why") from None
    if given is None or isinstance(given, str):
        return local[:1] if given is None and local[0].platform == "cpu" else local
    chosen = [
        each
        if isinstance(each, jax.Device)
        else local[whole_number("each position in devices", each, 0, len(local) - 1)]
        for each in (given if np.iterable(given) else [given])
    ]
    if not chosen:
        raise InputError("devices is empty")
    return list(dict.fromkeys(chosen))


def engines_for(model: Model, choice: str, devices: Sequence[Any]) -> list[Engine]:
    """Return one for each device. The fused engine on a CPU needs just one, for it uses threads instead."""
    if len(kinds := {device.device_kind for device in devices}) > 1:
        raise InputError(
            f"these devices may round differently: {', '.join(sorted(kinds))}. Choose one kind with devices"
        )
    first = _engine_for(traced(model), choice, devices[0])
    return [
        first,
        *(_engine_for(first.traced, first.name, device) for device in devices[1:] if not isinstance(first, CpuEngine)),
    ]


@functools.lru_cache(maxsize=128)
def _engine_for(code: Traced, choice: str, device: Any) -> Engine:
    limits.check_state(str(code.model), code.types.run_bytes, 16)
    if (automatic_choice(device) if choice == "auto" else choice) == "fused":
        try:
            return _fused_engine(code, device)
        except UnsupportedError as error:
            reason = f"{code.model}: {error}"
            if choice == "fused":
                raise InputError(f"{reason}. Use engine='xla' or 'auto'") from None
            warnings.warn(f"{reason}. Using the slower xla engine", FallbackWarning, stacklevel=4)
    return XlaEngine(code, device)


def _fused_engine(code: Traced, device: Any) -> Engine:
    if not can_fuse(device):
        raise UnsupportedError(
            f"for {device.device_kind}, but only for CPUs and NVIDIA GPUs of compute capability {OLDEST_GPU} on"
        )
    return CpuEngine(code) if device.platform == "cpu" else CudaEngine(code, device)
