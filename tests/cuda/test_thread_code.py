"""The code that a GPU thread runs: on the CPU by emulation, and on a GPU if there is one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from jax import lax

import jaxbandit as jb
from jaxbandit.core import draws
from jaxbandit.core.keys import SHARED_BLOCK
from jaxbandit.engine import device, selection
from jaxbandit.engine.cuda import CudaEngine
from jaxbandit.engine.pooling import moments_of
from jaxbandit.engine.recording import BY_RUN
from jaxbandit.engine.xla import XlaEngine
from jaxbandit.fuse import CudaKernel, Source, by_lane, mapped
from jaxbandit.fuse.arrays import UNROLL_LIMIT
from tests.cuda import emulator
from tests.engine.test_reproducibility import Wanderer
from tests.engine.test_user_code import Windowed
from tests.fuse import cases
from tests.fuse.lanes import COUNT, assert_matches_xla, source_for
from tests.fuse.test_against_xla import quarters, wild_indices
from tests.helpers import ALL_BUILT_INS, choosing, cut_finely

pytestmark = pytest.mark.slow

# Small enough for a CPU, with every level of pooling.
SMALL = device.Capacity(widths=(6, 70), levels=2, tiles=5, threads=2)


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    if request.param == "emulated":
        monkeypatch.setattr(CudaKernel, "launch", emulator.launch)


@pytest.fixture
def on_threads(gpu, monkeypatch, fresh_engines):
    """Return a version of `simulate` that uses a GPU's engine and tiling."""

    def simulate(*pair, kind=CudaEngine, capacity=SMALL, **options):
        with monkeypatch.context() as patch:
            patch.setattr(selection, "_fused_engine", lambda *arguments: kind(*arguments, capacity))
            fresh_engines()
            results = jb.simulate(*pair, engine="fused", **options)
        fresh_engines()
        return results

    return simulate


def on_the_cpu(*pair, **options):
    with jax.default_device("cpu"):
        return jb.simulate(*pair, engine="fused", **options)


def assert_same_runs(first, second):
    xr.testing.assert_equal(first[list(BY_RUN)], second[list(BY_RUN)])
    xr.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "pair", [*ALL_BUILT_INS.values(), (Windowed(), jb.envs.GaussianTestbed(30))], ids=[*ALL_BUILT_INS, "own"]
)
def test_threads_play_the_runs_that_lanes_do(pair, on_threads):
    options = {"steps": 100, "runs": 163, "record": 20}  # one whole block, then a warp, then part of one
    assert_same_runs(on_threads(*pair, **options), on_the_cpu(*pair, **options))


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("policy", [jb.IMED(discount=0.9), jb.EpsilonGreedy(discount=0.5)], ids=["IMED", "greedy"])
def test_totals_that_fade_below_the_normal_numbers(policy, x64, on_threads):
    pair, options = (policy, jb.envs.Bernoulli([0.001, 0.002, 0.003])), {"steps": 9000, "runs": 64, "record": 5}
    with jax.enable_x64(x64):
        assert_same_runs(on_threads(*pair, **options), on_the_cpu(*pair, **options))


SWEEP = jb.sweep(jb.EpsilonGreedy, epsilon=np.linspace(0, 1, 7)), jb.envs.Gaussian([1e4, 1e4 + 1, 1e4 - 1])


@pytest.mark.parametrize("kind", [CudaEngine, XlaEngine])
@pytest.mark.parametrize("runs", [1, 33, 1061])
def test_every_statistic_of_a_sweep_is_pooled_right(kind, runs, on_threads):
    options = {"steps": 12, "runs": runs, "quantiles": [0.3]}
    ours, reference = on_threads(*SWEEP, kind=kind, **options), on_the_cpu(*SWEEP, **options)
    xr.testing.assert_allclose(ours, reference, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [CudaEngine, XlaEngine])
def test_runs_beyond_one_tile(kind, on_threads):
    options = {"steps": 3, "runs": 32 * 1024 + 45}
    pair, capacity = (SWEEP[0][3:5], SWEEP[1]), SMALL._replace(widths=(1030,))
    xr.testing.assert_allclose(
        on_threads(*pair, kind=kind, capacity=capacity, **options), on_the_cpu(*pair, **options), rtol=1e-4
    )


def test_the_size_of_launches_and_chunks_changes_no_bit(on_threads, monkeypatch):
    pair, options = (jb.sweep(Wanderer, bonus=[1, 2, 3]), jb.envs.GaussianTestbed(7)), {"steps": 40, "runs": 1100}
    one_launch = on_threads(*pair, capacity=SMALL._replace(widths=(128,)), **options)
    cut_finely(monkeypatch)
    xr.testing.assert_identical(on_threads(*pair, capacity=SMALL._replace(widths=(36,)), **options), one_launch)


