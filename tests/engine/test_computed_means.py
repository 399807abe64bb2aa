"""The best arm is known as such, however its mean is worked out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from tests.helpers import KEY, Always

FORMULAS = {
    "product": lambda a, b, t: a * b,
    "profit": lambda a, b, t: a * b - 0.3 * a,
    "two products": lambda a, b, t: a * b + (1 - a) * (0.1 * b) * jnp.cos(0.0 * t),
    "moving": lambda a, b, t: a * b * (1 + t / 7),
    "features": lambda a, b, t: jnp.stack([a, b, a * b], axis=1) @ jnp.array([0.3, 0.7, 0.9]),
}


def market(formula, arms):
    class Market(jb.Environment):
        """Arms 0 and 1 are alike, and better than the rest."""

        def init(self, key):
            a, b = jax.random.uniform(key, (2, arms), minval=0.4, maxval=0.5)
            return a.at[:2].set(2 * a[0]), b.at[:2].set(2 * b[0])

        def expected_rewards(self, state, obs):
            return formula(*state, obs.t)

        def reward(self, key, state, obs, arm):
            return self.expected_rewards(state, obs)[arm]

    return Market()


@pytest.mark.parametrize("arms", [5, 30])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_best_arm_has_no_regret(name, arms, engine):
    results = jb.simulate(
        jb.sweep(Always, arm=[0, 1, 2]), market(FORMULAS[name], arms), steps=9, runs=300, engine=engine
    )
    np.testing.assert_array_equal(results["final_regret"][0, :2], 0)
    assert jb.tails(results)["stuck"].tolist() == [0, 0, 1]
    for variable in "optimal", "recommends_best":
        assert results[variable][0].mean(results[variable].dims[-1]).values.tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", ["product", "profit", "moving"])
def test_nor_in_a_rollout(name):
    traces = jax.vmap(lambda key: jb.rollout(Always(1), market(FORMULAS[name], 30), key, 9))(jax.random.split(KEY, 99))
    assert (traces.optimal.all(), traces.regret.any()) == (True, False)
