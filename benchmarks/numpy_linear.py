"""LinUCB and LinThompson in NumPy, vectorised over runs, with Sherman-Morrison updates in float64."""

import numpy as np

import jaxbandit as jb
from benchmarks.work import Job, Size


def numpy_linear_job(policy: jb.LinUCB | jb.LinThompson, size: Size, features: int) -> Job:
    def mean_regret() -> float:
        rng, runs = np.random.default_rng(1), np.arange(size.runs)
        truth = rng.normal(0, features**-0.5, (size.runs, size.arms, features))
        inverses = np.tile(np.eye(features) / policy.ridge, (size.runs, size.arms, 1, 1))
        fits, regret = np.zeros_like(truth), 0.0
        for _ in range(size.steps):
            context = rng.standard_normal((size.runs, features, 1))
            directions = (inverses.reshape(size.runs, -1, features) @ context).reshape(fits.shape)
            means, fitted, spreads = ((each @ context)[..., 0] for each in (truth, fits, directions))
            if isinstance(policy, jb.LinUCB):
                arms = (fitted + policy.alpha * np.sqrt(spreads)).argmax(axis=1)
            else:
                arms = (fitted + policy.noise_std * np.sqrt(spreads) * rng.standard_normal(spreads.shape)).argmax(
                    axis=1
                )
            mean, direction = means[runs, arms], directions[runs, arms]
            gain = direction / (1 + spreads[runs, arms, None])
            fits[runs, arms] += gain * (mean + rng.standard_normal(size.runs) - fitted[runs, arms])[:, None]
            inverses[runs, arms] -= gain[:, :, None] * direction[:, None]
            regret += (means.max(axis=1) - mean).mean()
        return regret

    return Job(size.runs * size.steps, mean_regret)
