"""What the host does around a GPU, against devices that are mocks."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbandit as jb
from benchmarks.mock_gpu import mock_gpu
from jaxbandit.engine import crew, device, model, selection
from jaxbandit.engine.cpu import CpuEngine
from jaxbandit.engine.pace import CALL_SECONDS, Pace
from tests.helpers import BUILT_INS, choosing

PAIR = BUILT_INS["epsilon"]


@given(st.floats(0, 3), st.floats(1e-8, 0.3), st.sampled_from([16, 2048, 2**19]))
def test_calls_settle_at_a_length_that_is_mostly_work(fixed, each_step, width):
    pace = Pace(fixed_seconds=fixed)
    for _ in range(12):
        steps = pace.most_steps(width)
        pace.learn(width, steps, fixed + steps * each_step)
    work = pace.most_steps(width) * each_step
    assert work >= fixed
    assert fixed + work <= 1.001 * max(CALL_SECONDS, 4 * fixed, fixed + each_step * max(1, min(16, 4096 // width)))
    assert fixed + work >= CALL_SECONDS / 2


@pytest.mark.parametrize("fixed", [0.08, 0.4])
def test_a_call_that_is_costly_to_make_does_not_keep_chunks_short(fixed, monkeypatch):
    lengths, clock = [], SimpleNamespace(now=0.0)

    def take_time(chunk):
        lengths.append(int(chunk.stops[-1] - chunk.start))
        clock.now += fixed + 1e-5 * lengths[-1] + 5 * (len(lengths) == 1)  # the driver compiles in the first

    monkeypatch.setattr(crew, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with mock_gpu(take_time):
        jb.simulate(*PAIR, steps=10**6, runs=10**4, record=10, engine="fused")
    assert sum(lengths) == 10**6
    assert len(lengths) * fixed < 10 * 0.75  # the work itself takes 10 seconds


def test_each_runs_totals_are_read_just_once_and_nothing_else_is_fetched(monkeypatch):
    calls, checked, take_in = [], [], crew.Crew._take_in

    def counting(self, flight, played, rows):
        take_in(
            self,
            flight,
            played._replace(by_run=lambda chosen: checked.append(flight.runs) or played.by_run(chosen)),
            rows,
        )

    monkeypatch.setattr(crew.Crew, "_take_in", counting)
    monkeypatch.setattr(jax, "device_get", None)
    with mock_gpu(calls.append):
        jb.simulate(*PAIR, steps=1000, runs=2**20, record=1, engine="fused")
    assert (len(calls) > 4, sum(checked)) == (True, 2**20)


def test_batches_fit_the_device_with_the_least_memory(monkeypatch):
    expected = jb.simulate(*PAIR, steps=9, runs=3000, engine="xla")
    make = selection._engine_for.__wrapped__

    def unequal(code, choice, place):
        engine = make(code, choice, jax.devices("cpu")[0])
        engine.capacity = device.CPU._replace(widths=(place.width,))
        return engine

    devices = [SimpleNamespace(platform="cpu", device_kind="", width=width) for width in (8, 3)]
    monkeypatch.setattr(selection, "_engine_for", unequal)
    monkeypatch.setattr("jaxbandit.simulation.simulate.chosen_devices", lambda _: devices)
    found = jb.simulate(*PAIR, steps=9, runs=3000, engine="xla")
    assert (found["optimal_pulls"] == expected["optimal_pulls"]).all()


@dataclasses.dataclass(frozen=True)
class Card:
    platform: str = "gpu"
    device_kind: str = "a mock"
    compute_capability: str = "9.0"


def goes_to_the_cpu(pair, steps, runs):
    (engine,) = selection.engines_for(model.model_for(*map(model.parted, pair), steps, 10), "auto", [Card()], runs)
    return isinstance(engine, CpuEngine)


@pytest.mark.parametrize(
    ("steps", "runs", "expected"),
    [(10**6, 100, True), (100, 20_000, True), (10**6, 10**5, False), (1000, 10**6, False)],
)
def test_auto_gives_narrow_and_brief_work_to_the_cpu(steps, runs, expected, monkeypatch):
    monkeypatch.setattr(selection, "cores", lambda: 16)
    assert goes_to_the_cpu(PAIR, steps, runs) == expected


def test_work_stays_on_the_gpu_if_the_cpu_would_play_other_runs_or_the_user_has_chosen():
    assert not goes_to_the_cpu((choosing(lambda key, t: (jnp.sin(t * 1.0) > 0).astype(int)), PAIR[1]), 10, 1)
    assert not goes_to_the_cpu(PAIR, 10, None)
    with jax.default_device(None):
        assert (selection.is_left_open(None), selection.is_left_open("gpu")) == (True, False)
    with jax.default_device("cpu"):
        assert not selection.is_left_open(None)


@pytest.mark.gpu
def test_the_results_say_where_each_part_ran():
    with jax.default_device(None):
        narrow, wide = (jb.simulate(*PAIR, steps=1000, runs=runs) for runs in (10, 10**6))
    assert (narrow.attrs["device"][:3], wide.attrs["device"][:3]) == ("cpu", "gpu")
    assert (wide.attrs["engine"], wide["total_reward"][..., :10].equals(narrow["total_reward"])) == ("fused", True)
