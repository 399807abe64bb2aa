"""Users' own policies and environments, and what gets compiled for them."""

import re
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandit as jb
from jaxbandit.engine import model, tracing
from jaxbandit.engine.cpu import cpu_kernel
from jaxbandit.fuse.cpu.target import Cpu, compiled
from tests.helpers import BUILT_INS, KEY, Always, Optimist, assert_engines_agree, choosing

ENV = jb.envs.GaussianTestbed(5)


class Windowed(jb.Policy):
    """Boltzmann choice on the last few rewards, with a little of everything in it."""

    window: int = jb.setting(40, static=True)
    temperature: float = jb.setting(0.5, jb.Interval(low=0, open_low=True))
    explores: bool = True

    def init(self, key, spec):
        return {
            "arms": jnp.full(self.window, -1),
            "rewards": jnp.zeros(self.window),
            "bias": jnp.zeros(spec.arms),
            "n": 0,
        }

    def select(self, key, state, obs):
        whether, which = jax.random.split(key)
        seen = jax.nn.one_hot(state["arms"], state["bias"].size)
        means = state["rewards"] @ seen / jnp.maximum(seen.sum(0), 1) + state["bias"]
        sampled = jax.random.categorical(which, means / self.temperature)
        if not self.explores:
            return sampled
        return lax.cond(
            jax.random.uniform(whether) < obs.t**-0.5,
            lambda: jax.random.randint(which, (), 0, means.size),
            lambda: sampled,
        )

    def update(self, key, state, obs, arm, reward):
        slot = obs.t % self.window
        bias = 0.9 * state["bias"] + 0.01 * jax.random.normal(key, state["bias"].shape)
        return {
            "arms": state["arms"].at[slot].set(arm),
            "rewards": state["rewards"].at[slot].set(reward),
            "bias": bias,
            "n": state["n"] + reward,
        }


class Switching(jb.Environment):
    at: int = 50

    def init(self, key):
        return jnp.array([1.0, 0.0])

    def reward(self, key, state, obs, arm):
        return state[arm]

    def advance(self, key, state, obs, arm):
        return jnp.where(obs.t == self.at, state[::-1], state)


@pytest.mark.parametrize("policy", [Optimist(), Windowed(), Windowed(window=4, explores=False)])
def test_own_policies_run_fused(policy):
    assert jb.simulate(policy, ENV, steps=150, runs=100).attrs["engine"] == "fused"
    assert_engines_agree(policy, ENV, steps=150, runs=100)


def test_regret_is_against_each_steps_best_arm(engine):
    results = jb.simulate(Always(0), Switching(), steps=100, runs=3, record=1, engine=engine).squeeze()
    assert (results["regret"], results["optimal"]) == (50, 0.5)


def test_new_values_seeds_and_run_counts_compile_nothing(engine):
    traces = []

    class Counting(Optimist):
        def select(self, key, state, obs):
            traces.append(1)
            return super().select(key, state, obs)

    def compiles():
        return len(traces), compiled.cache_info().misses

    jb.simulate(Counting(), ENV, steps=50, runs=10, engine=engine)
    before = compiles()
    envs = jb.sweep(jb.envs.GaussianTestbed, arms=5, mean=[1, 2])
    results = jb.simulate(
        jb.sweep(Counting, bonus=[2, 0.5, np.float32(3)]), envs, steps=50, runs=777, seed=9, engine=engine
    )
    assert compiles() == before
    assert np.unique(results["total_reward"].mean("run")).size == 6


def test_auto_falls_back_and_says_why_once():
    policy = choosing(lambda key, t: jnp.fft.rfft(jax.random.normal(key, (8,))).real.argmax())
    with pytest.raises(jb.InputError, match=r"Scripted.*cannot compile.*fft.*test_user_code\.py:\d+"):
        jb.simulate(policy, ENV, steps=5, runs=2, engine="fused")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert jb.simulate(policy, ENV, steps=5, runs=2).attrs["engine"] == "xla"
        assert jb.simulate([policy, jb.UCB()], ENV, steps=5, runs=3).attrs["engine"] == "fused, xla"
    (warning,) = [each for each in caught if each.category is jb.FallbackWarning]
    assert warning.filename == __file__
    assert "test_user_code.py" in str(warning.message)


UNFUSABLE = [
    lambda x: jax.scipy.special.digamma(x + 1),
    lambda x: jnp.linalg.svd(jnp.diag(x), compute_uv=False),
    lambda x: jnp.linalg.eigh(jnp.diag(x))[0],
]


@pytest.mark.parametrize("score", UNFUSABLE)
@pytest.mark.parametrize("choose", [jb.argmax, lambda key, scores: scores.argmax()])
@pytest.mark.parametrize("steps", [5, 10**6])
def test_the_line_that_cannot_be_fused_is_the_users(score, choose, steps):
    class Mine(Optimist):
        def select(self, key, state, obs):
            return choose(key, score(state[0]))

    with pytest.raises(jb.InputError, match=rf"test_user_code\.py:{score.__code__.co_firstlineno}:"):
        jb.simulate(Mine(), ENV, steps=steps, runs=2, engine="fused")


@pytest.mark.parametrize("key", [jax.random.key(1), jax.random.PRNGKey(1)])
def test_rollout_takes_any_key_and_differentiates(key):
    def total(mean):
        return jb.rollout(Always(1), jb.envs.Gaussian([0.0, mean]), key, 12).reward.sum()

    assert jax.grad(total)(0.5) == 12


def test_rollout_vmaps_over_a_setting():
    traces = jax.vmap(lambda epsilon: jb.rollout(jb.EpsilonGreedy(epsilon), ENV, KEY, 60))(jnp.array([0.0, 0.5]))
    alone = jb.rollout(jb.EpsilonGreedy(0.5), ENV, KEY, 60)
    assert traces.arm[1].tolist() == alone.arm.tolist() != traces.arm[0].tolist()
    assert alone.state.tally.counts.tolist() == np.bincount(alone.arm, minlength=5).tolist()


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Cpu("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fadd\s+v\d+\.4s"),
        (Cpu("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), r"vaddps.*zmm"),
        (Cpu("x86_64-unknown-linux-gnu", "haswell", "+avx2"), r"vaddps.*ymm"),
        (Cpu("x86_64-unknown-linux-gnu", "x86-64", ""), r"\saddps.*xmm"),
    ],
)
def test_code_for_other_processors_uses_their_whole_vectors(target, instruction):
    built = model.model_for(*map(model.parted, BUILT_INS["beta"]), steps=10, records=10)
    assert re.search(instruction, cpu_kernel(tracing.traced(built), target=target).assembly())


class Cycling(jb.Policy):
    period: int = jb.setting(3, jb.Interval(low=1))

    def init(self, key, spec):
        return 0, 0

    def select(self, key, state, obs):
        return obs.t % self.period

    def update(self, key, state, obs, arm, reward):
        return state[0] + reward, state[0]


def test_ints_stay_ints_unless_they_become_floats(engine):
    assert jb.simulate(Cycling(2), ENV, steps=4, runs=1, engine=engine)["pulls"].values.ravel().tolist() == [
        2,
        2,
        0,
        0,
        0,
    ]


@pytest.mark.slow
def test_each_public_name_loads_by_itself():
    script = """
import importlib, sys, jaxbandit
for name in jaxbandit.__all__:
    for module in [module for module in sys.modules if module.startswith("jaxbandit")]:
        del sys.modules[module]
    getattr(importlib.import_module("jaxbandit"), name)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
