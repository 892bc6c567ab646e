"""Follow docs/adding-a-kernel.md, by running the page's own code in the files that it names."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

import sklearn_margins as sm
from sklearn_margins._kernels import (
    Kernel,
    Samples,
    families,
    formulas,
    gram_between,
    kernel_names,
    training_gram,
)
from sklearn_margins._runtime import compile as compilation

PAGE = Path(__file__).resolve().parents[2] / "docs" / "adding-a-kernel.md"
FORMULA, ENTRY, TRIAL = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


def cauchy(A, B):
    return 1 / (1 + 0.25 * cdist(A, B, "sqeuclidean"))


@pytest.fixture(scope="module")
def kernel():
    table = dict(families.FAMILIES)
    with pytest.raises(ValueError, match="'kernel' parameter"):
        sm.MaxMarginSVC(kernel="cauchy").fit([[0], [1]], [0, 1])
    with pytest.MonkeyPatch.context() as patch:
        # Machine code kept on disk would outlive an edit of the page.
        patch.setattr(compilation, "keep_on_disk", lambda dispatcher, function: None)
        exec(FORMULA, vars(formulas))
    exec(ENTRY, vars(families))
    yield Kernel("cauchy", 0.5)
    del families.FAMILIES["cauchy"], formulas.cauchy
    assert table == families.FAMILIES
    assert "cauchy" not in kernel_names()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_features", [3, 100])
def test_the_values_are_right(kernel, n_features, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, n_features)) * (rng.random((90, n_features)) < 0.4)
    Z = X[::2] + 1e-7 * rng.normal(size=X[::2].shape)
    gram, basis = training_gram(kernel, container(X), 0), Samples(kernel, container(X))
    assert_allclose(gram.block(), cauchy(X, X), rtol=1e-13)
    assert_allclose(gram.diagonal(), 1)
    assert_allclose(gram_between(basis, container(Z)).block(), cauchy(X, Z), rtol=1e-13)
    twin = gram.in_float32()
    assert (np.abs(twin.block() - cauchy(X, X)) <= np.outer(*twin.rounding())).all()


def test_the_pages_own_trial_passes(kernel):
    names = {}
    exec(TRIAL, names)
    assert names["ours"].score(names["X"], names["y"]) > 0.9


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "Model", [sm.MaxMarginSVC, sm.KernelPerceptronClassifier, sm.BayesPointClassifier]
)
def test_every_estimator_takes_it(kernel, Model, container):
    X, y = make_moons(100, noise=0.05, random_state=0)
    X *= 4
    named = Model(kernel="cauchy", gamma=0.5, random_state=0).fit(container(X), y)
    given = Model(kernel=cauchy, random_state=0).fit(X, y)
    assert_allclose(named.decision_function(container(X)), given.decision_function(X), atol=1e-6)
