"""Each arm's posterior chance of being the best."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.policies.posteriors import Posterior

_NODES = 64


def best_chances(posterior: Posterior) -> Array:
    if posterior.mean.size != 2:
        return _by_quadrature(posterior)
    z, is_accurate = posterior.lead()
    by_formula = lax.erfc(jnp.stack([z, -z]) / math.sqrt(2)) / 2
    return lax.cond(is_accurate, lambda: by_formula, lambda: _by_quadrature(posterior))


def _by_quadrature(posterior: Posterior) -> Array:
    """Integrate each arm's density times the others' distribution functions, to 10⁻³ or better.

    Below the highest of the arms' lower ends, no arm can win. Any arm that reaches above that point has its bulk
    within a few of its own widths of it. So a grid whose spacing grows with the distance from there suits narrow and
    wide posteriors at once. The distribution functions are summed on the same grid, from the top down.

    Where the grid cannot resolve a posterior, as for a Beta shape far below ½, the result is NaN.
    """
    centres, below, above, density = posterior.outline()
    centres = centres - centres[(centres - below).argmax()]
    floor = (centres - below).max()
    unit = jnp.where(centres + above > floor, jnp.minimum(below, above), jnp.inf).min() / 2
    pace = jnp.log1p(((centres + above).max() - floor) / unit) / _NODES

    def descend(node: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        mass, chances = sums
        distance = unit * jnp.expm1(pace * (_NODES - node))
        spacing = pace * (distance + unit)
        values, log_slopes = density((floor - centres) + distance)
        weights = values * spacing
        # The trapezoid rule, with Euler and Maclaurin's correction at its end.
        lower = jnp.clip(1 - mass - weights * (1 / 2 + (log_slopes * spacing + pace) / 12), 1e-7, 1)
        return mass + weights, chances + weights / lower * lower.prod()

    _, chances = lax.fori_loop(0, _NODES, descend, (jnp.zeros_like(centres),) * 2)
    return jnp.where(jnp.abs(chances.sum() - 1) < 0.02, chances / chances.sum(), jnp.nan)
