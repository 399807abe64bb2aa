"""Nonsense from a policy or environment is an error that names the policy and the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandit as jb
from tests.helpers import KEY, Always, Optimist, choosing

ENV = jb.envs.Bernoulli([0.2, 0.5, 0.8])


def scores(t):
    return jnp.array([0.0, 1.0, 0.5]).at[2].set(jnp.where(t == 7, jnp.nan, 0.5))


def by_a_loop(t):
    def keep_better(arm, best):
        return jnp.where(scores(t)[arm] > scores(t)[best], arm, best)

    return lax.fori_loop(0, 3, keep_better, 0)


def by_walking(t):
    chances = jnp.cumsum(scores(t)[::-1])
    return lax.while_loop(lambda arm: chances[arm] < 0.7, lambda arm: arm + 1, 0)


def halvings(score):
    return lax.while_loop(lambda state: state[0] > 0.1, lambda state: (state[0] / 2, state[1] + 1), (score, 0))[1]


def by_halving(t):
    return jax.vmap(halvings)(scores(t)).argmax()


#: Ways for a NaN at step 7 to decide the arm.
ROUTES = {
    "table": lambda key, t: jnp.arange(11.0)[(10 * scores(t)).astype(int)].argmax(),
    "product": lambda key, t: (jnp.where(scores(t) > 0.7, 1.0, 0.0) @ jnp.eye(3)).argmax(),
    "any": lambda key, t: jnp.any(scores(t) > 2).astype(int),
    "first true": lambda key, t: jnp.argmax(scores(t)[::-1] > 0.7),
    "place to add": lambda key, t: scores(0).at[scores(t).argmax()].add(1).argmax(),
    "choice(p=)": lambda key, t: jax.random.choice(key, 3, p=scores(t) / 1.5),
    "cumulative sum": lambda key, t: jnp.sum(jnp.cumsum(scores(t)) < jax.random.uniform(key)),
    "searchsorted": lambda key, t: jnp.searchsorted(jnp.cumsum(scores(t)), 1.2),
    "argsort": lambda key, t: jnp.argsort(-scores(t))[0],
    "sorted threshold": lambda key, t: (jnp.sort(scores(t))[0] > -1).astype(int),
    "top_k of rows": lambda key, t: lax.top_k(jnp.stack([scores(t)] * 2), 1)[1][1, 0],
    "axis": lambda key, t: jnp.bincount(jnp.stack([scores(t)] * 4).argmax(axis=1), length=3).argmax(),
    "scan": lambda key, t: by_a_loop(t),
    "while": lambda key, t: by_walking(t),
    "while under vmap": lambda key, t: by_halving(t),
    "cond": lambda key, t: lax.cond(scores(t)[2] > 0, lambda: 1, lambda: 0),
    "cast": lambda key, t: (2 * scores(t)[2]).astype(int),
    "coin": lambda key, t: jax.random.bernoulli(key, scores(t)[2]).astype(int),
    "our coin": lambda key, t: jb.draws.bernoulli(key, scores(t)[2]).astype(int),
    "jitted helper": lambda key, t: jax.jit(lambda x: jnp.where(x > 0.7, x, 0))(scores(t)).argmax(),
    "custom derivative": lambda key, t: jb.argmax(key, jax.nn.leaky_relu(jnp.where(scores(t) > 0, 1.0, 0))),
    "mask, then jb.argmax": lambda key, t: jb.argmax(key, scores(t) >= 1),
    "written into an array": lambda key, t: jnp.zeros(30, int).at[t].add(scores(t)[2] > 0)[t],
}


class Planning(jb.Policy):
    """It works out its next arm when it learns, so the NaN is gone by the time that it chooses."""

    def init(self, key, spec):
        return {"next": 0, "pulls": jnp.zeros(spec.arms)}

    def select(self, key, state, obs):
        return state["next"]

    def update(self, key, state, obs, arm, reward):
        return {"next": scores(obs.t + 1).argmax(), "pulls": state["pulls"].at[arm].add(1)}


class Paying(jb.Environment):
    odd_reward: float = 0.5
    odd_mean: float = 0.5

    def init(self, key):
        return None

    def expected_rewards(self, state, obs):
        return jnp.array([0.5, jnp.where(obs.t == 7, self.odd_mean, 0.5)])

    def reward(self, key, state, obs, arm):
        return jnp.where(obs.t == 7, self.odd_reward, 0.5)


FAULTS = {
    "too high": (choosing(lambda key, t: jnp.where(t >= 7, t - 4, 0)), ENV, "Scripted", "arm 3, which is out of range"),
    "negative": (choosing(lambda key, t: jnp.where(t == 7, -1, 0)), ENV, "Scripted", "arm -1, which is out of range"),
    "jb.argmax": (choosing(lambda key, t: jb.argmax(key, scores(t))), ENV, "Scripted", "NaN score"),
    "jnp.argmax": (choosing(lambda key, t: jnp.where(t > 2, scores(t).argmax(), 0)), ENV, "Scripted", "NaN score"),
    "categorical": (
        choosing(lambda key, t: lax.cond(t > 2, lambda: jax.random.categorical(key, scores(t)), lambda: 0)),
        ENV,
        "Scripted",
        "NaN score",
    ),
    "looked up": (
        choosing(lambda key, t: jnp.array([2, 0, 1])[jb.argmax(key, scores(t))]),
        ENV,
        "Scripted",
        "NaN score",
    ),
    "own ties": (choosing(lambda key, t: (scores(t) == scores(t).max()).argmax() % 3), ENV, "Scripted", "NaN score"),
    "choice": (
        choosing(lambda key, t: jax.random.choice(key, 3, p=jax.nn.softmax(scores(t)))),
        ENV,
        "Scripted",
        "NaN score",
    ),
    **{name: (choosing(choose), ENV, "Scripted", "NaN score") for name, choose in ROUTES.items()},
    "through the state": (Planning(), ENV, "Planning", "NaN score"),
    "through a wrapper": (jb.Restarting(Planning(), exploration=0, threshold=99), ENV, "Restarting", "NaN score"),
    "through a late update": (Planning(), jb.envs.Delayed(ENV, batch=3), "Planning", "NaN score"),
    "NaN reward": (jb.UCB(), Paying(np.nan), "UCB", "reward of NaN"),
    "infinite reward": (jb.UCB(), Paying(-np.inf), "UCB", "reward of -inf"),
    "NaN mean": (Always(), Paying(odd_mean=np.nan), "Always", "mean that is NaN"),
    "unsuited reward": (
        jb.BetaThompson(),
        Paying(2),
        "BetaThompson",
        "reward of 2, but the policy needs rewards from 0 to 1",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_simulate_reports_the_first_fault(name, engine):
    policy, env, who, cause = FAULTS[name]
    with pytest.raises(jb.SimulationError, match=f"^{who}.*run 0, step 7: .*{cause}"):
        jb.simulate(policy, env, steps=20, runs=40, engine=engine)


@pytest.mark.parametrize("name", ["too high", "jnp.argmax", "unsuited reward"])
@pytest.mark.slow
def test_rollout_raises_when_it_can_and_gives_nan_when_it_cannot(name):
    policy, env, who, cause = FAULTS[name]
    with pytest.raises(jb.SimulationError, match=f"^{who}.*step 7: .*{cause}"):
        jb.rollout(policy, env, KEY, 9)
    trace = jax.jit(jb.rollout, static_argnums=3)(policy, env, KEY, 9)
    assert np.isnan(trace.regret).tolist() == [False] * 6 + [True] * 3


def test_a_fault_in_a_run_that_was_not_asked_for_is_no_error(engine):
    policy = choosing(lambda key, t: jnp.where(jax.random.key_data(key)[2] >= 3, 99, 0))  # word 2 is the run
    assert jb.simulate(policy, ENV, steps=5, runs=3, engine=engine)["pulls"].squeeze()[0] == 5
    with pytest.raises(jb.SimulationError, match="run 3, step 1"):
        jb.simulate(policy, ENV, steps=5, runs=4, engine=engine)


@pytest.mark.parametrize(
    "choose",
    [
        lambda key, t: jnp.nanargmax(scores(t)),
        lambda key, t: jb.argmax(key, jnp.where(jnp.full(3, t == 7), scores(0), jax.nn.softmax(scores(t)))),
        lambda key, t: jnp.argmax(jnp.nan_to_num(jax.nn.log_softmax(scores(t))) + scores(0)),
        lambda key, t: jnp.where((t == 7) | (scores(t).max() < 0), 1, scores(t).argmax()),
        lambda key, t: jnp.array([scores(t).argmax(), 1])[(t == 7).astype(int)],
        lambda key, t: jnp.where(t == 7, 1, jb.argmax(key, scores(t))),
        lambda key, t: lax.cond(t == 7, lambda arm: 1, lambda arm: arm, scores(t).argmax()),
        lambda key, t: jnp.where(jnp.isnan(scores(t).max()), 1, scores(t).argmax()),
        lambda key, t: jnp.fmax(scores(t), 0).argmax(),
        lambda key, t: (jnp.nanmedian(scores(t)) >= 0).astype(int),
        lambda key, t: jnp.stack([scores(0), scores(t)]).argmax(axis=1)[0],
        lambda key, t: jb.argmax(key, (scores(t) > 0.7) * jnp.array([1.0, 1.0, 0.0])),
        lambda key, t: (scores(t) > 0.7).at[2].set(False).argmax(),
        lambda key, t: jnp.cumsum(scores(t) > 0.7)[1],
        lambda key, t: jb.argmax(key, jnp.where(scores(t) > 0.7, 1.0, 0.0).at[1].set(jnp.inf)),
        lambda key, t: jnp.argmax(jnp.where(scores(t) > 0.7, 1.0, 0.0).at[1].set(jnp.inf)),
        lambda key, t: jnp.arange(11.0)[(10 * scores(t)).astype(int)][:2].argmax(),
        lambda key, t: (jnp.where(scores(t)[:, None] > jnp.array([0.2, 0.7]), 1.0, 0.0) @ jnp.ones(2))[:2].argmax(),
        lambda key, t: jnp.any(scores(t) > 0.7).astype(int),
        lambda key, t: jnp.argmax(scores(t) > 0.7),
        lambda key, t: scores(0).at[scores(t).argmax()].add(t != 7).argmax(),
        lambda key, t: jax.vmap(halvings)(scores(t))[:2].argmax(),
        lambda key, t: lax.map(lambda score: score > 0.7, scores(t))[:2].argmax(),
    ],
)
def test_nan_scores_that_go_unused_are_no_error(choose, engine):
    assert jb.simulate(choosing(choose), ENV, steps=9, runs=2, engine=engine)["pulls"].squeeze()[1] == 9


def test_a_nan_in_the_state_is_forgotten_when_it_is_overwritten(engine):
    class Waiting(Planning):
        def select(self, key, state, obs):
            return jnp.where(obs.t == 7, 1, state["next"])

    assert jb.simulate(Waiting(), ENV, steps=12, runs=2, engine=engine)["pulls"].squeeze()[1] == 11


def test_a_nan_that_decides_the_recommendation(engine):
    class Recommending(Planning):
        def recommendation_scores(self, state, obs):
            return jax.nn.one_hot(state["next"], 3)

    with pytest.raises(jb.SimulationError, match="after the last step, the policy gave an arm a NaN score"):
        jb.simulate(Recommending(), ENV, steps=6, runs=2, engine=engine)


def test_a_wide_arm_does_not_wrap_into_range():
    with jax.enable_x64(), pytest.raises(jb.SimulationError, match="out of range"):
        jb.simulate(Always(2**32), ENV, steps=5, runs=2)


def test_sums_that_overflow_are_an_error():
    with pytest.raises(jb.SimulationError, match=r"Always.*overflow"):
        jb.simulate(Always(), jb.envs.Gaussian([0], std=1e30), steps=5, runs=2000)


class Growing(Optimist):
    def update(self, key, state, obs, arm, reward):
        return jnp.append(state[0], 1), state[1]


class Forgetful(Optimist):
    def update(self, key, state, obs, arm, reward):
        pass


class Branching(Optimist):
    def select(self, key, state, obs):
        return 0 if obs.t < 3 else 1


class Sized(Optimist):
    window: int = 3

    def init(self, key, spec):
        return jnp.zeros(self.window), jnp.zeros(self.window)


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (jb.BetaThompson(), jb.envs.GaussianTestbed(), "BetaThompson needs rewards from 0 to 1, but GaussianTestbed"),
        (choosing(lambda key, t: 1.0), ENV, "Scripted.select must return one integer, not float32"),
        (choosing(lambda key, t: jnp.zeros(3, int)), ENV, r"Scripted.select must return one integer, not int32\[3\]"),
        (choosing(lambda key, t: None), ENV, "Scripted.select must return one integer, not NoneType"),
        (Growing(), ENV, r"Growing.update changed state\[0\] from float32\[3\] to float32\[4\]"),
        (Forgetful(), ENV, "Forgetful.update must return a state with the structure that init gave"),
        (Branching(), ENV, "Branching on Bernoulli needs the Python value.*jnp.where"),
        (Sized(), ENV, "Sized on Bernoulli needs the Python value.*static=True"),
    ],
)
def test_a_breach_of_the_contract_is_found_before_any_run(policy, env, message):
    reports = []
    with pytest.raises(jb.InputError, match=message):
        jb.simulate([jb.UCB(), policy], env, steps=5, runs=2, progress=lambda *report: reports.append(report))
    assert not reports


def test_a_nan_that_a_subclass_hands_to_built_in_code():
    class Exploring(jb.EpsilonGreedy):
        def exploration(self, obs):
            return scores(obs.t).min()

    with pytest.raises(jb.SimulationError, match=r"step 7: .*NaN"):
        jb.simulate(Exploring(), ENV, steps=9, runs=2)


@pytest.mark.parametrize("folder", ["/optax/study", f"{jb.__path__[0]}_study"])
def test_no_folders_name_makes_code_trusted(folder):
    choose = eval(compile("lambda key, t: jnp.argmax(scores(t))", f"{folder}/mine.py", "eval"))
    with pytest.raises(jb.SimulationError, match=r"step 7: .*NaN"):
        jb.simulate(choosing(choose), ENV, steps=9, runs=2)
