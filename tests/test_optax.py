"""PolicyGradient, and schedules."""

import functools
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import special

import jaxbandit as jb
from jaxbandit.cli.experiment import build
from jaxbandit.core.describing import settings_of
from jaxbandit.results.agreement import difference
from tests.helpers import KEY, after

pytestmark = pytest.mark.slow

TESTBED = jb.envs.GaussianTestbed(mean=2)


@pytest.mark.parametrize("baseline", ["past", "inclusive", "none"])
def test_sgd_follows_the_gradient_bandit(baseline):
    ours, theirs = (
        jb.rollout(kind(0.2, baseline=baseline), TESTBED, KEY, 500) for kind in (jb.PolicyGradient, jb.GradientBandit)
    )
    assert ours.arm.tolist() == theirs.arm.tolist()
    assert_allclose(ours.state.preferences, theirs.state.preferences, atol=2e-5)


def test_a_swept_rate_follows_it_too(engine):
    sweeps = (jb.sweep(kind, step_size=[0.05, 0.3]) for kind in (jb.PolicyGradient, jb.GradientBandit))
    ours, theirs = (jb.simulate(dict(enumerate(each)), TESTBED, steps=300, runs=100, engine=engine) for each in sweeps)
    assert difference(ours, theirs) is None


@pytest.mark.parametrize("optimizer", [optax.adam, optax.rmsprop, functools.partial(optax.sgd, momentum=0.9)])
def test_any_optimizer_is_given_the_gradient(optimizer):
    history, preferences = [(0, 1.0), (2, 3.0), (1, -1.0), (2, 0.5)], jnp.zeros(3)
    reference = optimizer(0.1)
    moments = reference.init(preferences)
    for arm, reward in history:
        changes, moments = reference.update(-reward * (np.eye(3)[arm] - jax.nn.softmax(preferences)), moments)
        preferences += changes
    assert_allclose(after(jb.PolicyGradient(0.1, optimizer, "none"), 3, history).preferences, preferences, atol=1e-6)


def test_an_entropy_bonus_settles_on_the_softmax_of_the_means():
    policy, means = jb.PolicyGradient(0.01, entropy=0.5), np.array([0.0, 0.5, 1.0])
    results = jb.simulate(policy, jb.envs.Gaussian(means, std=0), steps=30_000, runs=64, record=[20_000, 30_000])
    assert results["optimal"][0, 0, 1].item() == pytest.approx(special.softmax(means / 0.5)[2], abs=0.005)


def small_network(key, spec):
    return eqx.nn.MLP(spec.features, spec.arms, width_size=8, depth=1, activation=jnp.tanh, key=key)


@pytest.mark.parametrize(
    "network", [small_network, small_network(jax.random.key(0), jb.Spec(2, 1, 2))], ids=["made", "given"]
)
def test_a_network_learns_what_linear_preferences_cannot(network):
    exclusive_or = jb.envs.Classification([[1, 1], [1, -1], [-1, 1], [-1, -1]], [0, 1, 1, 0])
    policies = [jb.PolicyGradient(0.03, optax.adam, entropy=0.2, network=each) for each in (None, network)]
    results = jb.simulate(policies, exclusive_or, steps=3000, runs=32, record=[2500, 3000])
    linear, ours = results["reward"][0, :, 1]
    assert (results.attrs["engine"], linear < 0.55, ours > 0.9) == ("fused", True, True)


FALLING = optax.linear_schedule(1.0, 0.0, 4)


def test_a_schedule_counts_from_zero():
    policy = jb.EpsilonGreedy(FALLING)
    state = after(policy, 2, [(0, 1)])
    assert [policy.probabilities(state, jb.Observation(t))[1] for t in (1, 2, 5)] == [0.5, 0.375, 0]
    assert after(jb.Optimistic(0, FALLING), 1, [(0, 8), (0, 4)]).values == 8 + 0.75 * (4 - 8)
    for kind in jb.GradientBandit, jb.PolicyGradient:
        assert_allclose(after(kind(FALLING, baseline="none"), 2, [(0, 0), (0, 1)]).preferences, [0.375, -0.375])


