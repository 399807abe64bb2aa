"""The benchmark's policies in NumPy, vectorised over runs: the usual way to make a simulation quick."""

import numpy as np

import jaxbandit as jb
from benchmarks.work import Job, Size


def numpy_job(policy: jb.Policy, size: Size) -> Job:
    return Job(size.runs * size.steps, lambda: _mean_regret(policy, size))


def _mean_regret(policy: jb.Policy, size: Size) -> float:
    rng, shape = np.random.default_rng(1), (size.runs, size.arms)
    binary = isinstance(policy, jb.BetaThompson)
    means = rng.uniform(size=shape) if binary else rng.normal(size=shape)
    gaps, row_starts = means.max(axis=1, keepdims=True) - means, np.arange(size.runs) * size.arms
    counts, totals, estimates = np.zeros((3, *shape))
    earned, regret = np.zeros(size.runs), 0.0
    for t in range(1, size.steps + 1):
        match policy:
            case jb.EpsilonGreedy(epsilon=epsilon):
                arms = estimates.argmax(axis=1)
                exploring = np.flatnonzero(rng.uniform(size=size.runs) < epsilon)
                arms[exploring] = rng.integers(size.arms, size=exploring.size)
            case jb.UCB(c=c) if t > size.arms:
                arms = (estimates + np.sqrt(c * c * np.log(t) / counts)).argmax(axis=1)
            case jb.UCB():
                arms = np.full(size.runs, t - 1)
            case jb.GradientBandit():
                weights = np.exp(estimates)
                running = weights.cumsum(axis=1)
                arms = (running > rng.uniform(size=(size.runs, 1)) * running[:, -1:]).argmax(axis=1)
            case _:
                arms = rng.beta(totals + 1, counts - totals + 1).argmax(axis=1)
        cells = row_starts + arms
        rewards = rng.uniform(size=size.runs) < means.take(cells) if binary else rng.normal(means.take(cells))
        regret += gaps.take(cells).mean()
        if isinstance(policy, jb.GradientBandit):
            pushes = policy.step_size * (rewards - (earned / (t - 1) if t > 1 else rewards))
            estimates -= weights * (pushes / running[:, -1])[:, None]
            estimates.ravel()[cells] += pushes
            earned += rewards
        else:
            counts.ravel()[cells] += 1
            totals.ravel()[cells] += rewards
            estimates.ravel()[cells] = totals.take(cells) / counts.take(cells)
    return regret
