import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxbandit as jb
from jaxbandit.ab import trial
from jaxbandit.ab.counts import Counts
from jaxbandit.ab.lifts import Lifts
from jaxbandit.ab.rules import Rule


def daily(visitors, conversions, names="ABC"):
    """Each argument has a row for each variant."""
    variants, days = np.indices(np.shape(visitors))
    columns = {
        "day": days,
        "variant": np.array(list(names))[variants],
        "visitors": visitors,
        "conversions": conversions,
    }
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})


def simulated(name, runs, **options):
    """Return the planner's design, and the visitors and conversions that it gave, by variant, run and day."""
    study, rng = jb.ab.Study(**options, runs=20, power=None), np.random.default_rng(0)
    played = [
        *trial.stretches(study.designs[name], study.world.drawn(runs, rng), study.timeline, study.timeline.ends, rng)
    ]
    visitors, totals = (
        np.diff(np.stack([each.so_far.counts[part] for each in played], -1), prepend=0) for part in (0, 1)
    )
    return study.designs[name], played[-1].so_far, visitors, totals


def test_equal_variants_whose_traffic_and_rates_both_move_show_no_lift():
    visitors = np.array([[9000, 5000, 1000], [500, 3000, 8000], [500, 2000, 1000]])
    table = jb.ab.readout(daily(visitors, visitors * [0.05, 0.08, 0.12]), split="adaptive")
    assert table.loc["B", "rate"] > 1.5 * table.loc["A", "rate"]
    assert table["lift"].tolist() == pytest.approx([0, 0, 0], abs=1e-12)
    assert not table[["better", "harmful", "wrong_split"]].any(axis=None)
    assert table["chance_best"].tolist() == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize(
    ("visitors", "conversions"), [([80, 70], [48, 56]), ([20, 10], [0, 0]), ([10**6, 200], [500, 0]), ([9, 9], [1, 9])]
)
def test_the_interval_ends_where_the_score_test_rejects(visitors, conversions):
    row, (visitors, conversions) = (
        jb.ab.readout(daily(np.c_[visitors], np.c_[conversions])).loc["B"],
        np.array([visitors, conversions]),
    )
    for end in row["lift_low"], row["lift_high"]:
        likeliest = optimize.minimize_scalar(
            lambda rate, end=end: -stats.binom.logpmf(conversions, visitors, [rate, rate + end]).sum(),
            bounds=(max(0, -end), min(1, 1 - end)),
            options={"xatol": 1e-12},
        ).x + np.array([0, end])
        assert abs(row["lift"] - end) / np.sqrt(np.sum(likeliest * (1 - likeliest) / visitors)) == pytest.approx(
            1.96, abs=0.005
        )


@pytest.mark.parametrize("size", [4, 400])
def test_a_continuous_metric_gets_welchs_interval(size):
    old, new = np.random.default_rng(0).normal([[5], [6]], [[1], [3]], (2, size))
    table = jb.ab.readout(pd.DataFrame({"control": old, "new": new}))
    expected = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    assert table.loc["new", ["lift_low", "lift_high"]].tolist() == pytest.approx(list(expected), abs=1e-4)


@given(st.lists(st.tuples(*[st.integers(1, 3000)] * 2, *[st.floats(0, 1)] * 2), min_size=1, max_size=5))
def test_an_interval_holds_zero_just_when_the_planners_test_finds_nothing(days):
    visitors, rates = np.transpose(days).reshape(2, 2, -1)
    for weighting in "weighted", "stratified":
        lifts = Lifts.of(Counts(visitors, np.round(visitors * rates), None), weighting).summed()
        low, high = lifts.interval(1.96)
        assert -1 <= low <= lifts.lift <= high <= 1
        assert (low > 0 or high < 0) == (lifts.lift**2 > 1.96**2 * lifts.variance)


