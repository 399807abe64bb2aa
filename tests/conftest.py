import os

import hypothesis
import jax
import matplotlib
import pytest

from jaxbandit.engine import selection

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several test processes may share one GPU
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")
matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def _kernel_cache(tmp_path_factory):
    """All the workers of one test run share it."""
    base = tmp_path_factory.getbasetemp()
    os.environ["JAXBANDIT_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture(autouse=True)
def _default_device(request):
    """Tests marked `gpu` run there, and all others on the CPU."""
    wants_gpu = request.node.get_closest_marker("gpu")
    if wants_gpu and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    with jax.default_device("gpu" if wants_gpu else "cpu"):
        yield


ON_A_GPU = [pytest.param(name, id=f"{name} on a GPU", marks=pytest.mark.gpu) for name in ("fused", "xla")]


@pytest.fixture(params=["fused", pytest.param("xla", marks=pytest.mark.slow), *ON_A_GPU])
def engine(request):
    return request.param


@pytest.fixture
def fresh_engines():
    """Forget all engines now, when called, and afterwards. It is for tests that patch how they are made."""
    selection._engine_for.cache_clear()
    yield selection._engine_for.cache_clear
    selection._engine_for.cache_clear()
