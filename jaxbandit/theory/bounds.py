"""Regret bounds for an environment with fixed means. ``plot.regret(results, bounds=...)`` draws them."""

import numpy as np
import numpy.typing as npt

from jaxbandit.core.base import Environment
from jaxbandit.core.checks import PROBABILITY
from jaxbandit.core.errors import InputError
from jaxbandit.results import bounds
from jaxbandit.simulation.problems import problem_of


def lai_robbins(env: Environment) -> float:
    """Return the constant C = Σ gap / KL(arm, best arm) of Lai and Robbins (1985).

    No policy that does well on every problem of the family has regret below C · ln T in the limit. It is asymptotic:
    Thompson sampling stays under that line for long horizons.

    >>> import jaxbandit as jb
    >>> round(lai_robbins(jb.envs.Bernoulli([0.5, 0.6])), 5)
    4.89932
    """
    return bounds.lai_robbins(problem_of(env, 1))


def ucb1_bound(env: Environment, steps: npt.ArrayLike) -> float | np.ndarray:
    """Return 8 · Σ ln T / gap + (1 + π²/3) · Σ gap, for one horizon T or an array of them.

    UCB1's expected regret is below it at every T, for rewards from 0 to 1 (Auer, Cesa-Bianchi and Fischer, 2002).

    >>> import jaxbandit as jb
    >>> round(ucb1_bound(jb.envs.Bernoulli([0.9, 0.8]), 100_000), 2)
    921.46
    """
    horizons = np.asarray(steps)
    if horizons.dtype.kind not in "iuf" or not np.all(horizons >= 1):
        raise InputError(f"steps must be at least 1, not {steps!r}")
    bound = bounds.ucb1(problem_of(env, 1), horizons)
    return bound if bound.ndim else float(bound)


def epsilon_slope(env: Environment, epsilon: float) -> float:
    """Return ε times the mean gap: what ε-greedy loses at each step once it has found the best arm.

    Its expected regret is never below that slope times T.

    >>> import jaxbandit as jb
    >>> round(epsilon_slope(jb.envs.Bernoulli([0.7, 0.5, 0.2]), 0.1), 5)
    0.02333
    """
    PROBABILITY("epsilon", epsilon)
    return bounds.epsilon_slope(problem_of(env, 1), epsilon)