@pytest.mark.parametrize("name", ["thompson", "thompson_floor"])
def test_the_readout_decides_as_the_plan_does(name):
    design, evidence, visitors, totals = simulated(name, 40, rates=[0.1, 0.12, 0.085], visitors=12_000, batch=2000)
    planned = design.rule.findings(evidence.lifts)
    tables = [
        jb.ab.readout(daily(visitors[:, run], totals[:, run]), method=design.rule.weighting, rows="daily")
        for run in range(40)
    ]
    assert planned.any()
    np.testing.assert_array_equal([1 * table["better"][1:] - table["harmful"][1:] for table in tables], planned.T)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rates", "drift"),
    [
        ("fixed", [0.05, 0.06, 0.05], 0.03),
        ("thompson", [0.05, 0.05], 0.02),
        ("thompson", [0.05, 0.058], -0.02),
        ("thompson_floor", [0.05, 0.05, 0.06], 0.05),
    ],
)
def test_coverage_on_simulated_experiments_with_drift(name, rates, drift):
    runs = 400
    *_, visitors, totals = simulated(name, runs, rates=rates, drift=drift, visitors=60_000, batch=6000)
    tables = [jb.ab.readout(daily(visitors[:, run], totals[:, run]), rows="daily") for run in range(runs)]
    truth = np.subtract(rates, rates[0])
    coverage = np.mean([((each["lift_low"] <= truth) & (truth <= each["lift_high"])).all() for each in tables])
    assert 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs) < coverage < 0.995


@pytest.mark.parametrize("name", ["fixed", "thompson"])
@pytest.mark.parametrize("lift", [0, 0.01])
def test_only_sequential_intervals_survive_daily_looks(name, lift):
    *_, visitors, totals = simulated(name, 2000, rates=[0.05, 0.05 + lift], drift=0.03, visitors=60_000, batch=3000)
    by_day = Lifts.of(Counts(visitors, totals, None), "stratified")
    lifts = Lifts(*(np.cumsum(part, -1) if np.ndim(part) else part for part in by_day))
    critical = Rule.sequential("stratified", 0.05, 1, 0.01).critical_z(lifts.variance)
    assert lifts.allows(lift, critical).all(axis=-1).mean() > 0.95 > 0.93 > lifts.allows(lift, 1.96).all(axis=-1).mean()


def test_it_says_whether_daily_looks_are_allowed():
    data = daily([[5000, 4000], [5000, 4000]], [[250, 190], [300, 260]])
    once, always = jb.ab.readout(data), jb.ab.readout(data, daily_looks=True, lift=0.01)
    assert (once["daily_looks"].any(), always["daily_looks"].all()) == (False, True)
    assert "do not allow daily looks" in " ".join(once.attrs["findings"])
    error = np.sqrt(2 * (1 / 18) * (17 / 18) / 9000)
    gain = (0.01 / error) ** 2
    margin = error * np.sqrt((1 + 1 / gain) * (2 * np.log(20) + np.log(1 + gain)))
    assert np.ptp(always.loc["B", ["lift_low", "lift_high"]]) / 2 == pytest.approx(margin, rel=0.01)


@pytest.mark.parametrize("less_is_better", [False, True])
def test_harm_and_the_next_split(less_is_better):
    table = jb.ab.readout(daily(np.c_[[9000] * 3], np.c_[[900, 1200, 600]]), less_is_better=less_is_better, floor=0.05)
    best, worst = "CB" if less_is_better else "BC"
    assert (table.index[table["better"]].item(), table.index[table["harmful"]].item()) == (best, worst)
    assert table["next_share"].to_dict() == pytest.approx({"A": 0.05, best: 0.9, worst: 0.05})


def test_a_split_that_is_not_the_one_meant():
    uneven, swapping = (
        daily(np.c_[[10_000, 8000]], np.c_[[500, 480]]),
        daily([[800, 200], [200, 800]], [[8, 2], [2, 8]]),
    )
    assert jb.ab.readout(uneven)["split_p_value"].iloc[0] == pytest.approx(
        stats.chisquare([10_000, 8000]).pvalue, abs=0
    )
    for data, options, is_wrong in [
        (uneven, {}, True),
        (uneven, {"split": {"B": 4, "A": 5}}, False),
        (swapping, {}, True),
        (swapping, {"split": "adaptive"}, False),
        (swapping.assign(planned_share=[0.8, 0.2, 0.2, 0.8]), {}, False),
        (swapping.assign(planned_share=[0.8, 0.4, 0.2, 0.6]), {"split": "adaptive"}, True),
    ]:
        assert jb.ab.readout(data, **options)["wrong_split"].tolist() == [is_wrong] * 2


