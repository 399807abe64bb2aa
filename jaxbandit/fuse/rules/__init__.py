"""One rule for each JAX primitive, written for one lane and for arrays of any size."""

from jaxbandit.fuse.rules import control, elementwise, indexing, random, reductions, shapes

__all__ = ["control", "elementwise", "indexing", "random", "reductions", "shapes"]
