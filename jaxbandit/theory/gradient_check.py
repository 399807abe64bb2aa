"""The proof by computation that a gradient policy's update is the gradient of expected reward."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandit.core.base import Policy, Spec
from jaxbandit.core.checks import MAX_SEED, arm_count, whole_number
from jaxbandit.core.describing import label
from jaxbandit.core.errors import BanditError, InputError
from jaxbandit.core.keys import run_key
from jaxbandit.engine import contract
from jaxbandit.policies.gradient import GradientBandit, PolicyGradient
from jaxbandit.theory.probe import MOST_EARLIER, Measured, Probe, Problem
from jaxbandit.theory.report import Findings, GradientReport, Row

TOLERANCES = {"float64": 1e-12, "float32": 1e-5}
_PROBLEMS = 48  # for each number of arms
_SAMPLES, _CHOICES = 2**17, 2**20
_SIZES = 4 ** np.arange(6)
#: In standard errors. Chance alone very seldom takes a right policy beyond it.
_CHANCE = 5.0
_NAMED_BASELINES = ("past", "inclusive", "none")


class GradientCheckError(BanditError):
    """Some check failed. `report` holds them all."""

    def __init__(self, report: GradientReport) -> None:
        super().__init__(f"the update is not the gradient of expected reward\n{report}")
        self.report = report


def check_gradient(
    policy: Policy | None = None, *, features: int | None = None, arms: int | None = None, seed: int = 0
) -> GradientReport:
    """Check a policy's own `update` against ``jax.grad``: for each sample, in expectation, and by simulation.

    Args:
        policy: It needs a `step_size`, and a NamedTuple state with a `preferences` field. Its chances are those of its
            ``probabilities``, or else the softmax of its preferences. By default `GradientBandit` is checked, and
            `PolicyGradient` with a context.
        features: The length of the context, if there is to be one.
        arms: The number of arms, if the policy fixes it. By default several are tried.

    Returns:
        The report. Print it, or take its `table` or its `figure()`.

    Raises:
        GradientCheckError: If any check fails, so that a script exits with an error.
    """
    rng = np.random.default_rng(whole_number("seed", seed, 0, MAX_SEED))
    features = None if features is None else whole_number("features", features, 1, 1000)
    subjects = [(GradientBandit(), None), (PolicyGradient(), features or 3)] if policy is None else [(policy, features)]
    arm_counts = [2, *rng.integers([3, 13], [13, 65]).tolist()] if arms is None else [arm_count("arms", arms)]
    if arm_counts == [1]:
        raise InputError("arms must be at least 2, or there is no gradient to check")
    with jax.default_matmul_precision("highest"):
        report = GradientReport([_examine(*subject, arm_counts, rng) for subject in subjects])
    if not report.passed:
        raise GradientCheckError(report)
    return report


def _examine(policy: Policy, features: int | None, arm_counts: Sequence[int], rng: np.random.Generator) -> Findings:
    contract.check_kind("policy", policy, Policy)
    found = Findings(label(policy) + (f", {features} features" if features else ""))
    specs = [Spec(arms, MOST_EARLIER + 1, features) for arms in arm_counts]
    for precision, tolerance in TOLERANCES.items():
        with jax.enable_x64(precision == "float64"):
            errors = np.array([pair for spec in specs for pair in _exact_errors(Probe(policy, spec), rng)])
        for name, column in zip(("each sample", "expectation"), errors.T, strict=True):
            found.errors[name, precision] = column
            found.rows.append(Row(f"{name}, {precision}", column.max(), tolerance))
    with jax.enable_x64():
        probe = Probe(policy, specs[len(specs) // 2])
        problem = _typical_problem(probe, rng)
        _simulate(probe, problem, int(rng.integers(2**62)), found)
        if isinstance(policy, GradientBandit | PolicyGradient):
            _shrinkage(Probe(dataclasses.replace(policy, baseline="inclusive"), probe.spec), problem, found)
    return found


def _random_problem(probe: Probe, rng: np.random.Generator, spread: float, offset: float) -> Problem:
    steps = probe.moving_steps[probe.moving_steps > 1]
    spec, t = probe.spec, rng.choice(steps, p=1 / steps / (1 / steps).sum())
    if isinstance(probe.fresh.preferences, jax.Array):
        # On a grid of powers of two, so that any way of working out linear preferences gives the same bits.
        preferences = offset + np.round(8 * spread * rng.standard_normal(probe.start.size)) / 8
    else:
        preferences = np.asarray(probe.start, float) + 0.1 * rng.standard_normal(probe.start.size)
    step_size = probe.step_sizes[t - 1]
    # An update is seen as a difference of preferences, so rewards must be large enough to outlast their rounding.
    scale = max(1, np.abs(preferences).max()) / step_size
    context = rng.choice([-1, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1], spec.features) if spec.features else None
    means, noise, earlier = (scale * rng.uniform(-1, 1, size) for size in (spec.arms, spec.arms, MOST_EARLIER))
    return Problem(preferences, context, means, noise, earlier, np.int32(t), rng.integers(2**31, dtype=np.int32))


def _typical_problem(probe: Probe, rng: np.random.Generator) -> Problem:
    """Return one like the book's Figure 2.5, with means near +4, where a baseline matters."""
    problem, arms = _random_problem(probe, rng, spread=0.7, offset=0), probe.spec.arms
    means = 4 + rng.permutation(np.linspace(-1.5, 1.5, arms))
    return problem._replace(means=means, noise=np.ones(arms), earlier=rng.normal(4, 1, MOST_EARLIER))


def _measured(probe: Probe, problems: Sequence[Problem]) -> list[Measured]:
    return probe.measure(jax.tree.map(lambda *leaves: np.stack(leaves), *problems))


