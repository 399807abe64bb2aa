"""Randomness depends on (seed, run, step, purpose) alone, and one engine always gives the same bits."""

import jax
import numpy as np
import pytest
import xarray as xr

import jaxbandit as jb
from jaxbandit.engine import cpu
from jaxbandit.fuse.arrays import UNROLL_LIMIT
from jaxbandit.results.agreement import difference
from tests.helpers import (
    ALL_BUILT_INS,
    BUILT_INS,
    Always,
    Optimist,
    assert_engines_agree,
    cut_finely,
    slow_but,
)

POLICY, ENV = BUILT_INS["epsilon"]
TOTALS = ["final_regret", "total_reward", "optimal_pulls"]


def simulate(policies=POLICY, envs=ENV, **options):
    return jb.simulate(policies, envs, **{"steps": 300, "runs": 100, **options})


#: tests/test_conformance.py compares the engines on the last policy of each class, and on every environment.
LAST_OF_A_CLASS = {type(policy): name for name, (policy, _) in ALL_BUILT_INS.items()}.values()
COMPARED_HERE = [name for name in ALL_BUILT_INS if name in BUILT_INS or name not in LAST_OF_A_CLASS]


@pytest.mark.parametrize("name", slow_but(COMPARED_HERE, "epsilon", "ucb", "gradient"))
def test_the_engines_play_the_same_runs(name):
    assert_engines_agree(*ALL_BUILT_INS[name], runs=301, steps=300, quantiles=[0.3])


@pytest.mark.parametrize("name", ["epsilon", "ucb", "gradient", "beta", "gaussian"])
@pytest.mark.slow
def test_the_engines_agree_when_arms_are_too_many_for_registers(name):
    policy, env = BUILT_INS[name][0], jb.envs.BernoulliTestbed(UNROLL_LIMIT * 4 + 1)
    assert_engines_agree(policy, env, steps=200, runs=100)


def test_curves_are_the_statistics_of_the_rollouts(engine):
    runs, recorded = 77, np.array([1, 2, 50, 299])
    traces = jax.jit(jax.vmap(lambda run: jb.rollout(POLICY, ENV, jb.run_key(5, run), 300)))(np.arange(runs))
    results = simulate(runs=runs, seed=5, engine=engine, record=recorded, quantiles=[0.9, 0.25]).squeeze()
    for name in ("regret", "reward", "optimal"):
        values = np.asarray(getattr(traces, name), float).cumsum(1)[:, recorded - 1]
        if name == "regret":
            np.testing.assert_allclose(results["regret_quantiles"], np.quantile(values, [0.9, 0.25], axis=0), rtol=1e-5)
        else:
            values = np.diff(values, prepend=0) / np.diff(recorded, prepend=0)
        np.testing.assert_allclose(results[name], values.mean(0), atol=1e-6, rtol=1e-5)
        np.testing.assert_allclose(results[f"{name}_sem"], values.std(0, ddof=1) / np.sqrt(runs), rtol=1e-5)
    pulls = (np.asarray(traces.arm)[..., None] == np.arange(7)).sum(1)
    np.testing.assert_allclose(results["pulls"], pulls.mean(0))
    np.testing.assert_allclose(results["pulls_sem"], pulls.std(0, ddof=1) / np.sqrt(runs))
    np.testing.assert_allclose(results["final_regret"], traces.regret.sum(1), rtol=1e-5)


def test_adding_runs_or_steps_changes_no_run(engine):
    small, large = simulate(runs=5, engine=engine), simulate(runs=3000, engine=engine)
    xr.testing.assert_equal(small[TOTALS], large[TOTALS].isel(run=slice(5)))
    longer = simulate(runs=5, steps=400, engine=engine)
    xr.testing.assert_equal(small["regret"], longer["regret"].sel(step=small["step"]))


def test_adding_policies_and_environments_changes_no_bit(engine):
    alone = simulate(engine=engine)
    crowded = simulate([jb.EpsilonGreedy(0.5), POLICY, jb.UCB()], [jb.envs.GaussianTestbed(7, 2), ENV], engine=engine)
    for name in alone.data_vars:
        np.testing.assert_array_equal(crowded[name][1, 1], alone[name][0, 0])


def test_threads_change_no_bit(engine):
    one, many = (simulate(runs=20_000 if engine == "fused" else 1000, engine=engine, threads=n) for n in (1, 5))
    xr.testing.assert_identical(one, many)


class Wanderer(Optimist):
    """Keeps a key and a flag in its state, which must survive from one chunk to the next."""

    def init(self, key, spec):
        return super().init(key, spec), key, False

    def select(self, key, state, obs):
        return jax.lax.select(state[2], jax.random.randint(state[1], (), 0, 7), super().select(key, state[0], obs))

    def update(self, key, state, obs, arm, reward):
        return super().update(key, state[0], obs, arm, reward), jax.random.split(state[1])[0], ~state[2]


def test_cutting_time_into_chunks_changes_no_bit(engine, monkeypatch, fresh_engines):
    options = {"record": [3, 40, 41, 290], "quantiles": [0.5], "engine": engine}
    whole = simulate(Wanderer(), **options)
    fresh_engines()
    cut_finely(monkeypatch)
    xr.testing.assert_identical(simulate(Wanderer(), **options), whole)


@pytest.mark.parametrize("lanes", [1, 4, 16])
def test_the_lane_count_changes_no_run(lanes, monkeypatch, fresh_engines):
    usual, kernel_for = simulate(*BUILT_INS["beta"]), cpu.cpu_kernel
    fresh_engines()
    monkeypatch.setattr(cpu, "cpu_kernel", lambda *arguments: kernel_for(*arguments, lanes=lanes))
    other = simulate(*BUILT_INS["beta"])
    xr.testing.assert_equal(other[TOTALS], usual[TOTALS])
    xr.testing.assert_allclose(other, usual)


def test_policies_meet_the_same_noise():
    results = simulate([Always(0), Always(2), POLICY], jb.envs.Gaussian([0, 1, 2]))
    noise = (results["total_reward"] + results["final_regret"] - 2 * 300).squeeze()
    assert noise.std() > 10
    np.testing.assert_allclose(noise[1:], noise[[0, 0]], atol=1e-3)


def test_seeds_share_no_runs():
    rewards = np.concatenate([simulate(seed=seed)["total_reward"].values.ravel() for seed in (0, 1, 2**32, 2**63 - 1)])
    assert np.unique(rewards).size == rewards.size


@pytest.mark.parametrize("name", ["epsilon", "ucb", "gradient", "beta", "gaussian"])
@pytest.mark.slow
def test_float64_plays_the_same_runs(name, engine):
    single = simulate(*BUILT_INS[name])
    with jax.enable_x64():
        double = simulate(*BUILT_INS[name], engine=engine)
    assert (single.attrs["precision"], double.attrs["precision"]) == ("float32", "float64")
    assert (double["final_regret"] != double["final_regret"].astype(np.float32)).any()
    assert difference(single, double) is None
