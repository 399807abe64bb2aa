"""Tables from results that users have cut or joined are right, or are refused."""

from pathlib import Path

import pytest
import xarray as xr

import jaxbandit as jb
from jaxbandit.results.schema import EXTENT

ENV, OTHER = jb.envs.Bernoulli([0.2, 0.8]), jb.envs.Bernoulli([0.5, 0.4, 0.1])
POLICIES = [jb.UCB(1), jb.UCB(2)]


def study(envs=ENV, policies=POLICIES, **options):
    return jb.simulate(policies, envs, **{"steps": 20, "runs": 8, **options})


def joined(dim, *studies):
    return xr.concat(studies, dim, join="outer", data_vars="all", coords="different", compat="equals")


@pytest.mark.parametrize("table", [jb.summary, jb.tails, jb.compare])
def test_studies_that_belong_together_give_the_tables_of_the_whole(table):
    whole = table(study([ENV, OTHER], warmup=5))
    assert table(joined("env", study(warmup=5), study(OTHER, warmup=5, record=3))).equals(whole)
    assert table(joined("policy", *(study([ENV, OTHER], policy, warmup=5) for policy in POLICIES))).equals(whole)


def test_a_part_of_a_join_is_right_by_itself():
    later = study(OTHER, steps=50, warmup=9)
    assert jb.summary(joined("env", study(), later).isel(env=1)).equals(jb.summary(later))


def test_cut_runs_give_the_tables_of_the_smaller_study():
    assert jb.summary(study(runs=20).isel(run=slice(8), step=[3], arm=[0])).equals(jb.summary(study()))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: joined("env", study(), study(OTHER, steps=50)), "different steps, 20 and 50"),
        (lambda: joined("policy", study(), study(policies=jb.UCB(3), steps=50)), "different steps"),
        (lambda: joined("env", study(), study(OTHER, warmup=5)), "different warm-ups, 0 and 5"),
        (lambda: joined("env", study(), study(OTHER, runs=9)), "lacks final_regret for some runs"),
        (lambda: joined("env", study(), study(OTHER, jb.UCB(1))), r"UCB\(c=2\) on .* lacks final_regret"),
        (lambda: joined("env", study(), study(seed=1)), "have the env Bernoulli.* twice"),
        (lambda: joined("policy", study({"a": ENV}), study({"a": OTHER}, jb.UCB(3))), "one env label stands for"),
        (lambda: joined("env", study(ENV, {"a": jb.UCB(1)}), study(OTHER, {"a": jb.UCB(2)})), "one policy label"),
        (lambda: joined("run", study(), study(seed=1)), "joined along env or policy only"),
        (lambda: joined("seed", study(), study(seed=1)), "joined along env or policy only"),
        (lambda: study().combine_first(study(steps=50, runs=9)), "more runs than were played"),
        (lambda: study().drop_vars("scored_to"), "they lack scored_to"),
        (lambda: study().isel(run=[0, 1, 1]), "have the run 1 twice"),
        (lambda: study().where(lambda results: results["c"] > 1), "lacks final_regret"),
        (lambda: study().mean("run"), "they lack run"),
    ],
)
def test_anything_else_is_refused(make, cause):
    for use in jb.summary, jb.tails, jb.compare, jb.plot.final_regret:
        with pytest.raises(jb.InputError, match=cause):
            use(make())


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_earlier_releases_are_guarded_too(version):
    path = Path(__file__).with_name("data") / f"format-{version}.nc"
    old, stored = jb.load(path), xr.load_dataset(path)
    assert all(old[name].variable.identical(stored[name].variable) for name in stored.variables)
    assert set(jb.compare(old, baseline=jb.UCB(1))["baseline"]) == {"UCB(c=1)"}
    longer = study(policies=jb.UCB(3), runs=old.sizes["run"], steps=999).assign_coords(env=old["env"][:1])
    with pytest.raises(jb.InputError, match="different steps"):
        jb.summary(
            xr.merge(
                [old.isel(env=[0]).reset_coords(drop=True), longer.reset_coords(drop=True)],
                join="outer",
                compat="no_conflicts",
            )
        )


@pytest.mark.parametrize("steps", [(20, 50), (50, 20)])
def test_so_is_a_join_that_an_earlier_release_saved(steps, tmp_path):
    def as_it_was(results):
        return results.drop_vars(["env_key", "policy_key", *EXTENT])

    first, second = as_it_was(study(steps=steps[0])), as_it_was(study(OTHER, steps=steps[1]))
    joined("env", first, second).to_netcdf(tmp_path / "joined.nc")
    old = jb.load(tmp_path / "joined.nc")
    with pytest.raises(jb.InputError, match="different steps, 20 and 50"):
        jb.summary(old)
    assert jb.summary(old.isel(env=1)).equals(jb.summary(study(OTHER, steps=steps[1])))
    assert jb.summary(second.isel(arm=[1])).equals(jb.summary(second))
