"""To a kernel of a distance, a cell of 10⁵ and one of 10¹⁵ are equally far from all the others."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_margins import svm


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern32", "chi2"])
@pytest.mark.parametrize("machine", [svm.SVR(C=100), svm.NuSVR(C=10), svm.OneClassSVM(nu=0.2)])
def test_its_size_changes_neither_the_function_nor_the_region(machine, kernel, form):
    X, new = np.split(np.abs(np.random.default_rng(0).normal(size=(400, 4))), [300])
    y, found = np.sin(2 * X[:, 0]) + X[:, 1], []
    for X[3, 0] in 1e5, 1e12, 1e15:
        model = clone(machine).set_params(kernel=kernel, gamma=0.1).fit(form(X), y)
        found.append((getattr(model, "predict_interval", None) or model.decision_function)(new))
    assert_allclose(found[1:], found[:1] * 2, atol=0.02)
