"""Resuming and extending, within one process."""

import concurrent.futures
import contextlib
import shutil
import sqlite3
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import jaxbandit as jb
from jaxbandit.core import describing
from jaxbandit.engine import crew, journal, store
from jaxbandit.results.agreement import difference
from jaxbandit.simulation import fingerprints
from tests.helpers import Optimist, choosing, cut_finely

ENV = jb.envs.BernoulliTestbed(3)
POLICIES = jb.sweep(jb.EpsilonGreedy, epsilon=[0.1, 0.3])


def simulate(policies=POLICIES, envs=ENV, **options):
    """Return the results, and the pulls that were made anew."""
    counts = []
    options = {"steps": 200, "runs": 70, "record": [5, 90, 200], "warmup": 40, **options}
    play = crew.Crew.pulls_made
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crew.Crew, "pulls_made", lambda self: counts.append(play(self)) or counts[-1])
        return jb.simulate(policies, envs, **options), sum(counts)


@pytest.mark.parametrize("runs", [3, 300])
def test_a_study_stopped_again_and_again_ends_with_the_same_bits(engine, runs, tmp_path, monkeypatch):
    options = {"engine": engine, "runs": runs, "quantiles": [0.2, 0.9]}
    whole, total = simulate(**options)
    cut_finely(monkeypatch, 30)
    take_in, tries, made = crew.Crew._take_in, 0, []

    def interrupt_soon(self, flight, played, rows):
        take_in(self, flight, played, rows)
        made.append(flight.runs * 30)
        if len(made) % 5 == 0:
            self._stopping.set()

    monkeypatch.setattr(crew.Crew, "_take_in", interrupt_soon)
    for tries in range(50):
        with contextlib.suppress(concurrent.futures.CancelledError):
            resumed, _ = simulate(**options, checkpoint=tmp_path, threads=1 + tries % 2)
            break
    assert tries >= 2
    assert sum(made) <= 1.25 * total  # the last chunk of each part is short
    xr.testing.assert_identical(resumed, whole)


@pytest.mark.parametrize(("runs", "more"), [(5, 9), (20, 700), (5000, 9000)])
def test_an_extended_study_equals_the_larger_one(engine, runs, more, tmp_path, request):
    largest_tile = 2**17 if request.node.get_closest_marker("gpu") else 2048
    options = {"engine": engine, "quantiles": [0.5]}
    simulate(runs=runs, checkpoint=tmp_path, **options)
    assert simulate(runs=runs, checkpoint=tmp_path, **options)[1] == 0
    wider = {"new": jb.EpsilonGreedy(0.5), "b": POLICIES[1], "a": POLICIES[0], "twin": POLICIES[0]}
    results, pulls = simulate(wider, runs=runs, checkpoint=tmp_path, **options)
    assert pulls == 2 * runs * 200
    xr.testing.assert_identical(results, simulate(wider, runs=runs, **options)[0])
    results, pulls = simulate(wider, runs=more, checkpoint=tmp_path, **options)
    assert pulls <= 4 * 200 * (more - max(0, runs - largest_tile))  # a part of a tile is played again
    xr.testing.assert_identical(results, simulate(wider, runs=more, **options)[0])


def test_an_environment_with_more_arms_can_be_added(tmp_path):
    simulate(checkpoint=tmp_path)
    envs = [jb.envs.BernoulliTestbed(5), ENV]
    xr.testing.assert_identical(simulate(envs=envs, checkpoint=tmp_path)[0], simulate(envs=envs)[0])


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    return folder, simulate(checkpoint=folder)[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"seed": 1}, "it has seed = 0, not 1"),
        ({"steps": 201}, "it has steps = 200, not 201"),
        ({"warmup": 0}, "it has warmup = 40, not 0"),
        ({"record": 3}, "it records other steps"),
        ({"runs": 69}, "it has 70 runs, which is more than 69"),
        ({"engine": "xla"}, "on the fused engine, not xla"),
        ({"policies": [POLICIES[0], jb.EpsilonGreedy(0.31)]}, r"it has EpsilonGreedy\(epsilon=0.3\) on Bern.* lacks"),
    ],
)
def test_another_study_is_refused_and_nothing_is_lost(kept, changes, reason):
    with pytest.raises(jb.CheckpointError, match=reason):
        simulate(checkpoint=kept[0], **changes)
    assert simulate(checkpoint=kept[0])[1] == 0


class Faulty(Optimist):
    def select(self, key, state, obs):
        return 9


