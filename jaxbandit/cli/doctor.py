"""``jaxbandit doctor``."""

import os
import subprocess
import time
from typing import Any

import jax
from jax.extend import backend

import jaxbandit as jb
from jaxbandit.cli import checkup
from jaxbandit.engine.selection import automatic_choice, can_fuse
from jaxbandit.simulation.fingerprints import VERSIONS

#: Seconds after which no further check or timing starts.
TIME_LIMIT = 270
_FIRST_DRIVER_FOR_CUDA_13 = 580


def examine() -> bool:
    """Print the report, and return whether all is well."""
    print(", ".join(f"{name} {version}" for name, version in VERSIONS.items()))
    try:
        devices = [device for name in backend.backends() for device in jax.local_devices(backend=name)]
    except (RuntimeError, AssertionError) as error:  # JAX gives the second when JAX_PLATFORMS names nothing it has
        print(f"\nFAILED: JAX cannot start, with JAX_PLATFORMS={os.environ.get('JAX_PLATFORMS', '')!r}. {error}")
        print(_gpu_advice())
        return False
    deadline = time.monotonic() + TIME_LIMIT
    kinds = {device.device_kind: device for device in reversed(devices)}  # the first of each kind stands for all
    healthy = [_examine_device(device, deadline) for device in kinds.values()]
    if not any(device.platform == "gpu" for device in devices):
        print(f"\n{_gpu_advice()}")
    return all(healthy)


def _examine_device(device: Any, deadline: float) -> bool:
    print(f"\n{device} ({device.device_kind}): auto takes {automatic_choice(device)}", flush=True)
    if not can_fuse(device):
        print("  fused does not run on this kind of device")
    is_well = True
    for name, step in checkup.steps_for(device, can_fuse(device)):
        if time.monotonic() > deadline:
            print(f"  Out of time, so not done: {name}")
            continue
        try:
            passed, remark = step()
        except (jb.BanditError, RuntimeError) as error:
            passed, remark = False, str(error)
        print(f"  {'OK' if passed else 'FAILED'}: {name}{remark and ': '}{remark}", flush=True)
        is_well &= passed
    return is_well


def _gpu_advice() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    try:
        driver, name = subprocess.check_output(query, text=True, timeout=20).splitlines()[0].split(", ", 1)
        extra = "cuda13" if int(driver.split(".")[0]) >= _FIRST_DRIVER_FOR_CUDA_13 else "cuda12"
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return "No NVIDIA GPU with a working driver was found."
    unused = f"An {name} (driver {driver}) is present, but JAX is not using it."
    if os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"{unused} JAX_PLATFORMS or CUDA_VISIBLE_DEVICES hides it."
    return f'{unused} In the folder of jaxbandit\'s source, run:\n  pip install ".[{extra}]"'
