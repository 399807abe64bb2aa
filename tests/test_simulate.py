"""The arguments of simulate, and the Dataset that it returns."""

import json
import threading

import jax
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.fuse import Call
from tests.helpers import Always, Optimist

ENV = jb.envs.Bernoulli([0.2, 0.5, 0.8])


def simulate(policies=jb.UCB(), envs=ENV, **options):  # noqa: B008 (policies are frozen)
    return jb.simulate(policies, envs, **{"steps": 11, "runs": 7, **options})


def test_layout():
    results = simulate([jb.UCB(), *jb.sweep(jb.EpsilonGreedy, epsilon=[0.3, 0.1, 0.2])], quantiles=(0.1, 0.5), seed=4)
    assert dict(results.sizes) == {"env": 1, "policy": 4, "step": 11, "quantile": 2, "run": 7, "arm": 3}
    assert results["regret_quantiles"].dims == ("env", "policy", "quantile", "step")
    assert results["step"].values.tolist() == list(range(1, 12))
    assert (results.attrs["seed"], results.attrs["engine"]) == (4, "fused")
    assert json.loads(results.attrs["versions"])["jax"] == jax.__version__
    specification = json.loads(results.attrs["specification"])
    assert specification["envs"][0]["settings"] == {"means": [0.2, 0.5, 0.8]}
    assert specification["policies"][2]["settings"] == {"epsilon": 0.1, "initial_value": 0} | dict.fromkeys(
        ("step_size", "discount", "window")
    )
    assert (specification["steps"], specification["runs"]) == (11, 7)


def test_policies_stay_in_the_order_given_though_kernels_group_them():
    results = simulate([Always(2), jb.UCB(), Always(0), jb.UCB(), Always(2)])
    assert results["policy"].values.tolist() == [
        *("Always(arm=2)", "UCB(c=1.414214)", "Always(arm=0)", "UCB(c=1.414214) #2", "Always(arm=2) #2")
    ]
    assert results["pulls"].values[0, ::2, 2].tolist() == [11, 0, 11]


def test_a_setting_is_selected_by_the_value_typed():
    policies = [*jb.sweep(jb.EpsilonGreedy, epsilon=[0.01, 0.03, 1]), jb.GradientBandit(baseline="none"), Optimist(2)]
    results = simulate(policies, jb.sweep(jb.envs.GaussianTestbed, arms=[2, 4]))
    assert results.sel(epsilon=0.03)["policy"] == "EpsilonGreedy(epsilon=0.03)"
    assert results.sel(baseline="none")["policy_class"] == "GradientBandit"
    assert results.sel(bonus=2, arms=4)["pulls"].sum() == pytest.approx(11)
    assert np.isnan(results.sel(arms=2)["pulls"][:, 2:]).all()


def test_settings_whose_names_clash_are_prefixed():
    class Noisy(Always):
        std: float = 3.0

    results = simulate(Noisy(1), jb.envs.Gaussian([0, 1], std=2))
    assert (results["policy_std"], results["env_std"], results["policy_arm"]) == (3, 2, 1)


def test_own_labels():
    results = simulate({"mine": jb.UCB()}, {"easy": ENV})
    assert (results["policy"], results["env"]) == ("mine", "easy")


@pytest.mark.parametrize(
    ("record", "steps"), [(1, [11]), (99, range(1, 12)), ([9, 2, 2], [2, 9]), (np.array([11]), [11])]
)
def test_record(record, steps):
    results = simulate(record=record)
    assert results["step"].values.tolist() == list(steps)
    np.testing.assert_array_equal(results["regret"], simulate()["regret"].sel(step=list(steps)))


def test_more_records_than_one_call_holds(engine):
    results = simulate(Always(0), steps=5000, record=5000, engine=engine)
    np.testing.assert_allclose(results["regret"].squeeze(), 0.6 * np.arange(1, 5001), rtol=1e-6)


def test_one_run_one_step_one_arm(engine):
    results = simulate(envs=jb.envs.Bernoulli([1]), steps=1, runs=1, engine=engine).squeeze()
    assert (results["reward"], results["regret"], results["optimal"]) == (1, 0, 1)
    assert np.isnan(results["reward_sem"])


def test_progress_rises_to_the_total():
    reports = []
    simulate([jb.UCB(), jb.EpsilonGreedy()], steps=1e3, runs=3000, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert reports[-1] == (6_000_000, 6_000_000)


def test_an_interruption_stops_the_work(monkeypatch):
    calls, launch = [], Call._launch
    monkeypatch.setattr(
        Call, "_launch", lambda *arguments: calls.append(threading.current_thread()) or launch(*arguments)
    )

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(steps=10**9, runs=10**5, progress=interrupt)  # days of work, unless it stops
    assert calls
    for thread in set(calls):
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs must be a whole number"),
        ({"runs": True}, "runs must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"steps": np.nan}, "steps must be a whole number"),
        ({"steps": 2**31}, "steps must be a whole number from 1 to 2,147,483,646"),
        ({"seed": -1}, "seed must be"),
        ({"seed": 2**80}, "seed must be"),
        ({"seed": jax.random.key(0)}, "seed must be"),
        ({"engine": "fuse"}, "did you mean 'fused'"),
        ({"record": 0}, "record must be a whole number from 1 to 1,000,000, not 0"),
        ({"record": []}, "record must list"),
        ({"record": [0, 5]}, "each step in record must be a whole number from 1 to 11"),
        ({"quantiles": [5, 95]}, "quantiles must be at least 0 and at most 1"),
        ({"progress": "yes"}, "progress must be True, False or a function"),
        ({"threads": 0}, "threads must be"),
        ({"policies": []}, "policies is empty"),
        ({"policies": jb.UCB}, "UCB is a class; call it"),
        ({"policies": ENV}, "policies: expected a jb.Policy, not Bernoulli"),
        ({"policies": [jb.sweep(jb.UCB, c=[1])]}, "expected a jb.Policy, not list"),
        ({"policies": Always(2**40)}, "arm does not fit in int32"),
        ({"envs": [0.1, 0.2]}, "envs: expected a jb.Environment"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(jb.InputError, match=message):
        simulate(**options)
