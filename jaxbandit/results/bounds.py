"""What theory says of regret on arms with fixed means."""

import math

import jax
import numpy as np
import numpy.typing as npt

from jaxbandit.core.errors import InputError
from jaxbandit.core.families import divergence
from jaxbandit.results.schema import Problem


def _gaps(problem: Problem, bound: str) -> np.ndarray:
    if not problem.arm_means.size:
        raise InputError(
            f"{bound} needs arms with fixed means, such as those of envs.Bernoulli. "
            "A class that changes its means must state its own stationary_means"
        )
    return problem.arm_means.max() - problem.arm_means


def lai_robbins(problem: Problem) -> float:
    gaps, means = _gaps(problem, "the Lai-Robbins bound"), problem.arm_means
    family = problem.reward_distribution
    if family == "bounded":
        raise InputError("the Lai-Robbins bound for Bernoulli arms does not cover rewards between 0 and 1")
    if not family or (family == "gaussian" and math.isnan(problem.reward_std)):
        raise InputError(
            "the Lai-Robbins bound needs Bernoulli, Poisson, exponential or Gaussian arms of known noise. "
            "A class that defines reward must state its own reward_family and, if that is gaussian, known_noise_std"
        )
    with jax.enable_x64():
        distances = np.asarray(divergence(family, means, means.max(), problem.reward_std))
    return float(np.sum(gaps[gaps > 0] / distances[gaps > 0]))


def ucb1(problem: Problem, steps: npt.ArrayLike) -> np.ndarray:
    gaps = _gaps(problem, "UCB1's bound")
    if problem.reward_distribution not in ("bernoulli", "bounded"):
        raise InputError("UCB1's bound needs rewards from 0 to 1")
    if problem.rewards_come_late:
        raise InputError("UCB1's bound does not cover rewards that come late")
    return 8 * np.log(steps) * np.sum(1 / gaps[gaps > 0]) + (1 + math.pi**2 / 3) * gaps.sum()


def epsilon_slope(problem: Problem, epsilon: float) -> float:
    return float(epsilon * _gaps(problem, "the slope of ε-greedy").mean())
