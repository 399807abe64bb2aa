import html
import re

import numpy as np
import pytest
from scipy import stats

import jaxbandit as jb
from jaxbandit.ab import comparison, designs, trial
from jaxbandit.ab.allocation import Adaptive
from jaxbandit.ab.rules import Rule, dunnett
from jaxbandit.ab.world import World
from tests.helpers import assert_within_error

RATES = [0.10, 0.12]


def assert_column(table, design, column, expected, its_error=0.0):
    assert_within_error(table.loc[design, column], table.loc[design, f"{column}_sem"], expected, its_error)


@pytest.fixture(scope="module")
def textbook():
    return jb.ab.Study(RATES, visitors=7682, batch=3841, runs=20_000)


def test_the_fixed_test(textbook):
    for column, expected in [("power", 0.8), ("right_winner", 0.8), ("false_positives", 0.05)]:
        assert_column(textbook.table, "fixed", column, expected, 0.0005)
    for column, expected in [("lift_bias", 0), ("lift_coverage", 0.95)]:
        assert_column(textbook.table, "fixed", column, expected)
    assert textbook.table.loc["fixed", ["conversions_lost", "visitors_needed"]].tolist() == pytest.approx([76.82, 7682])


@pytest.mark.parametrize(("variants", "threshold"), [(2, 1.96), (3, 2.21), (4, 2.35), (6, 2.51)])
def test_dunnetts_thresholds(variants, threshold):
    assert dunnett(0.05, np.ones(variants)) == pytest.approx(threshold, abs=0.005)


def test_an_uneven_split():
    table = jb.ab.plan(baseline=0.1, lift=0.02, variants=3, split=[8, 1, 1], batch=5000, visitors=25_000, runs=20_000)
    assert table.loc["fixed", "threshold"] == pytest.approx(
        2.235, abs=0.002
    )  # the challengers' z are hardly correlated
    assert table.loc["fixed", "conversions_lost"] == pytest.approx(0.9 * 25_000 * 0.02)
    assert_column(table, "fixed", "false_positives", 0.05)
    needed = table.loc["fixed", "visitors_needed"]
    sized = jb.ab.plan(rates=[0.1, 0.12, 0.1], split=[8, 1, 1], visitors=needed, batch=needed, power=None)
    assert_column(sized, "fixed", "power", 0.8)


def test_a_plan_from_a_baseline_takes_the_days_that_it_needs():
    study = jb.ab.Study(baseline=0.1, relative_lift=0.2, variants=3, daily_visitors=1000, runs=200)
    assert study.world.means.ravel().tolist() == [0.1, 0.12, 0.1]
    assert study.table.loc["fixed", "days_needed"] == pytest.approx(13.7, abs=0.05)
    assert (study.timeline, study.summary().loc["fixed", "Days needed"]) == ((14_000, 1000, 0), "14")


def test_testing_and_then_serving_the_leader():
    study = jb.ab.Study(RATES, visitors=200_000, batch=5000, runs=4000)
    wrong_leader = stats.norm.sf(0.02 / np.sqrt((0.1 * 0.9 + 0.12 * 0.88) / 5000))
    assert study.table.loc["test_then_serve", "conversions_lost"] == pytest.approx(
        100 + 3800 * wrong_leader, abs=4 * 3800 * np.sqrt(wrong_leader / 4000)
    )
    assert study.table.loc["test_then_serve", "visitors_used"] == 10_000
    assert study.recommended == "test_then_serve"
    assert (
        "on the first 10,000 visitors: a challenger differs from the control if its |z| is above 1.96" in study.advice()
    )


def test_a_harmful_variant_is_caught_and_a_lucky_one_is_a_wrong_winner():
    study = jb.ab.Study([0.1, 0.1, 0.05], visitors=30_000, batch=10_000, runs=5000, power=None)
    assert study.findings.loc["fixed", "catches_harm"].tolist() == pytest.approx([np.nan, np.nan, 1], nan_ok=True)
    assert study.table.loc["fixed", ["power", "catches_harm", "right_winner"]].tolist() == [1, 1, 0]
    assert_column(study.table, "fixed", "wrong_winner", 2 * stats.norm.sf(2.212))  # B wins, or it loses and so A wins
    assert "Harm is caught in this share of experiments: C in >99%" in study.advice()


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ({"baseline": 0.12, "lift": 0.03}, {"rates": [0.88, 0.91]}),
        ({"means": [5, 4.8, 5.1], "stds": 2}, {"means": [-5, -4.8, -5.1], "stds": 2}),
    ],
)
def test_less_is_better_mirrors_more_is_better(less, more):
    options = {"visitors": 3000, "batch": 500, "runs": 3000, "power": None}
    first, second = jb.ab.plan(**less, **options, less_is_better=True), jb.ab.plan(**more, **options)
    for column in "conversions_lost", "power", "right_winner", "picks_best":
        errors = (1e-4 + table[f"{column}_sem"] for table in (first, second))
        assert_within_error(first[column], next(errors), second[column], next(errors))