def test_an_extension_that_fails_or_is_given_up_does_not_bind(tmp_path):
    first, _ = simulate(checkpoint=tmp_path)
    with pytest.raises(jb.SimulationError):
        simulate([*POLICIES, jb.UCB(), Faulty()], runs=5000, checkpoint=tmp_path)
    xr.testing.assert_identical(simulate(checkpoint=tmp_path)[0], first)
    wider = [*POLICIES, jb.UCB()]
    xr.testing.assert_identical(simulate(wider, runs=99, checkpoint=tmp_path)[0], simulate(wider, runs=99)[0])


def test_an_edit_since_the_last_call_is_seen(tmp_path):
    start = np.zeros(3)
    simulate(policy := policy_reading(start), checkpoint=tmp_path)
    start += 1
    with pytest.raises(jb.CheckpointError, match="the code of Mine on BernoulliTestbed has changed"):
        simulate(policy, checkpoint=tmp_path)
    start -= 1
    assert simulate(policy, checkpoint=tmp_path)[1] == 0


def policy_reading(start):
    class Mine(Optimist):
        def init(self, key, spec):
            return jnp.zeros(spec.arms), jnp.asarray(start() if callable(start) else start)

    return Mine()


def rewritten():
    class Mine(Optimist):
        def init(self, key, spec):
            return jnp.ones(spec.arms), jnp.zeros(spec.arms)

    return Mine()


def test_changed_code_is_refused_even_in_what_it_reads(tmp_path, monkeypatch):
    simulate(policy_reading(np.zeros(3)), checkpoint=tmp_path)
    assert simulate(policy_reading(np.zeros(3)), checkpoint=tmp_path)[1] == 0
    with pytest.raises(jb.CheckpointError, match="the code of Mine on BernoulliTestbed has changed"):
        simulate(policy_reading(np.ones(3)), checkpoint=tmp_path)
    upgrade(monkeypatch)
    with pytest.raises(jb.CheckpointError, match="has changed"):
        simulate(rewritten(), checkpoint=tmp_path)
    with pytest.raises(jb.CheckpointError, match=r"Mine.* now plays other runs"):
        simulate(policy_reading(np.array([9.0, 0, 0])), checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="other library versions"):
        simulate(policy_reading(np.zeros(3)), checkpoint=tmp_path)
    with pytest.raises(jb.CheckpointError, match="has changed"):
        simulate(policy_reading(np.ones(3)), checkpoint=tmp_path)
    assert simulate(policy_reading(np.zeros(3)), checkpoint=tmp_path)[1] == 0


def upgrade(monkeypatch, release=fingerprints.VERSIONS["jaxbandit"]):
    monkeypatch.setattr(fingerprints, "libraries", lambda: f"{release} other-code")


def exploring_more(self, obs):
    return 1.02 * self.epsilon


def with_another_sampler(self, key, state, obs, arm):
    return jax.random.uniform(jax.random.fold_in(key, 1)) < state[arm]


