"""What a class says of itself is not taken on trust once a subclass has changed what it does."""

from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb

MEANS = [0.5, 0.6]
CASES = jb.envs.Associative([MEANS, MEANS])


class Stubborn(jb.EpsilonGreedy):
    def select(self, key, state, obs):
        return jnp.where(obs.t % 2 == 0, 0, super().select(key, state, obs))


class FirstOnly:
    def select(self, key, state, obs):
        return 0


class Mixed(FirstOnly, jb.Exp3):
    pass


class Overruled(FirstOnly, jb.Restarting):
    pass


@pytest.mark.parametrize(
    "policy", [Mixed(), jb.PerCase(Mixed()), jb.Restarting(Mixed(), exploration=0), Overruled(jb.Exp3())]
)
def test_propensities_are_those_of_the_select_that_ran(policy):
    assert jb.log(policy, CASES, steps=6, draws=20)["propensity"].tolist() == [1] * 6


def test_they_are_estimated_where_select_is_partly_inherited():
    propensities = jb.log(Stubborn(1.0), CASES, steps=20, draws=4000)["propensity"]
    np.testing.assert_allclose(propensities, [0.5, 1] * 10, atol=4 * 0.5 / np.sqrt(4000))


def test_they_stay_exact_if_a_subclass_leaves_select_alone_or_states_them_again():
    class Renamed(jb.EpsilonGreedy):
        pass

    class Restated(Stubborn):
        def probabilities(self, state, obs):
            return jnp.where(obs.t % 2 == 0, jnp.eye(2)[0], super().probabilities(state, obs))

    assert jb.log(Renamed(1.0), CASES, steps=4)["propensity"].tolist() == [0.5] * 4
    assert (
        jb.log(jb.PerCase(Restated(1.0)), jb.envs.Associative([MEANS]), steps=4)["propensity"].tolist() == [0.5, 1] * 2
    )


class Own(jb.Environment):
    reward_range: ClassVar = (0, 1)

    def stationary_means(self):
        return jnp.array(MEANS)

    def init(self, key):
        return self.stationary_means()

    def reward(self, key, state, obs, arm):
        return jnp.where(jax.random.uniform(key) < state[arm], 1.0, 0.0)


class Averaged(jb.envs.Bernoulli):
    def reward(self, key, state, obs, arm):
        return jax.random.bernoulli(key, state[arm], (4,)).mean()


class Declared(Own):
    reward_family: ClassVar = "bernoulli"

    def reward(self, key, state, obs, arm):
        return state[arm]


class Laplace(jb.envs.Gaussian):
    def reward(self, key, state, obs, arm):
        return state[arm] + jax.random.laplace(key)


class Noisier(jb.envs.Gaussian):
    reward_family: ClassVar = "gaussian"

    def reward(self, key, state, obs, arm):
        return state[arm] + 3 * jax.random.normal(key)


class Settling(Own):
    def reward(self, key, state, obs, arm):
        return jnp.where(obs.t <= 10, super().reward(key, state, obs, arm), state[arm])


class Drifting(jb.envs.Bernoulli):
    def advance(self, key, state, obs, arm):
        return state[::-1]


def test_so_is_the_posterior_that_select_reads():
    class Reporting(jb.BetaThompson):
        def posterior(self, state):
            return super().posterior(state)._replace(alpha=jnp.array([9.0, 1.0]))

    assert jb.log(Reporting(), CASES, steps=1)["propensity"].item() == pytest.approx(0.5, abs=1e-3)


def test_filling_in_an_abstract_method_changes_no_claim():
    class Base(jb.Environment):
        reward_range: ClassVar = (0, 1)
        stationary_means = Own.stationary_means

    class Filled(Base):
        init, reward = Own.init, Own.reward

    assert jb.theory.lai_robbins(Filled()) == pytest.approx(4.89932, rel=1e-5)


def test_a_users_bernoulli_arms_get_the_bound():
    assert jb.theory.lai_robbins(Own()) == pytest.approx(4.89932, rel=1e-5)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Averaged(MEANS), "does not cover rewards between 0 and 1"),
        (Declared(), "does not cover rewards between 0 and 1"),
        (jb.envs.Delayed(Averaged(MEANS), 2), "does not cover rewards between 0 and 1"),
        (Laplace(MEANS), "must state its own reward_family"),
        (Noisier(MEANS), "known_noise_std"),
        (Settling(), "does not cover rewards between 0 and 1"),
        (Drifting(MEANS), "needs arms with fixed means"),
    ],
)
def test_other_arms_do_not(env, cause, tmp_path):
    with pytest.raises(jb.InputError, match=cause):
        jb.theory.lai_robbins(env)
    jb.save(jb.simulate(jb.UCB(), env, steps=9, runs=2), tmp_path / "results.nc")
    with pytest.raises(jb.InputError, match=cause):
        jb.plot.regret(jb.load(tmp_path / "results.nc"), bounds="lai-robbins")


def test_ucb1s_bound_covers_any_rewards_from_0_to_1_that_come_at_once():
    assert jb.theory.ucb1_bound(Averaged(MEANS), 100) == jb.theory.ucb1_bound(jb.envs.Bernoulli(MEANS), 100)
    with pytest.raises(jb.InputError, match="rewards that come late"):
        jb.theory.ucb1_bound(jb.envs.Delayed(jb.envs.Bernoulli(MEANS), 50), 100)


def test_a_bound_is_not_drawn_from_some_of_the_arms():
    results = jb.simulate(jb.UCB(), jb.envs.Bernoulli([0.1, *MEANS]), steps=9, runs=2)
    with pytest.raises(jb.InputError, match="need all the arms"):
        jb.plot.regret(results.isel(arm=[0, 1]), bounds="lai-robbins")


def test_bounds_on_a_file_of_format_2():
    old = jb.load(Path(__file__).with_name("data") / "format-2.nc")
    line = jb.plot.regret(old.isel(env=0), bounds="lai-robbins").lines[-1]
    assert line.get_ydata()[-1] == pytest.approx(4.89932 * np.log(old.attrs["steps"]), rel=1e-5)
    with pytest.raises(jb.InputError, match="does not cover rewards between 0 and 1"):
        jb.plot.regret(old.isel(env=1), bounds="lai-robbins")
