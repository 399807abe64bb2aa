"""Policies and environments as users would write them, and shared assertions."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxbandit as jb
from jaxbandit.cli import catalogue
from jaxbandit.cli.experiment import build
from jaxbandit.engine import schedule
from jaxbandit.results.agreement import disagreement

KEY = jb.run_key(0, 0)

#: One of each built-in policy, and each of its code paths, with an environment that suits it.
BUILT_INS = {
    "epsilon": (jb.EpsilonGreedy(), jb.envs.GaussianTestbed(7)),
    "constant step": (jb.EpsilonGreedy(0.2, step_size=0.1), jb.envs.Bernoulli([0.7, 0.5, 0.2])),
    "decaying": (jb.DecayingEpsilonGreedy(), jb.envs.BernoulliTestbed(4)),
    "optimistic": (jb.Optimistic(), jb.envs.Gaussian([0.1, 1.0, -0.3], std=2)),
    "ucb": (jb.UCB(), jb.envs.BernoulliTestbed(5)),
    "gradient": (jb.GradientBandit(), jb.envs.GaussianTestbed(6, mean=4)),
    "inclusive": (jb.GradientBandit(0.4, "inclusive"), jb.envs.BernoulliTestbed(3)),
    "no baseline": (jb.GradientBandit(baseline="none"), jb.envs.GaussianTestbed(3)),
    "beta": (jb.BetaThompson(0.5, 0.5), jb.envs.BernoulliTestbed(5)),
    "gaussian": (jb.GaussianThompson(prior_std=np.inf), jb.envs.GaussianTestbed(5)),
}


#: Those that take a context or an optimiser.
FURTHER_BUILT_INS = {
    "adam": (jb.PolicyGradient(0.03, optax.adam, entropy=0.01), jb.envs.GaussianTestbed(4)),
    "linear preferences": (jb.PolicyGradient(), jb.envs.Logistic(10, 8)),
    "linucb": (jb.LinUCB(), jb.envs.Linear(4, 6, correlation=0.5)),
    "linthompson": (jb.LinThompson(), jb.envs.Logistic(3, 2)),
    "per case": (jb.PerCase(jb.BetaThompson()), jb.envs.Associative(np.linspace(0, 1, 27).reshape(9, 3))),
    "data": (jb.LinUCB(), jb.envs.Classification(np.sin(np.arange(6000)).reshape(-1, 4), np.arange(1500) % 3)),
}
_ZIGZAG = jb.envs.Piecewise([[0.9, 0.1, 0.5], [0.1, 0.9, 0.5]], [20])
#: The baselines of regret studies, and each way to forget.
STANDARD_BUILT_INS = {
    "tuned": (jb.UCB1Tuned(), jb.envs.Gap(0.2, 4)),
    "ucb-v": (jb.UCBV(window=15), _ZIGZAG),
    "moss": (jb.MOSS(), jb.envs.HeavyTailed([0, 1, 0.5])),
    "kl-ucb": (jb.KLUCB(), jb.envs.BernoulliTestbed(4)),
    "kl-ucb, poisson": (jb.KLUCB(c=3), jb.envs.Poisson([0.5, 11, 12])),
    "imed": (jb.IMED(), jb.envs.Exponential([1, 2, 3])),
    "bayes-ucb": (jb.BayesUCB(), jb.envs.BernoulliTestbed(3)),
    "bayes-ucb, normal": (jb.BayesUCB(discount=0.9), jb.envs.RandomWalk(4, 0.2)),
    "bayes greedy": (jb.BayesGreedy(), jb.envs.BernoulliTestbed(3)),
    "discounted": (jb.BetaThompson(discount=0.9), _ZIGZAG),
    "uniform": (jb.Uniform(), jb.envs.GaussianTestbed(3)),
    "softmax": (jb.Softmax(0.3), jb.envs.GaussianTestbed(4)),
    "commit": (jb.ExploreThenCommit(3), jb.envs.BernoulliTestbed(3)),
    "elimination": (jb.SuccessiveElimination(0.3), jb.envs.GaussianTestbed(4)),
    "top two": (jb.TopTwoThompson(redraws=4), jb.envs.BernoulliTestbed(3)),
    "information": (jb.InformationDirected(6), jb.envs.GaussianTestbed(3)),
    "exp3": (jb.Exp3(), jb.envs.RewardTable(np.sin(np.arange(9000)).reshape(-1, 3) ** 2)),
    "exp3.s": (jb.Exp3S(), _ZIGZAG),
    "tsallis": (jb.TsallisINF(), jb.envs.BernoulliTestbed(4)),
    "late": (jb.Exp3(), jb.envs.Delayed(jb.envs.BernoulliTestbed(3), 9, 20)),
    "late at random": (jb.Restarting(jb.UCB(0.5), threshold=3), jb.envs.Delayed(_ZIGZAG, 3, 2, "geometric")),
    "restarting": (jb.Restarting(jb.UCB(0.5), threshold=3), _ZIGZAG),
}
FURTHER_BUILT_INS |= STANDARD_BUILT_INS
ALL_BUILT_INS = BUILT_INS | FURTHER_BUILT_INS


class Optimist(jb.Policy):
    bonus: float = 1.0

    def init(self, key, spec):
        return jnp.zeros(spec.arms), jnp.zeros(spec.arms)

    def select(self, key, state, obs):
        pulls, total = state
        return jb.argmax(key, (total + self.bonus) / (pulls + 1))

    def update(self, key, state, obs, arm, reward):
        pulls, total = state
        return pulls.at[arm].add(1), total.at[arm].add(reward)


class Stateless(jb.Policy):
    def init(self, key, spec):
        return None

    def update(self, key, state, obs, arm, reward):
        return state


class Always(Stateless):
    arm: int = 0

    def select(self, key, state, obs):
        return self.arm


def choosing(choose):
    """Return a policy that picks ``choose(key, t)``."""

    class Scripted(Stateless):
        def select(self, key, state, obs):
            return choose(key, obs.t)

    return Scripted()


def slow_but(names, *quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def cut_finely(monkeypatch, most_steps=13):
    chunk_from = schedule.chunk_from
    monkeypatch.setattr(
        schedule, "chunk_from", lambda *arguments: chunk_from(*arguments[:-1], arguments[-1] and most_steps)
    )


def run_named(name, **overrides):
    experiment = build({**catalogue.read(catalogue.named()[name]), **overrides})
    return jb.simulate(experiment.policies, experiment.envs, **experiment.arguments).isel(env=0)


def after(policy, arms, history):
    """Return the state after a list of (arm, reward)."""
    state = policy.init(KEY, jb.Spec(arms=arms, steps=1000))
    update = jax.jit(type(policy).update)
    for t, (arm, reward) in enumerate(history, 1):
        state = update(policy, KEY, state, jb.Observation(t=t), arm, float(reward))
    return state


def over_runs(function, runs):
    """Return ``function(key)`` for many keys."""
    return jax.device_get(jax.jit(jax.vmap(lambda run: function(jb.run_key(0, run))))(jnp.arange(runs)))


def assert_shares(choices, expected):
    expected = np.array(expected)
    shares = np.bincount(choices, minlength=len(expected)) / len(choices)
    assert_within_error(shares, np.sqrt(expected * (1 - expected) / len(choices)), expected)


def assert_within_error(value, error, expected, its_error=0.0):
    """Check agreement within four combined standard errors."""
    assert np.all(np.abs(np.asarray(value) - expected) <= 4 * np.hypot(error, its_error)), (value, error, expected)


def assert_engines_agree(*pair, **options):
    assert disagreement(lambda engine: jb.simulate(*pair, engine=engine, **options)) is None
