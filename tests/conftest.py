import hypothesis
import matplotlib
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")
matplotlib.use("Agg")


@pytest.fixture(params=["fused", "xla"])
def engine(request):
    return request.param