def _likely(measured: Measured) -> np.ndarray:
    """Return the arms that could be sampled. The logarithm of the others' chances has no gradient left in float32."""
    return measured.chances > 1e-12


def _baseline(policy: Any, problem: Problem, measured: Measured) -> tuple[float, float]:
    """Return (share, level) such that reward − baseline should be share · (reward − level)."""
    kind, t = getattr(policy, "baseline", None), int(problem.t)
    if kind in _NAMED_BASELINES:
        return 1 - 1 / t if kind == "inclusive" else 1, 0 if kind == "none" else problem.earlier[: t - 1].mean()
    # Any one level will do, as long as it serves for every arm and reward.
    likely = _likely(measured)
    scores, updates = measured.scores[likely], measured.updates.mean(axis=0)[likely] / measured.step_size
    missing = problem.means[likely, None] * scores + measured.bonus - updates
    return 1, (missing * scores).sum() / max((scores**2).sum(), 1e-300)


def _expected_update(measured: Measured) -> np.ndarray:
    """Sum over the arms, and over noise of either sign. Leave out the step size and any entropy bonus."""
    return measured.chances @ measured.updates.mean(axis=0) / measured.step_size - measured.bonus


def _exact_errors(probe: Probe, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    """Yield each problem's largest error for one sample, and in expectation, relative to the size of its rewards."""
    sizes = zip(rng.choice([0.3, 1, 3, 10], _PROBLEMS), np.resize([0, 0, 1000, -1000], _PROBLEMS), strict=True)
    problems = [_random_problem(probe, rng, *size) for size in sizes]
    for problem, measured in zip(problems, _measured(probe, problems), strict=True):
        (share, level), likely = _baseline(probe.policy, problem, measured), _likely(measured)
        rewards, scale = (
            np.stack([problem.means + problem.noise, problem.means - problem.noise]),
            np.abs(problem.earlier).max(),
        )
        wanted = share * (rewards[:, likely, None] - level) * measured.scores[likely] + measured.bonus
        sample_error = np.abs(measured.updates[:, likely] / measured.step_size - wanted).max()
        yield sample_error / scale, np.abs(_expected_update(measured) - share * measured.gradient).max() / scale


def _simulate(probe: Probe, problem: Problem, seed: int, found: Findings) -> None:
    (measured,) = _measured(probe, [problem])
    share, level = _baseline(probe.policy, problem, measured)
    sampler, chances, lengths = probe.sampler(problem, _SAMPLES), measured.chances, (measured.scores**2).sum(axis=1)

    def deviations(run: int, baseline: float) -> np.ndarray:
        """Sample estimates of the gradient, less the gradient. Shifting rewards has the policy use `baseline`."""
        updates = sampler(run_key(seed, run), level - baseline)
        return (updates / measured.step_size - measured.bonus) / share - measured.gradient

    def variance(baseline: float) -> float:
        squares = (problem.means - baseline) ** 2 + problem.noise**2
        return chances @ (squares * lengths) - measured.gradient @ measured.gradient

    counts = np.bincount(probe.choices(problem, run_key(seed, 4), _CHOICES), minlength=chances.size)[: chances.size]
    surprise = np.abs(np.sqrt(counts) - np.sqrt(_CHOICES * chances)).max() * 2  # a count's root varies by at most 1/2
    found.rows.append(Row("select follows π, in standard errors", surprise, _CHANCE))

    own = deviations(0, level)
    squared = [(own.reshape(-1, size, own.shape[1]).mean(axis=1) ** 2).sum(axis=1) for size in _SIZES]
    found.convergence = _SIZES, np.sqrt([each.mean() for each in squared]), np.sqrt(variance(level) / _SIZES)
    # A mean of n has a squared error of variance / n. The last, of all the samples, shows up a small bias.
    distances = [_standard_errors(each, variance(level) / size) for each, size in zip(squared, _SIZES, strict=True)]
    distances.append(np.linalg.norm(own.mean(axis=0)) / np.sqrt(variance(level) / _SAMPLES))
    found.rows.append(Row("error falls as 1/√n, in standard errors", float(np.max(distances)), _CHANCE))

    best = chances @ (problem.means * lengths) / (chances @ lengths)
    for run, (name, baseline) in enumerate({"no": 0, "average": chances @ problem.means, "best": best}.items(), 1):
        squares = (deviations(run, baseline) ** 2).sum(axis=1)
        found.variances[name] = squares.mean(), variance(baseline)
        title = f"variance with {name} baseline ({squares.mean():.3g}), in standard errors"
        found.rows.append(Row(title, _standard_errors(squares, variance(baseline)), _CHANCE))


def _standard_errors(squares: np.ndarray, expected: float) -> float:
    """Return how far the mean of `squares` is from `expected`. Its logarithm has the less skewed error."""
    with np.errstate(all="ignore"):
        return float(abs(np.log(squares.mean() / expected)) * squares.mean() / squares.std() * np.sqrt(squares.size))


def _shrinkage(probe: Probe, problem: Problem, found: Findings) -> None:
    steps = probe.moving_steps[:32][np.unique(np.geomspace(1, min(32, probe.moving_steps.size), 10).astype(int)) - 1]
    measured = _measured(probe, [problem._replace(t=t) for t in steps])
    shares = np.array([_expected_update(each) @ each.gradient / (each.gradient @ each.gradient) for each in measured])
    found.shrinkage = steps, shares
    found.rows.append(
        Row("inclusive baseline shrinks it by 1 − 1/t", np.abs(shares - (1 - 1 / steps)).max(), TOLERANCES["float64"])
    )
