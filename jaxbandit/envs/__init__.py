"""The built-in environments."""

from jaxbandit.envs.bernoulli import Bernoulli, BernoulliTestbed
from jaxbandit.envs.classification import Classification
from jaxbandit.envs.contextual import Associative, Linear, Logistic
from jaxbandit.envs.gaussian import Gaussian, GaussianTestbed

__all__ = [
    "Associative",
    "Bernoulli",
    "BernoulliTestbed",
    "Classification",
    "Gaussian",
    "GaussianTestbed",
    "Linear",
    "Logistic",
]
