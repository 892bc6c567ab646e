from pathlib import Path

import numpy as np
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


@pytest.fixture
def blobs():
    """``blobs(n_rows, n_classes, spread, seed)``: independent draws around points of a circle."""

    def draw(n_rows=200, n_classes=2, spread=0.3, seed=0):
        rng = np.random.default_rng(seed)
        y = rng.integers(n_classes, size=n_rows)
        angles = 2 * np.pi * y / n_classes
        centres = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        return centres + spread * rng.normal(size=(n_rows, 2)), y

    return draw
