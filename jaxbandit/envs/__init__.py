"""The built-in environments."""

from jaxbandit.envs.bernoulli import Bernoulli, BernoulliTestbed
from jaxbandit.envs.gaussian import Gaussian, GaussianTestbed

__all__ = ["Bernoulli", "BernoulliTestbed", "Gaussian", "GaussianTestbed"]
