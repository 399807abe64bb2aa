"""The measure that `doctor`, `jb.testing` and these tests hold the engines to."""

import jax
import pytest

import jaxbandit as jb
from jaxbandit.results.agreement import difference, disagreement
from jaxbandit.results.schema import VARIABLES


def study():
    return jb.simulate(jb.UCB(), jb.envs.GaussianTestbed(), steps=30, runs=500, quantiles=[0.5])


def with_one_value_off(results, name, by=0.01):
    changed = results.copy(deep=True)
    changed[name].values.flat[-1] += by * abs(results[name]).max().item()
    return changed


@pytest.mark.parametrize("name", VARIABLES)
def test_one_wrong_value_of_any_variable_is_found(name):
    assert difference(study(), study()) is None
    assert difference(study(), with_one_value_off(study(), name)).startswith(f"{name} differs")


def test_only_the_exact_comparison_minds_a_last_digit():
    nudged = with_one_value_off(study(), "total_reward", by=1e-7)
    assert difference(study(), nudged) is None
    assert difference(study(), nudged, exact=True) == "total_reward differs in 0.20% of its runs"


@pytest.mark.parametrize(
    ("also_in_float64", "verdict"),
    [(False, None), (True, "final_regret differs in 0.20% of its runs, even in float64")],
)
def test_a_run_is_put_down_to_rounding_only_if_it_agrees_in_float64(also_in_float64, verdict):
    def play(engine):
        is_off = engine == "xla" and (also_in_float64 or not jax.config.jax_enable_x64)
        return with_one_value_off(study(), "final_regret") if is_off else study()

    assert disagreement(play) == verdict
