"""A JAX function, traced and lowered for any target."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jaxbandit.fuse.lower import lower


class Moments(NamedTuple):
    """Values pooled over lanes: the first lane's, and the sums of all lanes' differences from it and of their squares.

    Plain sums of squares would lose the variance of values that lie far from zero.
    """

    first: Any
    differences: Any
    squares: Any


class Source:
    """``pooled, separate = function(shared, own)``, for many lanes. Each has its `own`, and all see `shared`.

    Each lane's `separate` outputs are kept. Its `pooled` ones, which must be floats, are kept only as Moments.
    Kernels take and give each lane's arrays *grouped*: with shape ``(groups, *shape, lanes in a group)``.

    Args:
        shared, own: Pytrees of anything with a shape and a dtype, as one lane sees them.
        memoised: See `lower`.

    Raises:
        UnsupportedError: If the function cannot be compiled.
    """

    def __init__(
        self, function: Callable[[Any, Any], tuple[Any, Any]], shared: Any, own: Any, memoised: Sequence[str] = ()
    ) -> None:
        self.shared, self.own = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (shared, own))
        jaxpr, (self.pooled, self.separate) = jax.make_jaxpr(function, return_shape=True)(self.shared, self.own)
        self.program = lower(jaxpr, len(jax.tree.leaves(shared)), len(jax.tree.leaves(self.pooled)), memoised)
        self.tables = list(self.program.tables.values())
