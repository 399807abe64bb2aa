"""``jax.grad`` of probabilities and of rollouts, against finite differences."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandit as jb
from jaxbandit.engine.step import spec_of
from tests.helpers import ALL_BUILT_INS, KEY, Optimist, slow_but

COINS, NORMAL = jb.envs.Bernoulli([0.2, 0.5, 0.8]), jb.envs.Gaussian([0, 1, 0.5])
CASES = {name: pair for name, pair in ALL_BUILT_INS.items() if hasattr(pair[0], "probabilities")} | {
    "uniform prior": (jb.BetaThompson(), COINS),
    "uneven prior": (jb.BetaThompson(2, 3, window=3), COINS),
    "normal prior": (jb.GaussianThompson(0.2, 2, discount=0.8), NORMAL),
    "top two, normal": (jb.TopTwoThompson(), NORMAL),
    "given rates": (jb.Exp3S(0.2, 0.1), COINS),
    "reduced": (jb.TsallisINF("reduced"), COINS),
    "wrapped": (jb.Restarting(jb.Softmax(0.5, 0.2)), COINS),
}
#: Whole rewards give equal Beta parameters and totals of exactly 0. The first is the one that is varied.
REWARDS = np.array([[0.6, 0, 1, 1, 0, 0, 1, 1, 1], np.linspace(0.9, 0.1, 9) ** 2])


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64():
        yield


def probabilities_after(policy, env):
    """Return a function of the float settings and a change to the first reward, and where that is evaluated."""
    spec = dataclasses.replace(spec_of(env, 100), noise_std=env.known_noise_std())
    settings, rest = eqx.partition(policy, lambda leaf: type(leaf) is float)
    values, structure = jax.tree.flatten(settings)
    context = None if spec.features is None else jnp.eye(spec.features)[0]

    @jax.jit
    def function(point, rewards, count):
        varied = eqx.combine(jax.tree.unflatten(structure, list(point[:-1])), rest)

        def learn(state, t):
            reward = rewards[t] + point[-1] * (t == 0)
            after = varied.update(KEY, state, jb.Observation(t + 1, context), t % spec.arms, reward)
            return jax.tree.map(lambda old, new: jnp.where(t < count, new, old), state, after), None

        state, _ = lax.scan(learn, varied.init(KEY, spec), jnp.arange(rewards.size, dtype=np.int32))
        return varied.probabilities(state, jb.Observation(count + 1, context))

    return function, np.array([*values, 0.0])


@pytest.mark.parametrize("name", slow_but(CASES, "uniform prior", "gaussian", "tsallis"))
def test_probabilities(name):
    function, point = probabilities_after(*CASES[name])
    slopes = jax.jit(jax.jacrev(function))
    for history in ((rewards, count) for rewards in REWARDS for count in (0, 1, 3, 9)):
        found = np.asarray(slopes(point, *history))
        assert np.isfinite(found).all()
        for column, step in zip(found.T, 1e-6 * np.eye(point.size), strict=True):
            change = function(point + step, *history) - function(point - step, *history)
            if np.abs(change).max() < 1e-3:  # a broken tie is a jump, and has no derivative
                np.testing.assert_allclose(column, change / 2e-6, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_a_reward_at_the_end_of_its_range(reward):
    function, point = probabilities_after(*CASES["uniform prior"])
    inward = np.array([0, 0, 1e-7 * (1 - 2 * reward)])
    history = np.array([reward]), 1
    change = function(point + inward, *history) - function(point, *history)
    np.testing.assert_allclose(jax.jacrev(function)(point, *history)[:, -1], change / inward[-1], rtol=1e-3)


@pytest.mark.parametrize("lateness", [(3, 1, "fixed"), (2, 5, "fixed"), (2, 2, "geometric")])
def test_a_rollout_whose_rewards_come_late(lateness):
    def learnt(settings):
        env = jb.envs.Delayed(jb.envs.Gaussian(jnp.array([0, 1, 0.5]) * settings[1]), *lateness)
        trace = jb.rollout(jb.GradientBandit(settings[0]), env, KEY, 25)
        return jnp.sum(trace.state.preferences**2) + trace.reward.sum()

    point, quickly = np.array([0.3, 1.5]), jax.jit(learnt)
    expected = [(quickly(point + step) - quickly(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert np.abs(expected).min() > 0.1
    np.testing.assert_allclose(jax.grad(learnt)(point), expected, rtol=1e-6)


def test_forward_mode_through_delays():
    def earned(mean):
        return jb.rollout(Optimist(), jb.envs.Delayed(jb.envs.Gaussian([mean]), 4), KEY, 9).state[1][0]

    assert jax.jacfwd(earned)(0.5) == 5
