"""The benchmarks' rivals must play the same game as jaxbandit, or racing them would mean nothing.

``.ci/run`` leaves out those marked `slow`, which compile a rival. Run them all with ``pytest benchmarks -m ""``.
"""

import functools
import importlib
import math
import os

import numpy as np
import optax
import pytest
from scipy import optimize, special

import jaxbandit as jb
from benchmarks.rivals import formulas, with_jax, with_numpy
from benchmarks.rivals.problems import problem_for
from jaxbandit import envs

STEPS, RUNS, OUR_RUNS = 100, 4000, 20_000
COINS, BELLS, MEANS = envs.BernoulliTestbed(4), envs.GaussianTestbed(4, mean=0.5, std=1.5), [0.3, 0.8, 0.5]
ROWS = np.random.default_rng(0).normal(size=(STEPS + 20, 3))

ON_BOTH_TESTBEDS = {
    "epsilon": jb.EpsilonGreedy(),
    "gradient": jb.GradientBandit(0.3),
    "softmax": jb.Softmax(0.2),
    "ucb": jb.UCB(),
    "klucb": jb.KLUCB(),
    "imed": jb.IMED(),
    "bayes ucb": jb.BayesUCB(),
    "bayes greedy": jb.BayesGreedy(),
    "gaussian thompson": jb.GaussianThompson(0.5, 2.0, 0.7),
    "top two": jb.TopTwoThompson(0.6, redraws=4),
    "information": jb.InformationDirected(8),
    "restarting": jb.Restarting(jb.UCB(0.5), threshold=2.0, exploration=0.1),
}
ON_COINS = {
    "decaying": jb.DecayingEpsilonGreedy(decay=0.1),
    "optimistic": jb.Optimistic(2.0),
    "policy gradient": jb.PolicyGradient(0.5, baseline="inclusive"),
    "tuned": jb.UCB1Tuned(),
    "ucbv": jb.UCBV(zeta=1.0),
    "moss": jb.MOSS(),
    "beta thompson": jb.BetaThompson(1.0, 3.0),
    "uniform": jb.Uniform(),
    "commit": jb.ExploreThenCommit(5),
    "elimination": jb.SuccessiveElimination(0.4),
    "exp3": jb.Exp3(),
    "exp3s": jb.Exp3S(0.3),
    "tsallis": jb.TsallisINF(),
    "window": jb.UCB(0.7, window=20),
    "discount": jb.UCB(0.7, discount=0.95),
}
FOR_UCB = {
    "bernoulli": envs.Bernoulli(MEANS),
    "gaussian": envs.Gaussian(MEANS, std=0.5),
    "gap": envs.Gap(0.2, 3),
    "poisson": envs.Poisson([1.0, 3.0, 2.0]),
    "exponential": envs.Exponential(MEANS),
    "heavy tails": envs.HeavyTailed(MEANS, scale=0.5),
    "walk": envs.RandomWalk(3, 0.1),
    "piecewise": envs.Piecewise([MEANS, [0.9, 0.1, 0.5]], [40]),
    "table": envs.RewardTable(ROWS + MEANS),
}
PAIRS = {
    **{f"{name}, coins": (policy, COINS) for name, policy in (ON_BOTH_TESTBEDS | ON_COINS).items()},
    **{f"{name}, bells": (policy, BELLS) for name, policy in ON_BOTH_TESTBEDS.items()},
    **{f"ucb, {name}": (jb.UCB(), env) for name, env in FOR_UCB.items()},
    "cold softmax, bells": (jb.Softmax(0.002, step_size=0.5), BELLS),
    "linucb, linear": (jb.LinUCB(0.5, 2.0), envs.Linear(3, 2, 0.5, correlation=0.5)),
    "linthompson, logistic": (jb.LinThompson(0.5), envs.Logistic(3, 2)),
    "linucb, classification": (jb.LinUCB(), envs.Classification(ROWS, (ROWS + MEANS).argmax(axis=1))),
    "per case, associative": (jb.PerCase(jb.UCB(0.7)), envs.Associative([MEANS, [0.9, 0.1, 0.5]])),
}
IN_SMPYBANDITS = ["ucb", "window", "ucbv", "moss", "klucb", "bayes ucb", "beta thompson", "uniform", "exp3", "exp3s"]


