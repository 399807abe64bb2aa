"""Plans from an earlier experiment."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import jaxbandit as jb
from jaxbandit.ab.distribution import Distribution
from jaxbandit.ab.world import World
from tests.ab.test_plan import assert_column
from tests.helpers import assert_within_error

BRIEF = {"visitors": 1000, "batch": 500, "runs": 20, "power": None}


def counts(visitors, conversions):
    return pd.DataFrame({"visitors": visitors, "conversions": conversions}, list("ABC"[: len(visitors)]))


def spending(rng, size, buyers):
    return rng.lognormal(4.4, 0.9, size).round(2) * (rng.random(size) < buyers)


def test_doubt_in_past_rates_is_carried_into_the_plan():
    past = pd.DataFrame({"visitors": [1, 1], "conversions": [1, 0]}, ["old", "new"])
    table = jb.ab.plan(past=past, visitors=100, batch=100, power=None)
    x = np.linspace(0, 1, 2001)[1::2]
    expected_gap = np.mean(2 * x[:, None] * 2 * (1 - x) * np.abs(x[:, None] - x))  # Beta(2, 1) against Beta(1, 2)
    assert_column(table, "fixed", "conversions_lost", 50 * expected_gap)


def test_the_chance_of_being_best():
    each = [stats.beta(1 + conversions, 13 - conversions) for conversions in (3, 4, 6)]
    exact = [
        integrate.quad(lambda x, n=n: each[n].pdf(x) * each[n - 1].cdf(x) * each[n - 2].cdf(x), 0, 1)[0]
        for n in range(3)
    ]
    assert jb.ab.Study(past=counts([12] * 3, [3, 4, 6]), **BRIEF).chance_best.tolist() == pytest.approx(exact, abs=1e-4)


def test_the_control_of_a_dataframe_goes_by_its_name():
    rows = pd.DataFrame({"treatment": [1, 0], "visitors": [1000, 2000], "conversions": [60, 100]})
    for past, control in (rows, "0"), (rows.drop(columns="treatment").set_axis(["challenger", "control"]), "control"):
        study = jb.ab.Study(past=past, **BRIEF)
        assert (study.names[0], study.past.seen.visitors.ravel().tolist()) == (control, [2000, 1000])


def test_equal_variants_are_as_likely_to_lose_as_to_win():
    study = jb.ab.Study(past=counts([1000, 1000], [50, 50]), visitors=20_000, batch=10_000, runs=4000, power=None)
    found = study.findings.loc["fixed", "B"]
    assert study.chance_best.tolist() == pytest.approx([0.5, 0.5])
    assert_within_error(
        found["found_better"], found["found_better_sem"], found["found_worse"], found["found_worse_sem"]
    )
    assert "best variant (" not in study.advice()


@pytest.mark.parametrize("is_rare", [True, False])
def test_the_prior_is_on_the_scale_of_the_data(is_rare):
    past = counts([10**6, 200], [500, 0] if is_rare else [10**6 - 500, 200])
    study = jb.ab.Study(past=past, **BRIEF)
    rates = study.world.means.ravel() if is_rare else 1 - study.world.means.ravel()
    assert rates[1] == pytest.approx(0.0005, rel=0.35)
    assert study.chance_best["B"] == pytest.approx(0.5, abs=0.05)


def test_a_chosen_lift_replaces_the_past_one():
    study = jb.ab.Study(past=counts([10**6] * 3, [100_000, 90_000, 150_000]), relative_lift=0.1, **BRIEF)
    assert study.world.means.ravel() == pytest.approx([0.1, 0.1, 0.11], rel=1e-4)


def test_an_uneven_split_is_reported_unless_it_was_meant():
    past = counts([10_000, 8000], [500, 480])
    assert "p = 3e-50" in jb.ab.Study(past=past, **BRIEF).advice()
    assert "not split" not in jb.ab.Study(past=past, split=[5, 4], **BRIEF).advice()


def test_a_ramp_during_a_sale_does_not_make_a_variant_best():
    rows = {"day": [1, 1, 2, 2], "variant": list("ABAB"), "visitors": [9000, 1000, 1000, 9000]}
    past = jb.ab.read_csv(pd.DataFrame(rows | {"conversions": [450, 50, 100, 900]}))
    assert past["conversions"].tolist() == [550, 950]
    assert jb.ab.Study(past=past, **BRIEF).chance_best.tolist() == pytest.approx([0.5, 0.5], abs=0.01)


@given(st.integers(0, 2**32 - 1), st.integers(2, 3000), st.sampled_from([0.01, 0.3, 1]))
def test_a_distribution_keeps_its_mean_variance_and_skew(seed, size, buyers):
    values = np.r_[spending(np.random.default_rng(seed), size, buyers), 1, 2]
    kept = Distribution.of(values)
    assert len(kept.values) <= 12
    assert (kept.mean, kept.std) == pytest.approx((values.mean(), values.std()))
    assert kept.skew == pytest.approx(np.mean(((values - values.mean()) / values.std()) ** 3), rel=0.05, abs=0.05)


def test_a_batch_is_distributed_like_resampled_visitors():
    rng = np.random.default_rng(0)
    values, runs = spending(rng, 20_000, 0.01), 20_000
    kept = Distribution.of(values)
    world = World(np.c_[[kept.mean]], np.c_[[kept.std]], np.zeros((1, 1)), 1, distributions=(kept,))
    ours = world.visited(np.full((1, runs), 100), np.full((1, runs), kept.mean), rng)
    theirs = rng.choice(values, (runs, 100))
    for found, expected, bounds in [
        (ours.means, theirs.mean(1), [0.05, 1, 3]),
        (ours.variances, theirs.var(1, ddof=1), [1, 200, 1000]),
    ]:
        for bound in bounds:
            assert np.mean(found < bound) == pytest.approx(np.mean(expected < bound), abs=0.03)


def test_a_skewed_metric_fools_the_usual_test_but_not_the_rules():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"variant": ["A", "B"] * 20_000, "revenue": spending(rng, 40_000, [0.006, 0.012] * 20_000)})
    options = {"visitors": 20_000, "batch": 1000, "runs": 3000, "power": None}
    past = jb.ab.read_csv(rows)
    skewed, normal = (jb.ab.Study(past=each, **options) for each in (past.iloc[::-1], past.round(3)))
    assert (
        skewed.table.loc["thompson", "pooled_false_positives"]
        > 2 * normal.table.loc["thompson", "pooled_false_positives"]
    )
    assert skewed.table["keeps_level"].drop("peeking").all()
    with pytest.raises(jb.InputError, match="no value is below 0"):
        jb.ab.Study(past=past, lift=1, less_is_better=True)
    assert ["simulated as normal" in study.advice() for study in (skewed, normal)] == [False, True]
