"""The named experiments against the figures that others have published. docs/published.md lists them."""

import numpy as np
import pytest

from tests.helpers import assert_within_error, run_named

#: (experiment, policy, step, the published regret, the runs behind it, half of its last digit)
PUBLISHED = [
    ("bernoulli-testbed", "Thompson", 100, 13.8, 5000, 0.05),
    ("bernoulli-testbed", "Thompson", 1000, 27.8, 5000, 0.05),
    ("bernoulli-testbed", "Thompson", 10_000, 45.8, 5000, 0.05),
    ("bernoulli-testbed", "IMED", 100, 15.1, 5000, 0.05),
    ("bernoulli-testbed", "IMED", 1000, 31.9, 5000, 0.05),
    ("bernoulli-testbed", "IMED", 10_000, 51.2, 5000, 0.05),
    ("gaussian-testbed", "Thompson, flat prior", 100, 41.2, 5000, 0.05),
    ("gaussian-testbed", "Thompson, flat prior", 1000, 76.4, 5000, 0.05),
    ("gaussian-testbed", "IMED", 100, 45.1, 5000, 0.05),
    ("gaussian-testbed", "IMED", 1000, 82.1, 5000, 0.05),
    ("two-arms", "Thompson", 20_000, 11.2, 5000, 0.05),
    ("five-arms", "kl-UCB", 10_000, 72, 1000, 0.5),
    ("five-arms", "Thompson", 10_000, 49, 1000, 0.5),
    ("piecewise", "kl-UCB", 5000, 270, 1000, 0.5),
    ("piecewise", "Thompson", 5000, 493, 1000, 0.5),
    ("piecewise", "kl-UCB, window 206", 5000, 177, 1000, 0.5),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", dict.fromkeys(row[0] for row in PUBLISHED))
def test_published_regret(name):
    results = run_named(name)
    for _, policy, step, regret, runs, rounding in (row for row in PUBLISHED if row[0] == name):
        ours = results.sel(policy=policy, step=step)
        their_error = np.hypot(ours["regret_sem"].item() * np.sqrt(results.attrs["runs"] / runs), rounding / np.sqrt(3))
        assert_within_error(ours["regret"].item(), ours["regret_sem"].item(), regret, their_error)


def test_the_tutorials_figures():
    results = run_named("thompson-tutorial", record=[950, 1000])
    # Read off plots, so each is right to half of its last digit.
    by_run = run_named("thompson-tutorial", record=1, warmup=950)["final_regret"].squeeze() / 50
    errors = by_run.std("run", ddof=1) / np.sqrt(by_run.sizes["run"])
    assert np.all(np.abs(by_run.mean("run") - [0.074, 0.003]) <= 0.0005 + 4 * errors)
    assert errors[1] < 0.0001
    assert results["optimal"].sel(policy="Thompson", step=1000) == pytest.approx(0.98, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [  # regret and its standard error, from an independent float64 simulation
        (
            "standard-policies",
            {
                "BetaThompson": (28.38, 0.23),
                "UCB1": (129.7, 0.4),
                "UCB1Tuned": (36.1, 0.3),
                "BayesUCB": (22.4, 0.4),
                "MOSS": (48.4, 0.2),
            },
        ),
        ("gaussian-testbed", {"Thompson, N(0, 1) prior": (69.3, 0.5)}),
    ],
)
def test_regret_on_the_testbeds(name, expected):
    ours = run_named(name, runs=8000, record=1).sel(policy=list(expected), step=1000)
    assert_within_error(ours["regret"].values, ours["regret_sem"].values, *np.transpose(list(expected.values())))
