"""Compiles a JAX function into one native kernel, in which each vector lane evaluates the function once.

    jaxpr ──lower──▶ a scalar Program for one lane ──Emitter──▶ LLVM IR for many lanes ──cpu──▶ machine code

Nothing here knows of bandits.
"""

from jaxbandit.fuse.kernel import Call, Kernel, Moments, by_lane
from jaxbandit.fuse.site import UnsupportedError

__all__ = ["Call", "Kernel", "Moments", "UnsupportedError", "by_lane"]