def test_float64(on_threads):
    with jax.enable_x64(True):
        xr.testing.assert_allclose(*(run(*SWEEP, steps=12, runs=70) for run in (on_threads, on_the_cpu)), rtol=1e-9)


def test_a_fault_is_reported_only_from_runs_that_count(on_threads):
    pair = choosing(lambda key, t: 9 * (jax.random.key_data(key)[2] >= 40)), jb.envs.Bernoulli([0.1, 0.2])
    assert on_threads(*pair, steps=3, runs=40)["pulls"].squeeze().values.tolist() == [3, 0]
    with pytest.raises(jb.SimulationError, match="run 40, step 1: the policy chose arm 9"):
        on_threads(*pair, steps=3, runs=41)


def in_threads(function, *arguments, memoised=()):
    kernel = CudaKernel(source_for(function, arguments, memoised))
    grouped = jax.tree.map(
        lambda x: np.moveaxis(x[np.arange(64) % COUNT].reshape(2, 32, *x.shape[1:]), 1, -1), arguments
    )
    _, outputs = jax.jit(kernel)(np.array([32, COUNT - 32]), (), grouped)
    return jax.tree.map(lambda output: by_lane(np.asarray(output), COUNT), outputs)


@pytest.mark.parametrize("length", [7, UNROLL_LIMIT + 7])
@pytest.mark.parametrize(
    "name", ["constant table", "at, repeated", "counts", "scan", "nested loops", "swapping carries"]
)
def test_a_threads_memory(name, length, gpu):
    rng = np.random.default_rng(1)
    assert_matches_xla(cases.VECTOR[name], quarters(rng, length), wild_indices(rng, length), atol=1e-6, run=in_threads)


def test_remembered_draws(gpu):
    def draws(run):
        return cases.RANDOM["draws over time"](jb.run_key(3, run))

    assert_matches_xla(draws, np.arange(COUNT, dtype=np.uint32), ulps=64, run=in_threads, memoised=[SHARED_BLOCK])


@pytest.mark.parametrize("above", [0.0, -0.0, 3.0])
def test_division_is_exact_at_the_edges(above, gpu):
    below = np.resize(np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1.2e-38, -2e38, 7, -7]), COUNT)
    found = in_threads(lax.div, np.full_like(below, above), below)
    with np.errstate(all="ignore"):
        expected = np.float32(above) / below
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.gpu
def test_a_gpus_logarithms_and_normals_are_the_cpus_for_every_input():
    """Its ratios start from the hardware's own rough reciprocal, which no emulation has."""

    def functions(word):
        return draws.to_normal(word << 8), jnp.log(lax.bitcast_convert_type(word + (126 << 23), np.float32))

    words = np.arange(2**24, dtype=np.uint32)
    kernel, counts = CudaKernel(source_for(functions, [words])), np.full(len(words) // 32, 32)
    _, found = jax.jit(kernel)(counts, (), [words.reshape(-1, 32)])
    for ours, the_cpus in zip(found, mapped(functions, words[0])(words), strict=True):
        np.testing.assert_array_equal(ours.ravel(), the_cpus)


@pytest.mark.parametrize("shape", [(1,), (70,), (11, 3), (5, 32), (3, 40)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_warp_pools_outputs_of_any_shape(shape, dtype, gpu):
    values = np.random.default_rng(0).integers(-99, 99, (3, *shape, 32)).astype(dtype)
    with jax.enable_x64(True):
        source = Source(lambda _, rows: (lax.map(jnp.negative, rows), ()), (), values[0, ..., 0])
        moments, _ = jax.jit(CudaKernel(source))(np.array([32, 0, 5]), (), values)
    for group, count in (0, 32), (2, 5):
        expected = moments_of(np.moveaxis(-values[group, ..., :count], -1, 0))
        np.testing.assert_array_equal([part[group] for part in moments], expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
def test_counts_that_a_gpu_adds_up_as_floats(dtype, gpu):
    def counts(x):
        sizes = np.arange(7).astype(dtype)
        return [jnp.where(x > 0, each, 0).sum(dtype=dtype) for each in (sizes, 20 * sizes, -sizes)], jnp.sum(x < 1)

    assert_matches_xla(counts, quarters(np.random.default_rng(0), 7), run=in_threads)