@pytest.mark.parametrize(
    "change",
    [(jb.EpsilonGreedy, "exploration", exploring_more), (jb.envs.BernoulliTestbed, "reward", with_another_sampler)],
    ids=["policy", "sampler"],
)
@pytest.mark.parametrize("is_upgrade", [False, True])
def test_runs_from_before_and_after_a_change_to_a_built_in_are_never_mixed(change, is_upgrade, tmp_path, monkeypatch):
    before, _ = simulate(checkpoint=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(*change, raising=False)
        if is_upgrade:
            upgrade(patch)
        for extension in {"runs": 99}, {"policies": [*POLICIES, jb.UCB()]}, {}:
            with pytest.raises(jb.CheckpointError, match="has changed"):
                simulate(checkpoint=tmp_path, **extension)
    xr.testing.assert_identical(simulate(checkpoint=tmp_path)[0], before)


def test_what_an_earlier_release_finished_opens_as_it_was_but_is_not_extended(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        upgrade(earlier, "0.2.9")
        earlier.setattr(jb.EpsilonGreedy, "exploration", exploring_more)
        before, _ = simulate(checkpoint=tmp_path)
    for _ in range(2):
        results, pulls = simulate(checkpoint=tmp_path)
        assert (results.identical(before), pulls) == (True, 0)
        with pytest.raises(jb.CheckpointError, match="now plays other runs"):
            simulate(runs=99, checkpoint=tmp_path)


def test_settings_that_an_earlier_release_described_less_fully_are_matched(tmp_path, monkeypatch):
    policies = [jb.EpsilonGreedy(lambda t: 0.5), jb.EpsilonGreedy(lambda t: 1 / (t + 1))]
    with monkeypatch.context() as earlier:
        upgrade(earlier, "0.2.9")
        earlier.setattr(describing, "_code_of", lambda function: None)
        simulate(policies, runs=2500, checkpoint=tmp_path)
    with pytest.raises(jb.CheckpointError, match="now plays other runs"):
        simulate(policies[::-1], runs=2500, checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="other library versions"):
        results, pulls = simulate(policies, runs=2500, checkpoint=tmp_path)
    assert pulls == 2 * 128 * 200
    xr.testing.assert_identical(results, simulate(policies, runs=2500)[0])
    assert simulate(policies[::-1], runs=2500, checkpoint=tmp_path)[1] == 0


def test_plain_settings_are_never_matched_by_label(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        upgrade(earlier, "0.2.0")
        simulate({"mine": jb.EpsilonGreedy(0.1)}, checkpoint=tmp_path)
    with pytest.raises(jb.CheckpointError, match="which this study lacks"):
        simulate({"mine": jb.EpsilonGreedy(0.100001)}, runs=99, checkpoint=tmp_path)


def test_an_edit_that_reaches_few_runs_is_not_taken_for_rounding(tmp_path, monkeypatch):
    def rarely(arm):
        return choosing(lambda key, t: jnp.where(jax.random.key_data(key)[2] % 32 == 0, arm, 0))  # word 2 is the run

    with monkeypatch.context() as earlier:
        upgrade(earlier, "0.2.0")
        simulate(rarely(1), runs=2500, checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="Scripted on .* starts again"):
        results, _ = simulate(rarely(2), runs=2600, checkpoint=tmp_path)
    xr.testing.assert_identical(results, simulate(rarely(2), runs=2600)[0])


def test_a_later_release_may_carry_on_with_another_engine(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        upgrade(earlier, "0.2.0")
        before, _ = simulate(engine="xla", checkpoint=tmp_path)
    assert simulate(checkpoint=tmp_path)[0].equals(before)
    with pytest.warns(UserWarning, match="other library versions"):
        results, _ = simulate(runs=999, checkpoint=tmp_path)
    assert difference(results, simulate(runs=999)[0]) is None


def test_a_checkpoint_of_format_1_opens(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "data" / "checkpoint-1.sqlite", tmp_path / store.FILE_NAME)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for runs, most_pulls in (2500, 0), (2600, 2 * 200 * 2000):
            results, pulls = simulate(runs=runs, checkpoint=tmp_path)
            assert pulls <= most_pulls
            xr.testing.assert_allclose(results, simulate(runs=runs)[0], atol=1e-4)


def test_one_folder_has_one_writer(tmp_path):
    with contextlib.closing(store.Store(tmp_path)), pytest.raises(jb.CheckpointError, match="another simulation"):
        simulate(checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("PRAGMA user_version = 2", "has format 2"),
        ("DELETE FROM pieces WHERE name LIKE '%/runs/%'", "some runs are missing"),
        ("UPDATE pieces SET data = zeroblob(length(data)) WHERE name LIKE '%/result'", "checksum does not match"),
        ("DROP TABLE pieces", "damaged"),
    ],
)
def test_a_damaged_checkpoint_is_refused(kept, tmp_path, change, reason):
    with contextlib.closing(sqlite3.connect(shutil.copy(kept[0] / store.FILE_NAME, tmp_path))) as file, file:
        file.execute(change)
    with pytest.raises(jb.CheckpointError, match=reason):
        simulate(checkpoint=tmp_path)


@given(st.floats(0, 1), st.binary(min_size=1, max_size=40), st.booleans())
def test_any_damage_gives_the_right_results_or_a_clear_error(kept, tmp_path_factory, place, junk, cut):
    folder, contents = tmp_path_factory.mktemp("damaged"), (kept[0] / store.FILE_NAME).read_bytes()
    start = int(place**2 * len(contents))
    (folder / store.FILE_NAME).write_bytes(contents[:start] + junk + (b"" if cut else contents[start + len(junk) :]))
    with contextlib.suppress(jb.CheckpointError):
        xr.testing.assert_identical(simulate(checkpoint=folder)[0], kept[1])


def test_a_full_disk_loses_nothing_that_was_saved(tmp_path, monkeypatch):
    opened, many = store.Store._open, jb.sweep(jb.EpsilonGreedy, epsilon=np.linspace(0, 1, 30))

    def with_little_room(self):
        opened(self)
        self._connection.execute("PRAGMA max_page_count = 60")

    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "_open", with_little_room)
        simulate(many[:3], runs=1000, checkpoint=tmp_path)
        patch.setattr(journal, "SAVE_SECONDS", 0)
        with pytest.raises(jb.CheckpointError, match="disk is full"):
            simulate(many, runs=1000, checkpoint=tmp_path)
    results, pulls = simulate(many, runs=1000, checkpoint=tmp_path)
    assert pulls <= 27 * 1000 * 200
    xr.testing.assert_identical(results, simulate(many, runs=1000)[0])
