"""What a warning or an error advises does make it go away."""

import re
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from sklearn_margins import BayesPointClassifier as BayesPoint
from sklearn_margins import KernelFeatureMap, MaxMarginSVC, sparsify, svm
from sklearn_margins import KernelPerceptronClassifier as Perceptron
from sklearn_margins._runtime import memory
from sklearn_margins.exceptions import NotEnoughMemoryError

pytestmark = pytest.mark.filterwarnings("error")

y = np.arange(200) % 2
X = np.random.default_rng(0).normal(size=(200, 3)) + np.outer(2 * y - 1, [1, 0, 0])


def seeded(model):
    return clone(model).set_params(**{"random_state": 0} if hasattr(model, "random_state") else {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "advice", "change"),
    [
        (Perceptron(noise=0), "use noise='auto'", {"noise": "auto"}),
        (Perceptron(noise=1e-4), "noise=2,", {"noise": 2}),
        (Perceptron(max_iter=2), "raise max_iter", {"max_iter": 1000}),
        (Perceptron(max_iter=200, target_margin=0.3), "lower it", {"target_margin": 0.01}),
        (Perceptron(max_support=10), "raise it", {"max_support": 200}),
        (
            Perceptron(max_support=10, noise=0),
            "raise it. If the classes overlap, use noise='auto'",
            {"max_support": 200, "noise": "auto"},
        ),
        (Perceptron(kernel="sigmoid"), "such as 'rbf'", {"kernel": "rbf"}),
        (Perceptron(learning_rate=1e308), "Lower learning_rate", {"learning_rate": 1}),
        (BayesPoint(kernel="linear", noise=0), "Use noise='auto'", {"noise": "auto"}),
        (BayesPoint(solver="perceptron", noise=1e-4), "use noise='auto'", {"noise": "auto"}),
        (BayesPoint(solver="perceptron", noise=1e-4), "use solver='ep'", {"solver": "ep"}),
        (BayesPoint(max_iter=2), "Raise max_iter or tol", {"tol": 0.5}),
        (BayesPoint(gamma=1e-14), "raise gamma", {"gamma": 0.1}),
        (BayesPoint(gamma=1e-5, solver="perceptron"), "raise gamma", {"gamma": 0.1}),
        (BayesPoint(kernel="sigmoid"), "Use 'rbf'", {"kernel": "rbf"}),
        (MaxMarginSVC(max_iter=5), "Raise max_iter", {"max_iter": 10**5}),
        (MaxMarginSVC(tol=1e-17), "Raise tol", {"tol": 1e-6}),
        (MaxMarginSVC(kernel="linear", C=np.inf), "Use a finite C", {"C": 1}),
        (
            MaxMarginSVC(kernel="linear", slack_budget=1),
            "slack_budget=None",
            {"slack_budget": None},
        ),
        (svm.NuSVC(kernel="linear", nu=0.01), "Raise nu", {"nu": 0.5}),
        (KernelFeatureMap(gamma=2), "Raise degree", {"degree": 20}),
        (KernelFeatureMap(gamma=2), "lower gamma", {"gamma": 0.1}),
    ],
    ids=lambda value: " ".join(str(value).split()),
)
def test_the_parameter_that_is_advised_works(model, advice, change):
    with pytest.raises((ValueError, Warning), match=re.escape(advice)):
        seeded(model).fit(X, y)
    seeded(model).set_params(**change).fit(X, y)


@pytest.mark.parametrize(
    ("model", "samples", "scaler"),
    [
        (Perceptron(), X * 1e200, MaxAbsScaler),
        (MaxMarginSVC(gamma=1), X * 1e200, MaxAbsScaler),
        (BayesPoint(kernel="poly", gamma=1), X * 1e48, MaxAbsScaler),
        (BayesPoint(kernel="linear"), X + 1e7, StandardScaler),
        (Perceptron(kernel="linear"), X + 100, StandardScaler),
    ],
)
def test_the_scaler_that_is_advised_works(model, samples, scaler):
    with pytest.raises((ValueError, Warning), match=scaler.__name__):
        seeded(model).fit(samples, y)
    assert make_pipeline(scaler(), seeded(model)).fit(samples, y).score(samples, y) > 0.75


@pytest.mark.parametrize(
    ("model", "useless"),
    [
        (Perceptron(max_support=10), "averaged"),
        (Perceptron(max_iter=2, prediction="averaged"), "averaged"),
        (BayesPoint(max_iter=2), "noise='auto'"),
    ],
)
def test_nothing_is_advised_that_is_refused_or_in_force(model, useless):
    with pytest.raises(Warning) as caught:
        seeded(model).fit(X, y)
    assert useless not in str(caught.value)


def test_the_model_that_sparsify_advises_is_sparser_than_the_svm():
    svc = MaxMarginSVC().fit(X, y)
    with pytest.raises(ValueError, match=r"\(max_iter=1, prediction='averaged'\)"):
        sparsify(svc, X, y)
    with warnings.catch_warnings(action="ignore"):  # One pass does not converge.
        advised = seeded(Perceptron(max_iter=1, prediction="averaged")).fit(X, y)
    assert len(advised.support_) < 0.7 * len(svc.support_)
    assert advised.score(X, y) > svc.score(X, y) - 0.05


@pytest.mark.parametrize("kind", [MaxMarginSVC, Perceptron, svm.SVR])
def test_a_callable_kernel_that_cannot_fill_its_cache_fits_with_a_smaller_one(kind, monkeypatch):
    labels = np.arange(4000) % 2
    samples = np.random.default_rng(0).normal(size=(4000, 2)) / 100 + labels[:, None]
    monkeypatch.setattr(memory, "available_memory", lambda: 80 * 2**20)
    model = kind(kernel=lambda A, B: A @ B.T, cache_size=1e6)
    with pytest.raises(NotEnoughMemoryError, match="Lower cache_size below 122,"):
        model.fit(samples, labels)
    assert model.set_params(cache_size=121).fit(samples, labels).score(samples, labels) > 0.9


def test_a_callable_kernel_that_runs_out_of_memory_fits_on_blocks():
    def greedy(A, B):
        if len(A) * len(B) > 512**2:
            raise MemoryError
        return A @ B.T

    samples, labels = np.tile(X, (4, 1)), np.tile(y, 4)
    with pytest.raises(NotEnoughMemoryError, match="cache_size, such as 1,"):
        MaxMarginSVC(kernel=greedy).fit(samples, labels)
    assert MaxMarginSVC(kernel=greedy, cache_size=1).fit(samples, labels).score(X, y) > 0.75
