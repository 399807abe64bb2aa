"""Samplers for your own policies and environments."""

from jaxbandit.core.draws import bernoulli, beta, normal

__all__ = ["bernoulli", "beta", "normal"]
