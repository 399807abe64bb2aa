"""Makes the engine that was asked for, once for each Model."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbandit.core.checks import cores, whole_number
from jaxbandit.core.errors import FallbackWarning, InputError
from jaxbandit.engine import limits
from jaxbandit.engine.base import Engine
from jaxbandit.engine.cpu import CpuEngine
from jaxbandit.engine.cuda import CudaEngine, capability_of
from jaxbandit.engine.model import Model
from jaxbandit.engine.tracing import Traced, traced
from jaxbandit.engine.xla import XlaEngine
from jaxbandit.fuse import UnsupportedError
from jaxbandit.fuse.cpu.target import host
from jaxbandit.fuse.cuda.kernel import OLDEST_GPU

ENGINES = ("auto", "fused", "xla")
#: A GPU's thread takes about as long over a step as a core does over this many vectors.
_VECTORS_A_CORE = 2
#: In pulls times the bytes of a run's state: what a core does in a small part of the time that a GPU takes to compile.
_BRIEF_WORK = 10**9


def can_fuse(device: Any) -> bool:
    return device.platform == "cpu" or (capability_of(device) or 0) >= OLDEST_GPU


def automatic_choice(device: Any) -> str:
    return "fused" if can_fuse(device) else "xla"


def is_left_open(devices: Any) -> bool:
    """Whether the user has said nothing of where to run."""
    return devices is None and jax.config.jax_default_device is None  # type: ignore[attr-defined]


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


def is_narrow(code: Traced, runs: int) -> bool:
    """Whether the CPU would finish that many runs sooner than a GPU, which is slow at each and slow to start."""
    work = runs * code.model.spec.steps * code.types.run_bytes
    return runs <= _VECTORS_A_CORE * host().lanes * cores() or work <= _BRIEF_WORK * cores()


def engines_for(model: Model, choice: str, devices: Sequence[Any], movable_runs: int | None = None) -> list[Engine]:
    """Return one for each device. The fused engine on a CPU needs just one, for it uses threads instead.

    Args:
        movable_runs: How many runs there are, if they may go to the CPU instead of the devices.
    """
    code = traced(model)
    limits.check_state(str(model), code.types.run_bytes, 16)
    if movable_runs and devices[0].platform != "cpu" and is_narrow(code, movable_runs):
        on_the_cpu = _cpu_engine(code)
        # With the C library's functions, the runs would change when the study grew and moved to the GPU.
        if on_the_cpu and not on_the_cpu.kernel.calls_library:
            return [on_the_cpu]
    if len(kinds := {device.device_kind for device in devices}) > 1:
        raise InputError(
            f"these devices may round differently: {', '.join(sorted(kinds))}. Choose one kind with devices"
        )
    first = _engine_for(code, choice, devices[0])
    engines = [
        first,
        *(_engine_for(code, first.name, each) for each in devices[1:] if not isinstance(first, CpuEngine)),
    ]
    for engine in engines:  # an earlier trace, though equal, may hold arrays that the user has edited since
        engine.traced = code
    return engines


@functools.lru_cache(maxsize=128)
def _engine_for(code: Traced, choice: str, device: Any) -> Engine:
    if (automatic_choice(device) if choice == "auto" else choice) == "fused":
        try:
            return _fused_engine(code, device)
        except UnsupportedError as error:
            reason = f"{code.model}: {error}"
            if choice == "fused":
                raise InputError(f"{reason}. Use engine='xla' or 'auto'") from None
            warnings.warn(f"{reason}. Using the slower xla engine", FallbackWarning, stacklevel=4)
    return XlaEngine(code, device)


@functools.lru_cache(maxsize=128)
def _cpu_engine(code: Traced) -> CpuEngine | None:
    try:
        return CpuEngine(code)
    except UnsupportedError:
        return None


def _fused_engine(code: Traced, device: Any) -> Engine:
    if not can_fuse(device):
        raise UnsupportedError(
            f"for {device.device_kind}, but only for CPUs and NVIDIA GPUs of compute capability {OLDEST_GPU} on"
        )
    return CpuEngine(code) if device.platform == "cpu" else CudaEngine(code, device)
