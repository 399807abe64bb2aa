"""Users' states: edited in place, holding functions, and kept in float32 through long runs."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from jax import lax

import jaxbandit as jb
from jaxbandit.engine.widening import MOST_FLOAT32_STEPS
from jaxbandit.results.agreement import difference
from tests.engine.test_user_code import Windowed
from tests.helpers import KEY, Always, Optimist, Stateless, cut_finely

ENV = jb.envs.Bernoulli([0.2, 0.5, 0.8])
LONG = MOST_FLOAT32_STEPS + 1


class Rotting(jb.Environment):
    """The last arm starts best by 1, and loses 1/8 with each pull."""

    arms: int = jb.setting(static=True)

    def init(self, key):
        return {"means": jnp.zeros(self.arms).at[-1].set(1), "unused": [0]}

    def expected_rewards(self, state, obs):
        return state["means"]

    def reward(self, key, state, obs, arm):
        return state["means"][arm]

    def advance(self, key, state, obs, arm):
        state["means"] = state["means"].at[arm].add(-1 / 8)
        return state


@pytest.mark.parametrize("arms", [3, 24, 25, 200])
def test_a_state_that_advance_edits_in_place(arms, engine):
    results = jb.simulate(Always(arms - 1), Rotting(arms), steps=12, runs=2, record=1, engine=engine).squeeze()
    assert (results["regret"], results["optimal"]) == ((1 + 2 + 3) / 8, 9 / 12)


class InPlace(jb.Policy):
    def init(self, key, spec):
        return {"pulls": jnp.zeros(spec.arms), "total": jnp.zeros(spec.arms)}

    def select(self, key, state, obs):
        return jb.argmax(key, (state["total"] + 1) / (state["pulls"] + 1))

    def update(self, key, state, obs, arm, reward):
        state["pulls"], state["total"] = state["pulls"].at[arm].add(1), state["total"].at[arm].add(reward)
        return state


def test_a_policy_that_updates_in_place_inside_wrappers():
    late = jb.envs.Delayed(jb.envs.Piecewise([[0.9, 0.1], [0.1, 0.9]], [30]), 9)
    wrapped = [jb.Restarting(policy, threshold=2) for policy in (InPlace(), Optimist())]
    regrets = jb.simulate(wrapped, late, steps=200, runs=50)["final_regret"].squeeze()
    np.testing.assert_array_equal(regrets[0], regrets[1])


def test_an_edit_that_would_be_lost_is_an_error():
    class Counting(InPlace):
        def select(self, key, state, obs):
            state["pulls"] += 1
            return 0

    class Wearing(Rotting):
        def reward(self, key, state, obs, arm):
            return self.advance(key, state, obs, arm)["means"][arm]

    with pytest.raises(jb.InputError, match=r"Counting\.select edits the state, which only update can change"):
        jb.simulate(Counting(), ENV, steps=5, runs=2)
    with pytest.raises(jb.InputError, match=r"Wearing\.reward edits the state, which only advance can change"):
        jb.simulate(jb.UCB(), Wearing(3), steps=5, runs=2)


class Networked(jb.Policy):
    def init(self, key, spec):
        return eqx.nn.MLP(1, spec.arms, 4, 1, key=key)

    def select(self, key, network, obs):
        return jax.random.categorical(key, 8 * network(jnp.ones(1)))

    def update(self, key, network, obs, arm, reward):
        slopes = eqx.filter_grad(lambda each: (each(jnp.ones(1))[arm] - reward) ** 2)(network)
        return eqx.apply_updates(network, jax.tree.map(lambda slope: -0.05 * slope, slopes))


@pytest.mark.parametrize(
    "pair",
    [(Networked(), ENV), (jb.PerCase(Networked()), jb.envs.Delayed(jb.envs.Associative([[0.2, 0.5, 0.8]] * 2), 3))],
    ids=["alone", "wrapped and late"],
)
def test_a_network_as_the_state(pair):
    results = jb.simulate(*pair, steps=400, runs=200).squeeze()
    assert results.attrs["engine"] == "fused"
    assert results["pulls"][2] > 200


def test_a_rollout_gives_back_a_network_that_can_be_called():
    assert jb.rollout(Networked(), ENV, KEY, 3).state(jnp.ones(1)).shape == (3,)


def test_and_a_text_that_can_be_compared():
    class Named(Always):
        def init(self, key, spec):
            return {"mode": "greedy"}

    assert jb.rollout(Named(), ENV, KEY, 1).state == {"mode": "greedy"}


def test_an_object_that_jax_cannot_look_inside_is_refused():
    class Counts:
        pass

    class Opaque(Always):
        def init(self, key, spec):
            return {"counts": Counts()}

    with pytest.raises(jb.InputError, match=r"Opaque\.init: state\['counts'\] is a Counts.*NamedTuple"):
        jb.simulate(Opaque(), ENV, steps=5, runs=2)


class Record(NamedTuple):
    count: jax.Array
    totals: jax.Array


#: Ways to add a reward to the first of some totals.
ADDITIONS = {
    "scatter": lambda totals, reward, t: totals.at[0 * t].add(reward),
    "one-hot": lambda totals, reward, t: totals + reward * jax.nn.one_hot(0 * t, totals.size),
    "branch": lambda totals, reward, t: lax.cond(t > 0, lambda: totals.at[0].add(reward), lambda: 0 * totals),
    "loop": lambda totals, reward, t: lax.fori_loop(0, 2 + 0 * t, lambda _, x: x.at[0].add(reward / 2), totals),
    "matrix": lambda totals, reward, t: (jnp.eye(totals.size) @ totals + reward).astype(np.float32),
}


def auditing(add, size=3):
    class Auditing(jb.Policy):
        """It leaves arm 0 as soon as its own count or mean is wrong."""

        def init(self, key, spec):
            return Record(jnp.float32(2**24 - 1000), jnp.zeros(size, np.float32))

        def select(self, key, state, obs):
            pulls = state.count - (2**24 - 1000)
            is_right = (pulls == obs.t - 1) & (jnp.abs(state.totals[0] - np.float32(0.1) * pulls) <= 1e-6 * pulls)
            return jb.argmax(key, jnp.array([1.0, 0.5]) * is_right + jnp.array([0, 0.1]))

        def update(self, key, state, obs, arm, reward):
            return Record(state.count + 1, add(state.totals, reward, obs.t))

    return Auditing()


TENTHS = jb.envs.Gaussian([0.1, 0], std=0)


@pytest.mark.parametrize(("name", "size"), [*((name, 3) for name in ADDITIONS), ("scatter", 30)])
def test_a_long_run_keeps_users_sums_right(name, size, engine):
    results = jb.simulate(auditing(ADDITIONS[name], size), TENTHS, steps=LONG, runs=1, record=1, engine=engine)
    assert results["optimal_pulls"].item() == LONG


def test_the_audit_does_fail_in_float32():
    assert jb.simulate(auditing(ADDITIONS["scatter"]), TENTHS, steps=LONG - 1, runs=1)["optimal_pulls"].item() < 1002


def test_so_do_wrappers_delays_and_rollouts():
    policy = auditing(ADDITIONS["scatter"])
    wrapped = jb.Restarting(policy, exploration=0, noise_std=1)
    assert jb.simulate(wrapped, TENTHS, steps=LONG, runs=1)["optimal_pulls"].item() == LONG
    assert jb.rollout(policy, TENTHS, KEY, LONG).optimal.all()
    traces = jax.jit(jax.vmap(lambda run: jb.rollout(Optimist(), jb.envs.Delayed(TENTHS, 2), jb.run_key(0, run), LONG)))
    pulls, totals = traces(jnp.arange(2)).state
    assert totals.dtype == np.float32
    np.testing.assert_allclose(totals[:, 0], 0.1 * pulls[:, 0], rtol=1e-6)


def test_so_does_an_environment_that_keeps_time():
    class Clock(jb.Environment):
        def init(self, key):
            return jnp.array([100.0, 100.0 + 1e-6 * LONG / 2])

        def reward(self, key, state, obs, arm):
            return state[arm]

        def advance(self, key, state, obs, arm):
            return state.at[0].add(1e-6)

    assert jb.simulate(Always(0), Clock(), steps=LONG, runs=1)["optimal_pulls"].item() == pytest.approx(LONG / 2, abs=9)


def test_steady_means_are_those_of_the_wide_state():
    class Counting(Rotting):
        def init(self, key):
            return {"logits": jax.random.normal(key, (self.arms,)), "pulls": 0}

        def expected_rewards(self, state, obs):
            return jax.nn.sigmoid(state["logits"] / 3)

        def reward(self, key, state, obs, arm):
            return self.expected_rewards(state, obs)[arm]

        def advance(self, key, state, obs, arm):
            return state | {"pulls": state["pulls"] + 1}

    assert (jb.simulate(jb.UCB(0), Counting(5), steps=LONG, runs=16)["optimal_pulls"] == LONG - 4).all()


def through_a_ref(totals, reward, t):
    held = jax.new_ref(jnp.zeros(3))
    held[...] = totals
    held[0] += reward
    return held[...]


@pytest.mark.parametrize("add", [through_a_ref, lambda totals, reward, t: (lax.complex(totals, totals) + reward).real])
def test_so_do_operations_that_only_xla_has(add):
    assert jb.simulate(auditing(add), TENTHS, steps=LONG, runs=1, engine="xla")["optimal_pulls"].item() == LONG


@pytest.mark.slow
def test_a_long_rollout_can_be_transformed_in_any_order():
    class Discounting(Always):
        scale: float = 1.0

        def init(self, key, spec):
            return jnp.zeros(2)

        def update(self, key, state, obs, arm, reward):
            return state.at[arm].set(state[arm] + self.scale**2 * reward)

    def mean(scale):
        return jb.rollout(Discounting(0, scale), TENTHS, KEY, LONG).state[0] / LONG

    scales, jitted = jnp.array([1.0, 2.0]), jax.jit(mean)
    for slope in jax.grad(mean), jax.grad(jitted), jax.jacfwd(jitted):
        np.testing.assert_allclose(jax.jit(jax.vmap(slope))(scales), 0.2 * scales, rtol=1e-6)
    assert jax.hessian(mean)(3.0) == pytest.approx(0.2, rel=1e-6)


def test_a_long_run_starts_as_a_short_one_does():
    class Drawing(Stateless):
        def init(self, key, spec):
            return jnp.ones(spec.arms)

        def select(self, key, state, obs):
            return jnp.argsort(jax.random.gamma(key, state) + jax.random.normal(key, state.shape))[-1]

    for policy in Drawing(), Windowed(window=4):
        short, long = (jb.simulate(policy, ENV, steps=steps, runs=3, record=[9, 50]) for steps in (50, LONG))
        curves = ["regret", "reward", "optimal"]
        assert difference(short[curves], long[curves]) is None


def test_a_wide_state_survives_from_one_call_to_the_next(monkeypatch):
    whole = jb.simulate(Optimist(), ENV, steps=LONG, runs=3)
    cut_finely(monkeypatch, 10_001)
    xr.testing.assert_identical(jb.simulate(Optimist(), ENV, steps=LONG, runs=3), whole)


def test_totals_after_a_warmup_that_is_nearly_the_whole_run():
    results = jb.simulate(Always(1), jb.envs.Gaussian([0.7, 0.3], std=0), steps=2 * 10**7, warmup=2 * 10**7 - 7, runs=1)
    assert (results["final_regret"].item(), results["total_reward"].item()) == pytest.approx((2.8, 2.1), rel=1e-5)
