"""Worked examples, and faults that bandit libraries are known to have had."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandit as jb
from jaxbandit.core.describing import label
from jaxbandit.policies.best_arm import best_chances
from jaxbandit.policies.posteriors import BetaPosterior
from jaxbandit.policies.tally import Tally
from tests.helpers import BUILT_INS, KEY, after, assert_shares, over_runs


def at(t):
    return jb.Observation(t=t)


def choices(policy, state, t=1):
    return over_runs(lambda key: policy.select(key, state, at(t)), 100_000)


def pulls_with(*means_and_counts):
    return [(arm, mean) for arm, (mean, count) in enumerate(means_and_counts) for _ in range(count)]


def test_optimistic_start():
    assert after(jb.Optimistic(5, 0.5), 2, [(0, 1), (1, 2)]).values.tolist() == [3, 3.5]


def test_a_sample_average_forgets_the_initial_value():
    assert after(jb.EpsilonGreedy(initial_value=9), 2, [(0, 1), (0, 2)]).values.tolist() == [1.5, 9]


@pytest.mark.parametrize(
    ("c", "bounds"), [(1, [1.2195, 1.3761, 1.8174]), (0.5, [0.9097, 0.9380, 1.0587]), (0.2, [0.7239, 0.6752, 0.6035])]
)
def test_ucb_bounds(c, bounds):
    policy = jb.UCB(c)
    state = after(policy, 3, pulls_with((0.6, 6), (0.5, 3), (0.3, 1)))
    assert_allclose(policy.scores(state, at(10)), bounds, atol=5e-5)
    assert policy.select(KEY, state, at(10)) == np.argmax(bounds)


def test_ucb_bounds_of_resting_arms_keep_up_with_time():
    state = after(jb.UCB(), 2, pulls_with((0, 1), (0.5, 10)))
    assert_allclose(jb.UCB().scores(state, at(11)), [2.18993, 1.19252], atol=5e-6)


@pytest.mark.parametrize("policy", [jb.UCB(), jb.UCB(0), jb.GaussianThompson(prior_std=np.inf)])
def test_untried_arms_come_first(policy):
    assert_shares(choices(policy, after(policy, 3, [(0, 100)]), t=1), [0, 0.5, 0.5])


@pytest.mark.parametrize(
    ("arms", "baseline", "reward", "preferences", "chances"),
    [
        (2, 0.5, 1, [0.025, -0.025], [0.51250, 0.48750]),
        (3, 2, 3, [0.2 / 3, -0.1 / 3, -0.1 / 3], [0.35591, 0.32204, 0.32204]),
    ],
)
def test_gradient_step(arms, baseline, reward, preferences, chances):
    policy = jb.GradientBandit(0.1)
    state = after(policy, arms, [(1, baseline), (0, reward)])  # the first reward is its own baseline, so moves nothing
    assert_allclose(state.preferences, preferences, rtol=1e-6)
    assert_allclose(policy.probabilities(state, at(3)), chances, atol=5e-6)


@pytest.mark.parametrize(("baseline", "share"), [("past", 1), ("none", 1), ("inclusive", 1 - 1 / 4)])
def test_expected_gradient_step_is_the_gradient_of_expected_reward(baseline, share):
    policy, means = jb.GradientBandit(1.0, baseline), jnp.array([1.0, 0.0])
    state = after(policy, 2, [(0, 0.3)] * 3)._replace(preferences=jnp.zeros(2), carry=jnp.zeros(2))
    expected = sum(0.5 * policy.update(KEY, state, at(4), arm, means[arm]).preferences for arm in (0, 1))
    gradient = jax.grad(lambda preferences: jax.nn.softmax(preferences) @ means)(jnp.zeros(2))
    assert gradient.tolist() == [0.25, -0.25]
    assert_allclose(expected, share * gradient, rtol=1e-6)


def test_softmax_does_not_overflow():
    policy = jb.GradientBandit()
    state = after(policy, 2, [])._replace(preferences=jnp.array([1000.0, 1001.0]))
    assert_allclose(policy.probabilities(state, at(1)), [0.268941, 0.731059], atol=1e-6)
    assert_shares(choices(policy, state), [0.268941, 0.731059])


def test_beta_posterior():
    policy = jb.BetaThompson()
    assert_allclose(policy.posterior(after(policy, 1, [(0, 1)] * 4 + [(0, 0)] * 6)), [[5], [7]])
    assert_allclose(policy.posterior(after(policy, 1, [(0, 0.3)])), [[1.3], [1.7]], rtol=1e-6)


@pytest.mark.parametrize(
    ("history", "second"), [([(0, 1)] * 30 + [(0, 0)] * 10 + [(1, 1)], 0.45072), ([(0, 1), (1, 0)], 1 / 6)]
)
def test_beta_thompson_chooses_by_the_chance_of_being_best(history, second):
    assert_shares(choices(jb.BetaThompson(), after(jb.BetaThompson(), 2, history)), [1 - second, second])


@pytest.mark.parametrize(
    ("policy", "mean", "variance"),
    [
        (jb.GaussianThompson(noise_std=2), [1, 0], [0.5, 1]),
        (jb.GaussianThompson(prior_mean=-3, prior_std=0.5), [-0.5, -3], [0.125, 0.25]),
        (jb.GaussianThompson(prior_mean=500, prior_std=1e-20), [500, 500], [0, 0]),
        (jb.GaussianThompson(prior_std=np.inf, noise_std=2), [2, 0], [1, np.inf]),
    ],
)
def test_gaussian_posterior_heeds_prior_and_noise(policy, mean, variance):
    assert_allclose(policy.posterior(after(policy, 2, [(0, 2)] * 4)), [mean, np.sqrt(variance)], rtol=1e-6, atol=1e-17)


@pytest.mark.parametrize("name", BUILT_INS)
@pytest.mark.slow
def test_the_first_pull_is_uniform(name):
    policy, _ = BUILT_INS[name]
    assert_shares(choices(policy, after(policy, 3, [])), [1 / 3] * 3)


@pytest.mark.parametrize("name", [name for name, (policy, _) in BUILT_INS.items() if hasattr(policy, "probabilities")])
@pytest.mark.slow
def test_probabilities_are_those_of_select(name):
    policy, _ = BUILT_INS[name]
    state = after(policy, 4, [(0, 0), (1, 1), (2, 1), (3, 0), (3, 1)])
    assert_shares(choices(policy, state, t=90), policy.probabilities(state, at(90)))


def test_exploration_reaches_every_arm():
    policy = jb.EpsilonGreedy(1)
    assert_shares(choices(policy, after(policy, 3, [(0, 1)])), [1 / 3] * 3)


def test_decay_halves_exploration_after_its_inverse():
    policy = jb.DecayingEpsilonGreedy(0.8, decay=0.01)
    assert_allclose(policy.probabilities(after(policy, 2, [(0, 1)]), at(101)), [0.8, 0.2], rtol=1e-6)


def test_means_count_and_not_totals():
    policy = jb.EpsilonGreedy(0)
    assert policy.select(KEY, after(policy, 2, [(0, 1)] * 3 + [(0, 0)] * 7 + [(1, 1)]), at(12)) == 1


@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_means_are_rounded_correctly(where):
    totals, counts = np.float32(np.triu_indices(300, 1))

    def mean(total, count):
        return Tally(count.astype(int), jb.Sum.full((), total)).mean

    np.testing.assert_array_equal(jax.jit(jax.vmap(mean))(totals, counts), totals / counts)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(2, 5), st.randoms())
def test_equal_means_of_binary_rewards_tie_exactly(rewards, repeats, rng):
    longer = rng.sample(rewards * repeats, len(rewards) * repeats)
    policy = jb.EpsilonGreedy(0)
    state = after(policy, 2, [(0, reward) for reward in rewards] + [(1, reward) for reward in longer])
    assert policy.probabilities(state, at(1)).tolist() == [0.5, 0.5]


def test_exp3_explores_evenly():
    policy = jb.Exp3(0.3)
    state = after(policy, 3, [])._replace(weights=jnp.array([2.0, 1, 1]))
    assert_allclose(policy.probabilities(state, at(1)), [0.45, 0.275, 0.275], rtol=1e-6)


@pytest.mark.parametrize("policy", [jb.Exp3(0.5), jb.Exp3S(0.5, 1e-9)])
def test_exponential_weights_do_not_overflow(policy):
    results = jb.simulate(policy, jb.envs.Bernoulli([1, 0]), steps=200_000, runs=8)
    assert results["final_regret"].mean() == pytest.approx(200_000 / 4, rel=0.01)


@pytest.mark.parametrize(
    "policy", [jb.UCB1Tuned(), jb.UCBV(), jb.MOSS(), jb.KLUCB(), jb.IMED(), jb.SuccessiveElimination(0)], ids=label
)
def test_no_index_hides_an_untried_arm_or_breaks_a_tie(policy):
    assert policy.probabilities(after(policy, 3, [(0, 1)]), at(1)).tolist() == [0, 0.5, 0.5]
    same_records = [(0, 1), (1, 0), (0, 0), (1, 0), (0, 0), (1, 1)]
    if isinstance(policy, jb.IndexPolicy):
        assert policy.probabilities(after(policy, 2, same_records), at(7)).tolist() == [0.5, 0.5]


def test_imed_ties_unlike_records():
    assert jb.IMED().probabilities(after(jb.IMED(), 2, [(0, 0), (1, 0), (1, 1)]), at(4)).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("kind", [jb.KLUCB, jb.IMED, jb.BayesUCB])
def test_the_family_and_the_noise_come_from_the_environment(kind):
    envs = [jb.envs.Gaussian([0, 1, 0.5]), jb.envs.Gaussian([0, 64, 32], std=64)]
    results = jb.simulate([kind(), kind(noise_std=1)], envs, steps=100, runs=50)
    (unit, told), (scaled, mistaken) = results["pulls"].values.tolist()
    assert unit == told == scaled != mistaken


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (jb.KLUCB(), jb.envs.HeavyTailed([0, 1]), "no stated family; set divergence"),
        (jb.KLUCB("gaussian"), jb.envs.Bernoulli([0, 1]), "set noise_std"),
        (jb.IMED("bernoulli"), jb.envs.Gaussian([0, 1]), "needs rewards from 0 to 1"),
        (jb.BayesUCB(), jb.envs.Poisson([0, 1]), "pays poisson rewards; set family"),
        (jb.TsallisINF(), jb.envs.Gaussian([0, 1]), "needs rewards from 0 to 1"),
        (jb.InformationDirected(), jb.envs.BernoulliTestbed(1001), "at most 1,000 arms"),
    ],
)
def test_a_policy_refuses_rewards_that_it_cannot_model(policy, env, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(policy, env, steps=5, runs=1)


@pytest.mark.parametrize(
    "shapes",
    [((40, 60), (900, 800)), ((45, 9000), (40, 9 * 10**5)), ((10**6, 10**6 + 900), (50, 40)), ((39, 60), (70, 70))],
)
def test_two_arms_chances_by_formula_match_the_integral(shapes):
    first, second = (stats.beta(*each) for each in zip(*shapes, strict=True))
    expected = first.cdf(second.ppf((np.arange(20_000) + 0.5) / 20_000)).mean()
    assert_allclose(best_chances(BetaPosterior(*jnp.array(shapes, float))), [1 - expected, expected], atol=1e-4)
