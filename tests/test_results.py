from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxbandit as jb
from tests.helpers import Always


@pytest.fixture(scope="module")
def results():
    envs = {"second is best": jb.envs.Bernoulli([0.1, 0.9]), "first is best, ε": jb.envs.Gaussian([3, 0, 1])}
    policies = [Always(0), jb.GradientBandit(baseline="none"), Always(1)]
    return jb.simulate(policies, envs, steps=40, runs=9, quantiles=[0.5], seed=2**63 - 1)


def test_summary_ranks_within_each_environment(results):
    table = jb.summary(results)
    assert table["rank"].tolist() == [1, 2, 3] * 2
    assert table.index[[0, 3]].tolist() == [("second is best", "Always(arm=1)"), ("first is best, ε", "Always(arm=0)")]
    assert table.iloc[2][["regret", "optimal"]].tolist() == pytest.approx([32, 0])


def test_intervals_are_students(results):
    one = results.isel(env=1, policy=1)  # selecting drops the dimensions, and summary must cope
    row, rewards = jb.summary(one).iloc[0], one["total_reward"].values / 40
    assert row[["reward_low", "reward_high"]].tolist() == pytest.approx(
        stats.ttest_1samp(rewards, 0).confidence_interval()
    )


def test_one_run_has_no_interval(results):
    assert jb.summary(results.isel(run=[0]))["regret_low"].isna().all()


@pytest.mark.parametrize("other", [None, xr.Dataset()])
def test_summary_refuses_other_things(other):
    with pytest.raises(jb.InputError):
        jb.summary(other)


def test_saved_results_come_back_whole(results, tmp_path):
    jb.save(results, tmp_path / "résultats.nc")
    loaded = jb.load(str(tmp_path / "résultats.nc"))
    xr.testing.assert_identical(loaded, results)
    assert jb.summary(loaded).equals(jb.summary(results))
    assert loaded.sel(baseline="none")["policy_class"] == "GradientBandit"
    assert [path.name for path in tmp_path.iterdir()] == ["résultats.nc"]


def test_a_file_of_format_1_opens():
    loaded = jb.load(Path(__file__).with_name("data") / "format-1.nc")
    assert loaded["policy"].values.tolist() == ["UCB(c=1)", "EpsilonGreedy(epsilon=0.5)"]
    assert loaded["regret_quantiles"].shape == (1, 2, 1, 6)
    np.testing.assert_allclose(
        jb.summary(loaded)["regret"].sort_index(), loaded["regret"].sortby("policy")[0, :, -1], rtol=1e-6
    )


def test_other_results_are_replaced_only_when_asked(results, tmp_path):
    path, other = tmp_path / "results.nc", results.isel(policy=[0])
    jb.save(results, path)
    jb.save(results, path)  # the same again loses nothing
    with pytest.raises(jb.InputError, match="overwrite=True"):
        jb.save(other, path)
    assert jb.load(path).identical(results)
    jb.save(other, path, overwrite=True)
    assert jb.load(path).identical(other)


def test_a_failed_save_leaves_the_old_file(results, tmp_path):
    path = tmp_path / "results.nc"
    jb.save(results, path)
    with pytest.raises(TypeError):
        jb.save(results.assign_attrs(unsavable={}), path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert jb.load(path).identical(results)


def test_bad_files_are_named(results, tmp_path):
    jb.save(results, tmp_path / "good.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "good.nc").read_bytes()[:3000])
    (tmp_path / "text.nc").write_text("a,b")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    jb.save(results.assign_attrs(format_version=99), tmp_path / "newer.nc")
    causes = {
        "cut": "as netCDF",
        "text": "as netCDF",
        "foreign": "did not write",
        "newer": "format 99",
        "no": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(jb.InputError, match=f"{name}.nc.*{cause}"):
            jb.load(tmp_path / f"{name}.nc")
    with pytest.raises(jb.InputError, match=r"cannot write .*missing"):
        jb.save(results, tmp_path / "missing" / "results.nc")