@pytest.mark.parametrize(
    "write",
    [
        lambda times: times,
        lambda times: times.dt.tz_localize("Asia/Tokyo"),
        lambda times: times.astype(str),
        lambda times: times.dt.strftime("%d/%m/%Y %H:%M"),
        lambda times: times.dt.strftime("%b %d, %Y %I:%M %p"),
        lambda times: times.dt.strftime("%Y%m%d"),
        lambda times: (times - pd.Timestamp(0)).dt.total_seconds(),
        lambda times: (times - pd.Timestamp(0)).dt.total_seconds() * 1000,
    ],
)
def test_days_however_they_are_written(write):
    rng = np.random.default_rng(0)
    days = rng.random(300) * 4
    rows = pd.DataFrame({"group": 1 * (rng.random(300) < 0.1 + days / 5), "converted": rng.random(300) < days / 4})
    times = pd.Series(pd.Timestamp("2024-01-30") + pd.to_timedelta((days * 1440).astype(int), "min"))
    expected = jb.ab.readout(rows.assign(day=days.astype(int)))
    assert expected.index.tolist() == [0, 1]
    pd.testing.assert_frame_equal(jb.ab.readout(rows.assign(day=[f"Day {8 + day:.0f}" for day in days // 1])), expected)
    pd.testing.assert_frame_equal(jb.ab.readout(rows.assign(timestamp=write(times))), expected)


@pytest.fixture(scope="module")
def visitors():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 2000)
    return pd.DataFrame({"group": group, "converted": rng.random(2000) < 0.1 + 0.2 * group})


def test_a_column_that_is_not_the_day_of_the_visit_is_not_taken_for_it(visitors):
    rng, expected = np.random.default_rng(1), jb.ab.readout(visitors)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 2000), "D")
    for extra in [
        {"time": rng.integers(5, 50, 2000) + 100 * visitors["converted"]},
        {"timestamp": [f"13:{n // 60:02}:{n % 60:02}" for n in range(2000)]},
        {"born": dates, "paid_on": pd.Series(dates).where(visitors["converted"]), "tags": [["x"]] * 2000},
    ]:
        pd.testing.assert_frame_equal(jb.ab.readout(visitors.assign(**extra)), expected)
    in_doubt = visitors.assign(last_seen=np.where(visitors["converted"], "2024-02-01", "2024-01-01"))
    with pytest.raises(jb.InputError, match=r"changes with 'last_seen'.*--day-column none"):
        jb.ab.readout(in_doubt)
    pd.testing.assert_frame_equal(jb.ab.readout(in_doubt, day_column="none"), expected)


def test_a_segment_with_another_split_is_compared_on_its_own():
    cells = [("spring", "A", 900, 45), ("spring", "B", 100, 5), ("autumn", "A", 100, 30), ("autumn", "B", 900, 270)]
    rows = [(campaign, arm, n < conversions) for campaign, arm, size, conversions in cells for n in range(size)]
    table = jb.ab.readout(pd.DataFrame(rows, columns=["campaign", "arm", "converted"]))
    assert table.loc["B", "lift"] == pytest.approx(0, abs=1e-12)
    assert "within each 'campaign'" in " ".join(table.attrs["findings"])


def test_totals_from_read_csv_keep_their_control_but_cannot_stand_for_days():
    steady = jb.ab.read_csv(daily(np.c_[[900, 900]], np.c_[[9, 20]], ["ad", "psa"]), control="psa")
    assert jb.ab.readout(steady).index.tolist() == ["psa", "ad"]
    with pytest.raises(jb.InputError, match="give readout the file itself"):
        jb.ab.readout(jb.ab.read_csv(daily([[900, 100], [100, 900]], [[9, 9], [1, 81]])))


@pytest.mark.parametrize(
    ("where", "visitors"),
    [("day>=2024-09-08", 60), ("day<2024-09-08", 40), (["day>2024-09-07", "day<=2024-09-08"], 50), ("visitors>10", 90)],
)
def test_a_range_of_rows(where, visitors):
    data = daily([[40, 50, 10]] * 2, [[4, 5, 2]] * 2)
    times = pd.Timestamp("2024-09-07 12:00", tz="America/Santiago") + pd.to_timedelta(
        data["day"], "D"
    )  # skips a midnight
    for days in times, times.dt.strftime("%d/%m/%Y"):
        assert jb.ab.readout(data.assign(day=days), where=where, rows="daily")["visitors"].tolist() == [visitors] * 2