@pytest.mark.parametrize("drift", [0.02, -0.02])
def test_each_rule_keeps_its_level_without_knowing_the_drift(drift):
    options = {"rates": [0.05, 0.055], "visitors": 60_000, "batch": 6000}
    table = jb.ab.plan(**options, drift=drift, control_share=0.2).drop("peeking")
    assert (table["false_positives"] < 0.05 + 4 * table["false_positives_sem"]).all()
    assert table["keeps_level"].all()
    assert table["threshold"].equals(
        jb.ab.plan(**options, control_share=0.2, runs=20, seed=1)["threshold"].drop("peeking")
    )
    if drift > 0:
        assert_column(table, "thompson", "pooled_false_positives", 0.82, 0.005)
        assert_column(table, "thompson_floor", "pooled_false_positives", 0.58, 0.005)


@pytest.mark.parametrize(("floor", "false_positives"), [(0, 0.09), (0.1, 0.06)])
def test_stratifying_alone_does_not_keep_the_level(floor, false_positives):
    world, rng = World(np.c_[[0.0525] * 2], None, np.c_[[0.02] * 2], 60_000), np.random.default_rng(0)
    design = designs.Design(Adaptive(jb.BetaThompson, world, floor), Rule("stratified", 1.96))
    timeline = trial.Timeline(60_000, 6000, 0)
    *_, last = trial.stretches(design, world.drawn(20_000, rng), timeline, timeline.ends, rng)
    assert np.abs(design.rule.findings(last.so_far.lifts)).mean() == pytest.approx(false_positives, abs=0.01)


def test_the_weighted_z_keeps_its_level_in_small_batches():
    runs, rng = 50_000, np.random.default_rng(0)
    world, timeline = World(np.zeros((2, 1)), np.ones((2, 1)), np.zeros((2, 1)), 625), trial.Timeline(625, 25, 0)
    thompson = Adaptive(jb.GaussianThompson, world)

    def clipped(seen, start, stop, rng):
        return rng.multinomial(stop - start, np.clip(thompson.chances(seen), 0.1, 0.9)).T

    design = designs.Design(clipped, Rule("weighted", 1.96))
    *_, last = trial.stretches(design, world.drawn(runs, rng), timeline, timeline.ends, rng)
    counts, error = last.so_far.counts, np.sqrt(0.05 / runs)
    pooled = np.diff(counts.means, axis=0) / np.sqrt((1 / counts.visitors).sum(axis=0))
    assert_within_error(np.mean(np.abs(pooled) > 1.96), error, 0.0617)
    lifts = last.so_far.lifts
    weighted = np.abs(lifts.difference / np.sqrt(lifts.inverse_visitors.sum(axis=0))) > 1.96
    assert_within_error(weighted.mean(), error, 0.0501)
    # Those take the variance as known. The rule takes the larger of two estimates of it, which errs on the safe side.
    assert 0.04 < np.abs(design.rule.findings(lifts)).mean() < weighted.mean()


def test_a_design_that_breaks_its_level_is_never_recommended(monkeypatch):
    monkeypatch.setattr(Rule, "for_a_moving_split", lambda *_: Rule("pooled", 1.96))
    study = jb.ab.Study([0.05, 0.065], drift=0.02, visitors=60_000, batch=6000, runs=2000)
    assert study.table.loc["thompson", "power"] > 0.8
    assert study.table["conversions_lost"].idxmin() == "thompson"
    assert study.table.index[~study.table["keeps_level"]].tolist() == ["peeking", "thompson", "thompson_floor"]
    assert study.recommended in ("test_then_serve", "sequential")


def test_noise_does_not_choose_between_equal_designs():
    for visitors in 4000, 7700:  # too few for any design, and just enough; top_two is an even split here
        chosen = {jb.ab.Study(RATES, visitors=visitors, batch=visitors, runs=500, seed=n).recommended for n in range(8)}
        assert chosen == {"fixed"}


