"""Makes the engine that was asked for, once for each Model."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import jax

from jaxbandit.core.errors import FallbackWarning, InputError
from jaxbandit.engine.base import Engine
from jaxbandit.engine.fused import FusedEngine
from jaxbandit.engine.model import Model
from jaxbandit.engine.recording import types_of
from jaxbandit.engine.xla import XlaEngine
from jaxbandit.fuse import UnsupportedError

ENGINES = ("auto", "fused", "xla")


@contextlib.contextmanager
def explaining_tracers(name: str) -> Iterator[None]:
    """Turn JAX's complaints about traced values into advice."""
    try:
        yield
    except (TypeError, IndexError) as error:
        if not isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError) and "Tracer" not in str(error):
            raise
        raise InputError(
            f"{name} needs the Python value of a number that is traced. Choose with jnp.where or lax.cond, and declare "
            f"a setting that fixes a shape as jb.setting(default, static=True). JAX says: {str(error).splitlines()[0]}"
        ) from error


def engine_for(model: Model, choice: str) -> Engine:
    return _engine_for(model, choice, jax.config.jax_default_device or jax.devices()[0])  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=128)
def _engine_for(model: Model, choice: str, device: Any) -> Engine:
    device = jax.devices(device)[0] if isinstance(device, str) else device
    name = f"{model.policy.kind.__name__} on {model.env.kind.__name__}"
    with explaining_tracers(name):
        types = types_of(model)
    if choice == "fused" or (choice == "auto" and device.platform == "cpu"):
        try:
            return FusedEngine(model, types)
        except UnsupportedError as error:
            reason = f"{name}: the fused engine cannot compile {error}"
            if choice == "fused":
                raise InputError(f"{reason}. Use engine='xla' or 'auto'") from None
            warnings.warn(f"{reason}. Using the slower xla engine", FallbackWarning, stacklevel=5)
    return XlaEngine(model, types, device)