@functools.cache
def ours(name):
    results = jb.simulate(*PAIRS[name], steps=STEPS, runs=OUR_RUNS, record=1)
    regrets = results["final_regret"].values.astype(float)
    return regrets.mean(), regrets.std(ddof=1)


def assert_agrees(rival, name, runs):
    mean, spread = ours(name)
    theirs = rival.job(*PAIRS[name], runs=runs, steps=STEPS)()
    assert theirs == pytest.approx(mean, abs=4 * spread * math.sqrt(1 / runs + 1 / OUR_RUNS))


HEADLINE = ["epsilon, bells", "ucb, bells", "gradient, bells", "beta thompson, coins", "klucb, coins"]


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        pytest.param(name, tool, marks=() if tool == "numpy" or name in HEADLINE else pytest.mark.slow)
        for name in PAIRS
        for tool in ("numpy", "numba", "jax")
    ],
)
def test_mean_regret_agrees(name, tool):
    pytest.importorskip(tool)
    rival, runs = importlib.import_module(f"benchmarks.rivals.with_{tool}"), RUNS
    if (tool, name) == ("jax", "bayes ucb, coins"):
        assert rival.job(*PAIRS[name], runs=runs, steps=STEPS) is None
        return
    if name == "bayes ucb, coins" or (tool == "jax" and name in ("top two, coins", "information, coins")):
        runs = 500  # Beta quantiles are slow, and so are JAX's Beta draws
    assert_agrees(rival, name, runs)


@pytest.mark.skipif(not os.environ.get("SMPYBANDITS_PYTHON"), reason="SMPYBANDITS_PYTHON is not set")
@pytest.mark.parametrize("name", IN_SMPYBANDITS)
def test_smpybandits_agrees(name):
    assert_agrees(importlib.import_module("benchmarks.rivals.with_smpybandits"), f"{name}, coins", runs=300)


def test_jax_averages_over_a_list_of_settings():
    sweep = [jb.EpsilonGreedy(0.05), jb.EpsilonGreedy(0.5)]
    apart = [with_jax.job(policy, BELLS, runs=200, steps=STEPS)() for policy in sweep]
    assert with_jax.job(sweep, BELLS, runs=200, steps=STEPS)() == pytest.approx(np.mean(apart), rel=1e-3)


@pytest.mark.parametrize(
    ("policy", "env"),
    [
        (jb.EpsilonGreedy(optax.linear_schedule(1, 0, 10)), COINS),
        (jb.PolicyGradient(optimizer=optax.adam), COINS),
        (jb.TsallisINF("reduced"), COINS),
        (jb.MOSS(window=10), COINS),
        (jb.Restarting(jb.MOSS()), COINS),
        (jb.LinUCB(), COINS),
        (jb.Exp3(), BELLS),
        (jb.KLUCB(), FOR_UCB["poisson"]),
    ],
)
def test_settings_are_refused_and_not_ignored(policy, env):
    assert with_numpy.job(policy, env, runs=1, steps=1) is None


def test_the_kl_index_is_accurate():
    def exact(p, budget):
        def excess(q):
            return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - budget

        return 1.0 if p == 1 or excess(1 - 1e-12) < 0 else optimize.brentq(excess, p, 1 - 1e-12)

    rule = formulas.index_of(np, special, jb.KLUCB(), problem_for(jb.KLUCB(), COINS, STEPS))
    for pulls in (1, 2, 3, 5, 10, 30, 100, 10**4, 10**7):
        few = np.geomspace(1, pulls, 20).round()
        totals = np.union1d(few, pulls - few)
        for budget in np.geomspace(math.log(pulls + 1), 40, 6):
            wanted = [exact(total / pulls, budget / pulls) for total in totals]
            assert rule.score(rule.prepare(pulls, totals), budget) == pytest.approx(wanted, abs=1e-6)
