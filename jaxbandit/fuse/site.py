"""What a rule is given, and the table of rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from jax.extend.core import JaxprEqn

from jaxbandit.fuse import arrays, jaxprs
from jaxbandit.fuse.arrays import Array, Element, Shape
from jaxbandit.fuse.program import Program

#: What kernels are made for. Code can give each its own version with ``lax.platform_dependent``, under these names.
CPU, GPU = "fused_cpu", "fused_gpu"


class UnsupportedError(Exception):
    """The function uses something that cannot be compiled."""

    def __init__(self, what: str) -> None:
        self.what, self.where = what, ""

    def __str__(self) -> str:
        return f"the fused engine cannot compile {self.what}" + (f", at {self.where}" if self.where else "")


def planes(variables: Sequence[Any]) -> list[tuple[Shape, np.dtype]]:
    """Return the shape and type of each Array that stands for `variables`.

    A variable is one Array, except that random keys take one for each of their words. Words that are constant, or the
    same in all lanes, then stay so.
    """
    found = []
    for variable in variables:
        aval = variable.aval
        if not hasattr(aval, "dtype"):
            raise UnsupportedError(f"values of type {aval}")
        if jaxprs.is_key(aval):
            found += [(aval.shape, np.dtype(np.uint32))] * jaxprs.key_impl(aval).key_shape[0]
        elif aval.dtype.kind in "biu" or aval.dtype in (np.float32, np.float64):
            found.append((aval.shape, aval.dtype))
        else:
            raise UnsupportedError(f"numbers of type {aval.dtype}")
    return found


@dataclass
class Site:
    """One equation being lowered."""

    program: Program
    eqn: JaxprEqn
    #: Lowers a nested jaxpr, from the planes of its inputs to those of its outputs.
    call: Callable[..., list[Array]]
    #: The carried arrays of the enclosing loop that only this equation reads, and so may be overwritten.
    donated: Sequence[Array]
    #: Names of jitted functions whose results are kept while their arguments stand still.
    memoised: Sequence[str]
    platform: str

    def __getitem__(self, parameter: str) -> Any:
        return self.eqn.params[parameter]

    def expanded(self, function: Callable[..., Any], operands: Sequence[Array]) -> list[Array]:
        """Lower a JAX function that does what this equation does."""
        return self.call(jaxprs.traced_as(self.eqn, function), operands)

    def result(self, element: Element, cost: int, output: int = 0) -> Array:
        shape, dtype = planes([self.eqn.outvars[output]])[0]
        return arrays.generate(self.program, shape, dtype, element, cost)

    @property
    def shape(self) -> Shape:
        return planes(self.eqn.outvars[:1])[0][0]

    @property
    def dtype(self) -> np.dtype:
        return planes(self.eqn.outvars[:1])[0][1]


Rule: TypeAlias = Callable[..., Array | Sequence[Array]]
R = TypeVar("R", bound=Rule)

#: By primitive name. A rule takes a Site and the operands, and returns the outputs.
RULES: dict[str, Rule] = {}
#: The rules that see all the planes of a key at once. The others are applied to one plane after another.
TAKES_WHOLE_KEYS: set[str] = set()


def rule(*primitives: str, whole_keys: bool = False) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(primitives, function))
        TAKES_WHOLE_KEYS.update(primitives if whole_keys else ())
        return function

    return register
