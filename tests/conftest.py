from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks._data import load

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """``real_data(name, n_train=None)`` loads a benchmark set, or skips if it is not at hand."""

    def load_or_skip(name, n_train=None, scale=True):
        if not (DATA / f"{name}.npz").exists():
            pytest.skip("the benchmark data sets are not beside the checkout")
        return load(name, DATA, n_train, scale)

    return load_or_skip