def test_a_schedule_is_simulated_and_recorded_beside_numbers(engine):
    policies = jb.sweep(jb.EpsilonGreedy, epsilon=[optax.constant_schedule(0.25), 0.25, FALLING])
    results = jb.simulate(policies, TESTBED, steps=50, runs=20, engine=engine)
    assert_allclose(results["final_regret"][0, 0], results.sel(epsilon=0.25)["final_regret"][0], rtol=1e-6)
    assert results["policy"][2] == "EpsilonGreedy(epsilon=polynomial_schedule)"
    assert json.loads(results.attrs["specification"])["policies"][2]["settings"]["epsilon"]["transition_steps"] == 4


def test_optimizers_are_named_in_experiment_files():
    table = {"type": "PolicyGradient", "optimizer": ["sgd", "adam"]}
    experiment = build({"steps": 1, "runs": 1, "environments": "Linear", "policies": table})
    assert list(experiment.policies) == [
        "PolicyGradient(step_size=0.1)",
        "PolicyGradient(step_size=0.1, optimizer=adam)",
    ]


def run(policy, env=jb.envs.Linear(3, 4)):  # noqa: B008
    return lambda: jb.simulate(policy, env, steps=100, runs=2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: jb.PolicyGradient(optimizer=optax.adam(0.1)), "such as optax.adam, and not optax.adam"),
        (lambda: jb.PolicyGradient(entropy=-1), "entropy must be"),
        (lambda: jb.PolicyGradient(network=3), "network must be"),
        (run(jb.PolicyGradient(network=small_network), TESTBED), "PolicyGradient with a network needs a context"),
        (
            run(jb.PolicyGradient(network=eqx.nn.Linear(4, 2, key=KEY))),
            r"for 3 arms, but it gives an array of shape \(2,\)",
        ),
        (run(jb.PolicyGradient(network=eqx.nn.Linear(5, 3, key=KEY))), "a context of 4 features .* it fails"),
        (run(jb.EpsilonGreedy(lambda count: 1 - count / 50)), "schedule for epsilon gives -0.02 at step 52"),
        (run(jb.PolicyGradient(optax.adam)), "schedule for step_size, adam, must be a JAX function"),
        (run(jb.PolicyGradient(optimizer=lambda: optax.adam(0.1))), "must make an optax optimiser"),
        (run(jb.PolicyGradient(network=eqx.nn.MLP)), r"a function \(key, spec\) that makes one"),
        (run(jb.GradientBandit(lambda count: 1 / count)), "schedule for step_size gives inf at step 1"),
        (run(jb.Optimistic(step_size=lambda count: jnp.ones(2))), "one number at each step"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(jb.InputError, match=message):
        attempt()


@pytest.mark.parametrize("length", [10, 500, 1000])
def test_a_schedule_may_round_to_just_below_zero(length):
    policy = jb.EpsilonGreedy(optax.linear_schedule(1.0, 0.0, length))
    assert jax.jit(policy.exploration)(jb.Observation(length + 1)) >= 0
    assert jb.rollout(policy, TESTBED, KEY, 1100).arm.size == 1100


def test_the_parts_of_a_schedule_are_recorded():
    policy = jb.GradientBandit(optax.warmup_cosine_decay_schedule(0, 0.875, 10, 1000))
    assert "0.875" in json.dumps(settings_of(policy))


class Tempered(eqx.Module):
    weights: jax.Array
    order: jax.Array
    temperature: float = 1.0
    used: int = 2

    def __call__(self, context):
        return self.weights @ context[self.order][: self.used] / self.temperature


def test_only_a_networks_float_arrays_are_trained(engine):
    policy, env = jb.PolicyGradient(0.2, network=Tempered(jnp.zeros((3, 2)), jnp.array([1, 0]))), jb.envs.Linear(3, 2)
    trace = jax.jit(jb.rollout, static_argnums=3)(policy, env, KEY, 100)
    assert [leaf.shape for leaf in jax.tree.leaves(trace.state.preferences)] == [(3, 2)]
    assert_allclose(
        jb.simulate(policy, env, steps=100, runs=1, engine=engine)["final_regret"], trace.regret.sum(), rtol=1e-5
    )


def test_an_optimizer_that_wants_the_loss_is_given_it():
    assert after(jb.PolicyGradient(0.1, optax.polyak_sgd, "none"), 2, [(0, 1)]).preferences.tolist() == pytest.approx(
        [0.05, -0.05]
    )
