"""A JAX function, traced for any target."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jaxbandit.fuse.lower import lower
from jaxbandit.fuse.program import Program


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
    """

    def __init__(
        self, function: Callable[[Any, Any], tuple[Any, Any]], shared: Any, own: Any, memoised: Sequence[str] = ()
    ) -> None:
        self.shared, self.own = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (shared, own))
        self.jaxpr, (self.pooled, self.separate) = jax.make_jaxpr(function, return_shape=True)(self.shared, self.own)
        self.memoised = memoised

    def compiled(self, platform: str, passes: Sequence[Callable[[Program], None]]) -> Program:
        """Lower the function and run `passes` on it, or raise UnsupportedError."""
        shared, pooled = (len(jax.tree.leaves(part)) for part in (self.shared, self.pooled))
        program = lower(self.jaxpr, shared, pooled, self.memoised, platform)
        for rewrite in passes:
            rewrite(program)
        return program
