"""Identifies what a jaxpr computes."""

import hashlib
import re
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbandit.fuse import jaxprs

#: Parameters that only name something, or that matter only to derivatives.
_IGNORED = {"name", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "policy"}


def hashed(closed: Any) -> tuple[str, list[Any]]:
    """Return a hash that is the same in any process with this JAX, and the Python functions that the jaxpr calls."""
    hasher = _Hasher()
    return hasher.jaxpr(closed)[:24], hasher.callbacks


class _Hasher:
    def __init__(self) -> None:
        self.callbacks: list[Any] = []
        self._known: dict[int, str] = {}

    def jaxpr(self, closed: Any) -> str:
        if id(closed) not in self._known:
            self._known[id(closed)] = hashlib.sha256("\n".join(self._lines(closed)).encode()).hexdigest()
        return self._known[id(closed)]

    def _lines(self, closed: Any) -> list[str]:
        jaxpr, constants = jaxprs.opened(closed)
        numbers = {var: str(n) for n, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

        def names(variables: Any) -> str:
            return " ".join(self._value(var.val) if isinstance(var, Literal) else numbers[var] for var in variables)

        lines = [*map(self._value, constants), *(str(var.aval) for var in jaxpr.invars)]
        for eqn in jaxpr.eqns:
            parameters = {name: value for name, value in eqn.params.items() if name not in _IGNORED}
            self.callbacks += [parameters.pop("callback")] if "callback" in parameters else []
            lines.append(f"{eqn.primitive.name} {names(eqn.invars)} {self._value(sorted(parameters.items()))}")
            numbers |= {var: f"{len(lines)}.{n}" for n, var in enumerate(eqn.outvars)}
        return [*lines, names(jaxpr.outvars)]

    def _value(self, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"({','.join(map(self._value, value))})"
        if hasattr(value, "eqns"):
            return self.jaxpr(value)
        if hasattr(value, "dtype") and not isinstance(value, type):
            return self._array(value)
        return re.sub(r" at 0x\w+", "", repr(value))

    def _array(self, value: Any) -> str:
        if isinstance(value, jax.core.AbstractValue):
            return str(value)
        array = np.asarray(jax.random.key_data(value) if jaxprs.is_key(value) else value)
        return f"{value.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
