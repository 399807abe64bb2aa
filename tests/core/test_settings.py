import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbandit as jb
from jaxbandit.core.describing import label
from jaxbandit.engine.model import parted
from tests.helpers import Optimist


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.EpsilonGreedy(1.5), "EpsilonGreedy: epsilon must be at least 0 and at most 1, not 1.5"),
        (lambda: jb.EpsilonGreedy(math.nan), "epsilon must be"),
        (lambda: jb.EpsilonGreedy("0.1"), "epsilon must be a number"),
        (lambda: jb.EpsilonGreedy(True), "epsilon must be a number"),
        (lambda: jb.EpsilonGreedy(None), "epsilon must be a number"),
        (lambda: jb.EpsilonGreedy([0.1, 0.2]), "jb.sweep"),
        (lambda: jb.EpsilonGreedy(step_size=0), "step_size must be above 0"),
        (lambda: jb.Optimistic(math.inf), "initial_value must be finite"),
        (lambda: jb.Optimistic(1e39), "must fit in float32"),
        (lambda: jb.Optimistic(10**400), "must fit in float32"),
        (lambda: jb.DecayingEpsilonGreedy(decay=-1), "decay must be"),
        (lambda: jb.UCB(-1), "c must be finite and at least 0"),
        (lambda: jb.GradientBandit(baseline="passt"), "baseline 'passt'; did you mean 'past'"),
        (lambda: jb.BetaThompson(alpha=0), "alpha must be"),
        (lambda: jb.GaussianThompson(noise_std=math.inf), "noise_std must be"),
        (lambda: jb.envs.Bernoulli([0.5, math.nan]), r"means\[1\] must be"),
        (lambda: jb.envs.Bernoulli([0.5, 1.2]), r"means\[1\] must be"),
        (lambda: jb.envs.Bernoulli([0.5, "a"]), r"means\[1\] must be a number"),
        (lambda: jb.envs.Bernoulli([[0.5, 0.2]]), "one number for each arm"),
        (lambda: jb.envs.Bernoulli(0.5), "one number for each arm"),
        (lambda: jb.envs.Bernoulli([]), "length"),
        (lambda: jb.envs.Gaussian([0, math.inf]), r"means\[1\] must be finite"),
        (lambda: jb.envs.Gaussian([0], std=-1), "std must be"),
        (lambda: jb.envs.GaussianTestbed(0), "arms must be a whole number"),
        (lambda: jb.envs.BernoulliTestbed(2.5), "arms must be a whole number"),
        (lambda: jb.sweep(jb.UCB, C=[1]), "did you mean 'c'"),
        (lambda: jb.sweep(jb.UCB, c=[]), "c is an empty list"),
        (lambda: jb.sweep(jb.UCB(), c=[1]), "class"),
        (lambda: jb.sweep(jb.envs.Gaussian, std=[1]), "means must be given"),
        (lambda: jb.sweep(jb.BetaThompson, alpha=range(1, 10**4), beta=range(1, 10**4)), "99,980,001 combinations"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()


@given(st.floats() | st.integers() | st.text() | st.none() | st.lists(st.floats() | st.text(), max_size=3))
def test_any_setting_is_kept_or_clearly_refused(value):
    try:
        assert jb.UCB(value).c == float(value)
    except jb.InputError as error:
        assert str(error).startswith("UCB: c must")  # noqa: PT017


def test_sweep_is_the_product_in_order():
    swept = jb.sweep(jb.GradientBandit, step_size=np.array([0.1, 0.2]), baseline=("none", "past"))
    assert [(p.step_size, p.baseline) for p in swept] == [(0.1, "none"), (0.1, "past"), (0.2, "none"), (0.2, "past")]


def test_a_setting_that_is_a_list_is_swept_by_a_list_of_lists():
    assert [env.means.tolist() for env in jb.sweep(jb.envs.Gaussian, means=[0, 1], std=[1, 2])] == [[0, 1], [0, 1]]
    assert [env.means.tolist() for env in jb.sweep(jb.envs.Bernoulli, means=[[0, 1], [1]])] == [[0, 1], [1]]


def test_spellings_of_one_number_trace_once():
    traces = []
    doubled = jax.jit(lambda policy: (traces.append(1), 2 * policy.c)[1])
    assert [doubled(jb.UCB(c)) for c in (1, 1.0, np.float32(1), jnp.array(1), np.int8(3))] == [2, 2, 2, 2, 6]
    assert len(traces) == 1


def test_settings_can_be_made_and_differentiated_under_a_trace():
    assert jax.grad(lambda c: jb.UCB(c).c ** 2)(3.0) == 6
    assert jax.grad(lambda policy: -policy.epsilon)(jb.EpsilonGreedy()).epsilon == -1
    assert jax.grad(lambda mean: jb.envs.Gaussian([0.0, mean]).means.sum())(3.0) == 1


@pytest.mark.parametrize(
    ("thing", "expected"),
    [
        (jb.EpsilonGreedy(), "EpsilonGreedy(epsilon=0.1)"),
        (jb.EpsilonGreedy(np.float32(0.3), 0.5), "EpsilonGreedy(epsilon=0.3, step_size=0.5)"),
        (jb.BetaThompson(), "BetaThompson"),
        (jb.GradientBandit(1, "none"), "GradientBandit(step_size=1, baseline=none)"),
        (jb.envs.Bernoulli(np.arange(9) / 10), "Bernoulli(means=[0, 0.1, 0.2, ... 9 in all])"),
        (Optimist(), "Optimist(bonus=1)"),
    ],
)
def test_labels(thing, expected):
    assert label(thing) == expected


class Annotated(Optimist):
    array: jax.Array = 1.0
    text: "np.ndarray | NameOutOfReach" = 1.0  # noqa: F821
    weights: Any = (1.0, 2.0)
    made: Any = dataclasses.field(default_factory=lambda: np.ones(2))
    sizes: "list[int] | None" = None
    shortlist_size: "Shortlist | None" = None
    declared: jax.Array | None = jb.setting(None, rank=0)
    unclear: jax.Array | None = None
    unresolved: "SequenceOutOfReach[float]" = None  # noqa: F821


Shortlist = int


@pytest.mark.parametrize(
    ("name", "count"),
    [("array", 3), ("text", 3), ("shortlist_size", 3), ("declared", 3), ("weights", 1), ("made", 1), ("sizes", 1)],
)
def test_where_one_value_ends_is_not_read_from_the_text_of_an_annotation(name, count):
    assert len(jb.sweep(Annotated, **{name: [1, 2, 3]})) == count


@pytest.mark.parametrize("name", ["unclear", "unresolved"])
def test_a_list_that_may_be_one_value_or_several_is_refused(name):
    assert len(jb.sweep(Annotated, **{name: [[1, 2], [3, 4]]})) == len(jb.sweep(Annotated, **{name: [min, max]})) == 2
    with pytest.raises(jb.InputError, match=rf"{name} has no default.*rank=0.*rank=1"):
        jb.sweep(Annotated, **{name: [1, 2, 3]})


def test_a_named_tuple_is_one_value():
    assert len(jb.sweep(Annotated, bonus=jb.Observation(1))) == 1


Rate, NotAfloat = float, int


def test_whole_numbers_become_floats_by_default_and_type():
    class Typed(Optimist):
        by_default: jax.Array = 1.0
        by_alias: "Rate" = 1
        inside: tuple[float, float] = (1, 2)
        count: "NotAfloat" = 1
        either: int | float = 1

    assert [number.dtype.kind for number in parted(Typed(2, 2)).numbers] == [*"fffffii"]
