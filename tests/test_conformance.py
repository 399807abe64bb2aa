"""`jb.testing` passes every built-in class, and finds each kind of fault that it looks for."""

import inspect
import itertools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.testing import ConformanceError, check_environment, check_policy
from tests.helpers import ALL_BUILT_INS, Optimist

POLICIES, ENVS = ({type(pair[n]).__name__: pair[n] for pair in ALL_BUILT_INS.values()} for n in (0, 1))


@pytest.mark.parametrize(("module", "base", "tested"), [(jb, jb.Policy, POLICIES), (jb.envs, jb.Environment, ENVS)])
def test_no_built_in_is_left_out(module, base, tested):
    classes = [kind for name in module.__all__ if isinstance(kind := getattr(module, name), type)]
    assert {kind.__name__ for kind in classes if issubclass(kind, base) and not inspect.isabstract(kind)} == set(tested)


@pytest.mark.slow
@pytest.mark.parametrize("name", POLICIES)
def test_built_in_policies(name):
    assert check_policy(POLICIES[name]) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ENVS)
def test_built_in_environments(name):
    assert check_environment(ENVS[name]) is None


class FirstTieWins(Optimist):
    def select(self, key, state, obs):
        return jnp.argmax((state[1] + 1) / (state[0] + 1))


class Impure(Optimist):
    counter: ClassVar = itertools.count()

    def init(self, key, spec):
        return jnp.zeros(spec.arms), jnp.full(spec.arms, float(next(self.counter)))


class Boastful(Optimist):
    def probabilities(self, state, obs):
        return jax.nn.softmax(-state[0])


class Unfusable(Optimist):
    def select(self, key, state, obs):
        return jb.argmax(key, jax.scipy.special.zeta(2 + state[0], 1))


class OutOfRange(Optimist):
    def select(self, key, state, obs):
        return obs.t


class Overpaying(jb.envs.Gaussian):
    def reward(self, key, state, obs, arm):
        return super().reward(key, state, obs, arm) + 0.05


class Unbounded(jb.envs.Gaussian):
    reward_range: ClassVar = (0, 1)


class Moving(jb.envs.Gaussian):
    def advance(self, key, state, obs, arm):
        return state + 1


@pytest.mark.parametrize(
    ("thing", "check", "message"),
    [
        (FirstTieWins(), "fair", "break ties with jb.argmax"),
        (Impure(), "pure", "draw from the key"),
        (Boastful(), "probabilities", "for which they predict"),
        (Unfusable(), "fused", "cannot compile the operation 'zeta'"),
        (OutOfRange(), "runs", "out of range"),
        (Overpaying([0, 1]), "means", "but expected_rewards says"),
        (Moving([0, 1]), "means", "stationary_means differs"),
        (Unbounded(np.array([0.5])), "range", "outside its reward_range"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_fault_is_found(thing, check, message):
    is_policy = isinstance(thing, jb.Policy)
    others = {"runs", "pure", "fused", *(("fair", "probabilities") if is_policy else ("means", "range"))} - {check}
    with pytest.raises(ConformanceError, match=f"- {check}: .*{message}"):
        (check_policy if is_policy else check_environment)(thing, skip=others)


class Sloppy(jb.LinUCB):
    def select(self, key, state, obs):
        return jnp.argmax(self.scores(state, obs))


class NeedsEightFeatures(jb.LinUCB):
    def select(self, key, state, obs):
        return jb.argmax(key, self.scores(state, obs) + obs.context @ jnp.zeros(8))


def test_every_check_uses_the_environment_that_is_given():
    env = jb.envs.Delayed(jb.envs.Linear(4, 8), 2)
    assert check_policy(NeedsEightFeatures(), env) is None
    with pytest.raises(ConformanceError, match=r"- fair: .*break ties"):
        check_policy(Sloppy(), env, skip=["runs", "pure", "fused", "probabilities"])


class DiffersByEngine(jb.envs.Gaussian):
    """Only the best arm's label differs, which leaves regret and reward alike."""

    def expected_rewards(self, state, obs):
        return state + jax.lax.platform_dependent(fused_cpu=lambda: 1e-9, default=lambda: 0.0) * jnp.arange(2)


def test_the_engines_must_agree_on_every_variable():
    with pytest.raises(ConformanceError, match=r"- fused: .*optimal_pulls differs"):
        check_environment(DiffersByEngine([0, 0]), skip=["runs", "pure", "means", "range"])


def test_a_short_table_makes_the_checks_short():
    assert check_policy(jb.UCB(), jb.envs.RewardTable([[0.0, 1.0], [0.5, 0.25]] * 5), skip="fused") is None
