"""What is believed of each arm's mean, under a conjugate prior."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from jaxbandit.core import draws, families, special
from jaxbandit.core.beta_draws import beta_odds
from jaxbandit.core.derivatives import not_below_zero
from jaxbandit.policies.tally import Tally

_DEPTH = 14  # an outline leaves out about exp(−_DEPTH) of the mass
_NEARLY_NORMAL = 40  # the least Beta shape


class Outline(NamedTuple):
    """Where each arm's mean lies, or for a Beta its log-odds, for quadrature."""

    centres: Array
    below: Array  # how far they reach on each side
    above: Array
    #: From distances to the centres, returns the density and the slope of its log.
    density: Callable[[Array], tuple[Array, Array]]


class BetaPosterior(NamedTuple):
    alpha: Array
    beta: Array

    @classmethod
    def after(cls, tally: Tally, alpha: ArrayLike, beta: ArrayLike) -> Self:
        return cls(not_below_zero(tally.rewards.total) + alpha, tally.failures + beta)

    @property
    def mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    @property
    def is_proper(self) -> Array:
        return jnp.ones(self.alpha.shape, bool)

    def draw_ranks(self, key: Array) -> Array:
        """Draw numbers that rank as draws of the means do."""
        return beta_odds(key, *self)

    def from_ranks(self, ranks: Array) -> Array:
        return jnp.maximum(ranks, 0) / (1 + jnp.maximum(ranks, 0))

    def upper_quantile(self, tail: ArrayLike) -> Array:
        return special.beta_upper_quantile(*self, tail)

    def outline(self) -> Outline:
        log_odds = special.BetaLogOdds(*self)

        def density(shift: Array) -> tuple[Array, Array]:
            rise, log_density = log_odds.at(shift)
            return jnp.exp(log_density), -log_odds.total * rise

        bulk = jnp.sqrt(2 * _DEPTH * (1 / self.alpha + 1 / self.beta))
        below, above = (jnp.maximum(bulk + 0.45 * _DEPTH / shape, _DEPTH / shape) for shape in self)
        return Outline(jnp.log(self.alpha / self.beta), below, above, density)

    def lead(self) -> tuple[Array, Array]:
        """For two arms, return Φ⁻¹ of the second's chance of being higher, and whether that is accurate.

        It is Cornish and Fisher's expansion for the difference in log-odds, whose cumulants are polygamma functions.
        """
        alphas, betas = (1 / (jnp.maximum(shape, _NEARLY_NORMAL) - 0.5) for shape in self)
        mean = jnp.diff(jnp.log(betas / alphas) + (alphas**2 - betas**2) / 24)[0]
        variance = (alphas + betas - (alphas**3 + betas**3) / 12).sum()
        skew = jnp.diff((betas / variance) ** 2 - (alphas / variance) ** 2)[0] * jnp.sqrt(variance)
        kurtosis = 2 * variance * ((alphas / variance) ** 3 + (betas / variance) ** 3).sum()
        z = mean / jnp.sqrt(variance)
        near = jnp.clip(z, -6, 6)  # further out, the expansion fails
        z += skew * (near**2 - 1) / 6 + near * (skew**2 * (4 * near**2 - 7) / 36 - kurtosis * (near**2 - 3) / 24)
        return z, jnp.minimum(self.alpha, self.beta).min() >= _NEARLY_NORMAL

    def cost_to_meet(self, arm: Array) -> Array:
        """Return the least total of pulls × KL divergence that would make each arm's mean equal that of `arm`."""
        pulls = self.alpha + self.beta
        pooled = (self.alpha + self.alpha[arm]) / (pulls + pulls[arm])
        theirs, its = (families.divergence("bernoulli", mean, pooled) for mean in (self.mean, self.mean[arm]))
        return pulls * theirs + pulls[arm] * its


class NormalPosterior(NamedTuple):
    mean: Array
    std: Array

    @classmethod
    def after(cls, tally: Tally, prior_mean: ArrayLike, prior_std: ArrayLike, noise_std: ArrayLike) -> Self:
        prior_pulls = jnp.minimum(noise_std / jnp.asarray(prior_std), 1e18) ** 2
        pulls = prior_pulls + tally.pulls
        weight = 1 / jnp.where(pulls > 0, pulls, 1)
        mean = jnp.where(pulls > 0, prior_pulls * weight * prior_mean + weight * tally.rewards.total, prior_mean)
        return cls(mean, jnp.where(pulls > 0, noise_std * jnp.sqrt(weight), prior_std))

    @property
    def is_proper(self) -> Array:
        """It is not for an untried arm under the flat prior. Such an arm's draws mean nothing."""
        return self.std != jnp.inf

    def draw_ranks(self, key: Array) -> Array:
        return self.mean + jnp.where(self.is_proper, self.std, 0) * draws.normal(key, self.mean.shape)

    def from_ranks(self, ranks: Array) -> Array:
        return ranks

    def upper_quantile(self, tail: ArrayLike) -> Array:
        return self.mean - jnp.where(self.is_proper, self.std, 0) * ndtri(tail)

    def outline(self) -> Outline:
        std = jnp.where(self.is_proper, jnp.maximum(self.std, 1e-30), 1)

        def density(distance: Array) -> tuple[Array, Array]:
            z = jnp.clip(distance / std, -40, 40)
            return jnp.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * std), -z / std

        return Outline(self.mean, math.sqrt(2 * _DEPTH) * std, math.sqrt(2 * _DEPTH) * std, density)

    def lead(self) -> tuple[Array, Array]:
        std = jnp.where(self.is_proper, jnp.maximum(self.std, 1e-30), 1)
        return (self.mean[1] - self.mean[0]) / (std.max() * jnp.sqrt(((std / std.max()) ** 2).sum())), jnp.bool_(True)

    def cost_to_meet(self, arm: Array) -> Array:
        gap, variance = self.mean - self.mean[arm], jnp.where(self.is_proper, self.std, 1) ** 2
        return gap**2 / (2 * jnp.where(gap == 0, 1, variance + variance[arm]))


Posterior = BetaPosterior | NormalPosterior