@pytest.mark.parametrize(("looks", "false_positives"), [(5, 0.142), (10, 0.193)])
def test_peeking(looks, false_positives):
    table = jb.ab.plan(rates=RATES, visitors=7700, batch=7700 // looks, power=None)
    assert_column(table, "peeking", "false_positives", false_positives, 0.001)
    assert table.loc["sequential", "false_positives"] < 0.05
    assert table.loc["peeking", "power"] > table.loc["fixed", "power"]


@pytest.mark.parametrize(
    "metric", [{"rates": [0.3] * 2}, {"rates": [0.3] * 4}, {"means": [1e4] * 3, "stds": [1, 2, 1]}], ids=str
)
def test_with_no_difference_any_finding_is_a_false_positive(metric):
    table = jb.ab.plan(**metric, visitors=4000, batch=400, runs=5000)
    assert_within_error(table["power"], table["power_sem"], table["false_positives"], table["false_positives_sem"])
    assert not table[["recommended", "right_winner"]].any(axis=None)
    assert table.loc["sequential", "false_positives"] < 0.05 < table.loc["peeking", "false_positives"]
    assert (table[["conversions_lost", "picks_best", "visitors_needed"]] == [0, 1, np.inf]).all(axis=None)
    assert_column(table, "fixed", "false_positives", 0.05)


def test_a_continuous_metric():
    table = jb.ab.plan(means=[50, 51], stds=[8, 12], visitors=2000, batch=500, runs=5000)
    error = np.sqrt((64 + 144) / 1000)
    assert_column(table, "fixed", "power", stats.norm.sf(1.96 - 1 / error) + stats.norm.sf(1.96 + 1 / error))
    by_z = 2 * (64 + 144) * 2.8016**2
    assert by_z < table.loc["fixed", "visitors_needed"] < by_z + 5  # Student's t takes about one more in each variant
    assert_column(table, "fixed", "picks_best", stats.norm.cdf(1 / error))


def test_the_visitors_needed_do_give_that_power():
    needed = jb.ab.plan(rates=[0.1, 0.15], visitors=1000, batch=200, runs=5000)["visitors_needed"]
    for design in "sequential", "thompson_floor", "top_two":
        table = jb.ab.plan(rates=[0.1, 0.15], visitors=needed[design], batch=200, runs=5000, power=None, seed=1)
        assert_column(table, design, "power", 0.8, table.loc[design, "power_sem"])


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("gaussian", [False, True])
def test_batches_match_the_simulator_visitor_by_visitor(delay, gaussian):
    means = [0.3, 0.45, 0.4]
    metric = {"means": means, "stds": 0.5} if gaussian else {"rates": means}
    table = jb.ab.plan(**metric, visitors=300, batch=30, delay=delay, power=None)
    env = jb.envs.Delayed(jb.envs.Gaussian(means, 0.5) if gaussian else jb.envs.Bernoulli(means), 30 * delay, 30)
    thompson = jb.GaussianThompson(prior_std=np.inf, noise_std=0.5) if gaussian else jb.BetaThompson()
    results = jb.simulate([thompson, jb.TopTwoThompson()], env, steps=300, runs=10_000, record=1).squeeze()
    for design, regret, error in zip(["thompson", "top_two"], results["regret"], results["regret_sem"], strict=True):
        assert_column(table, design, "conversions_lost", regret.item(), error.item())


def test_floors_and_the_controls_share_hold_in_every_batch_of_every_run():
    world = World(np.c_[[0.05, 0.5, 0.2]], None, np.zeros((3, 1)), 1010)
    found = designs.all_designs(world, designs.fixed_design(world, np.ones(3), 0.05), 500, 0.05, 0.07, 0.25)
    timeline = trial.Timeline(1010, 100, 0)

    def splits(name):
        rng = np.random.default_rng(0)
        return np.array(
            [each.split for each in trial.stretches(found[name], world.drawn(99, rng), timeline, timeline.ends, rng)]
        )

    floored, controlled = splits("thompson_floor"), splits("thompson_control")
    assert (floored[:-1].min(), floored[-1].min(), set(controlled[:-1, 0].ravel())) == (7, 1, {25})
    assert (floored.sum(axis=1).T == [100] * 10 + [10]).all()


def test_a_delay_holds_back_decisions_and_stopping():
    late = jb.ab.Study([0, 1], visitors=1000, batch=100, delay=2, runs=100, power=None)
    assert late.table.loc["peeking", ["visitors_used", "conversions_lost"]].tolist() == [300, 150]
    assert late.traffic.loc["thompson", "B"].round(1).tolist() == [0.5] * 3 + [1] * 7


def test_drift_moves_the_best_variant_and_fools_the_usual_test():
    crossing = jb.ab.plan(rates=[0.2, 0.1], drift=[0, 0.2], visitors=1000, batch=100, runs=20, power=None)
    assert crossing.loc["fixed", "conversions_lost"] == pytest.approx(1000 * 0.05 / 2)
    table = jb.ab.plan(rates=RATES, drift=0.2, visitors=20_000, batch=1000, runs=2500, power=None)
    assert_column(table, "fixed", "lift_bias", 0)
    assert table.loc["thompson", "pooled_false_positives"] > 0.3


def test_huge_experiments_scale_like_small_ones():
    small, huge = (
        jb.ab.plan(rates=[0.1, 0.1 + 0.5 / np.sqrt(n)], visitors=n, batch=n // 10, power=None) for n in (10**6, 10**10)
    )
    for column, scale in [("conversions_lost", 100), ("power", 1), ("false_positives", 1)]:
        errors = (1e-9 + each for each in (huge[f"{column}_sem"] / scale, small[f"{column}_sem"]))
        assert_within_error(huge[column] / scale, next(errors), small[column], next(errors))


def test_the_seed_alone_decides(monkeypatch):
    options = {"rates": RATES, "visitors": 400, "batch": 100, "runs": 12_000, "power": None}
    first = jb.ab.plan(**options)
    monkeypatch.setattr(comparison, "cores", lambda: 1)
    assert jb.ab.plan(**options, control_share=0.2).drop("thompson_control").equals(first)
    assert not jb.ab.plan(**options, seed=1).equals(first)


def test_settings_by_name_go_to_those_variants():
    options = {"means": {"old": 1, "new": 2}, "visitors": 40, "batch": 20, "runs": 20, "power": None}
    world = jb.ab.Study(**options, stds={"new": 30, "old": 1}, drift={"new": 5, "old": 0}).world
    assert (world.stds.ravel().tolist(), world.drift.ravel().tolist()) == ([1, 30], [0, 5])
    with pytest.raises(jb.InputError, match="stds is for a, b, but the variants are old, new"):
        jb.ab.Study(**options, stds={"a": 1, "b": 1})


def test_advice_and_figures(textbook):
    assert "a fixed split loses 77 conversions" in textbook.advice()
    assert "for peeking" in textbook.advice()
    assert [0.8, 0.8] in [list(line.get_xdata()) for line in textbook.plot_trade_off().lines]
    named = jb.ab.Study({"$1 or $2": 0.1, "_b": 0.2}, visitors=40, batch=10, runs=20)
    figure = named.plot_traffic()
    figure.draw_without_rendering()
    assert [(text.get_text(), text.get_parse_math()) for text in figure.legends[0].texts] == [
        ("$1 or $2", False),
        ("_b", False),
    ]
    legend = [text.get_text() for text in named.plot_trade_off().get_legend().texts]
    assert [text.split()[0] for text in legend] == named.table.index.tolist()
    assert "peeking (breaks its level)" in legend


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    study = jb.ab.Study({"<b>old": 0.1, "new & </td>": 0.2}, visitors=400, batch=100, runs=50, seed=4711)
    study.save_page(tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{22})', page) == ["data:image/png;base64,"] * 2
    assert "<b>" not in page
    for text in "new & </td>", "4711", study.rules[study.recommended], study.advice().split("\n")[0]:
        assert html.escape(text) in page
    with pytest.raises(jb.InputError, match="exists"):
        jb.ab.Study(RATES, visitors=400, batch=100, runs=50).save_page(tmp_path / "plan.html")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rates": [10, 12]}, r"rates\[0\] must be from 0 to 1, not 10; write 10% as 0.1"),
        ({"rates": [0.1]}, "from 2 to 50 variants"),
        ({"rates": 0.1}, "must be a list"),
        ({"rates": [0.1, np.nan]}, r"rates\[1\] must be finite"),
        ({"rates": [0, 0]}, "nothing to test"),
        ({"rates": None}, "give one of rates, means or past results"),
        ({"rates": None, "means": [1, 2]}, "means and stds go together"),
        ({"drift": [0.1, 0.1, 0.1]}, "3 numbers, but there are 2 variants"),
        ({"drift": -0.11}, "with its drift, the rate of variant 0"),
        ({"batch": 2000}, "more than the 1,000 visitors"),
        ({"batch": 1}, "too small to give each"),
        ({"visitors": 10**9}, "use a batch of 100,000 or more"),
        ({"floor": 0.6}, "floor must be at least 0 and at most 0.5"),
        ({"alpha": 5}, "alpha must be"),
        ({"runs": 10}, "runs must be at least 20"),
        ({"lift": 0.01}, "lift goes with a baseline or past results"),
        ({"rates": None, "baseline": 0.1}, "give the least lift worth finding"),
        ({"rates": None, "baseline": 0.1, "lift": 2}, "takes the rate from 0.1 to 2.1"),
        ({"split": [1, 0]}, r"split\[1\] must be finite and above 0"),
        ({"days": 3, "daily_visitors": 10}, "with days, give one of"),
        ({"visitors": None, "drift": 0.01}, "needs visitors or days"),
        ({"visitors": None, "rates": [0.1, 0.1]}, "give visitors or days"),
        ({"less_is_better": "no"}, "must be True or False"),
        ({"names": ["a", "a"]}, "2 different names"),
    ],
)
def test_bad_plans(changes, message):
    with pytest.raises(jb.InputError, match=message):
        jb.ab.plan(**{"rates": RATES, "visitors": 1000, "batch": 100, **changes})
