"""The default noise, which is a tenth of each sample's k(x, x)."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from benchmarks._data import LARGE, SMALL
from sklearn_margins import KernelPerceptronClassifier as Model
from tests.stored.make_models import rows
from tests.stored.test_stored_models import FILES

pytestmark = pytest.mark.filterwarnings("error")


def overlapping(n_samples, seed):
    """The least possible error is 0.16."""
    y = np.arange(n_samples) % 2
    return np.random.default_rng(seed).normal(size=(n_samples, 2)) + np.outer(2 * y - 1, [1, 0]), y


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_overlapping_classes_converge_to_a_good_model(kernel):
    models = [Model(kernel=kernel, random_state=s).fit(*overlapping(400, s)) for s in range(5)]
    assert np.mean([1 - model.score(*overlapping(2000, 99)) for model in models]) < 0.22


@pytest.mark.slow
def test_real_data_give_no_warning_and_about_the_error_of_svc(real_data):
    sets = [real_data(name, 1000) for name in LARGE[1:] + SMALL]
    ours, theirs = (
        np.mean([model.fit(X, y).score(X_test, y_test) for X, y, X_test, y_test in sets])
        for model in (Model(random_state=0), SVC())
    )
    assert ours > theirs - 0.01


@pytest.mark.parametrize("unit", [2.0**-20, 2.0**20])
def test_the_noise_follows_the_size_of_the_kernel(unit):
    X, y = overlapping(100, 0)
    model = Model(kernel="linear", fit_intercept=False, random_state=0)
    assert_array_equal(model.fit(X, y).mistake_rows_, model.fit(unit * X, y).mistake_rows_)


def test_samples_at_the_origin_do_not_keep_it_from_converging():
    X, y = overlapping(100, 0)
    X[:4] = 0
    assert Model(kernel="linear", fit_intercept=False, random_state=0).fit(X, y).converged_


@pytest.mark.parametrize("file", ["format-1.pickle.gz", "format-2.pickle.gz"])
def test_a_model_stored_without_noise_goes_on_without_it(file):
    stored = pickle.loads(FILES[file]["perceptron", 3][0])
    X, y = rows(3)
    classical = Model(gamma=0.1, noise=0, random_state=0).fit(X, y)
    for model in stored, classical:
        model.partial_fit(X, np.roll(y, 1))
    assert stored.noise == 0
    assert_allclose(stored.decision_function(X), classical.decision_function(X))


def test_a_stored_model_keeps_its_noise_and_its_mistake_bound():
    X, y = overlapping(200, 0)
    model = Model(kernel="linear", random_state=0).fit(X[:100], y[:100])
    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(stored._mistakes.novikoff_margins(), model._mistakes.novikoff_margins())
    for own in model, stored:
        own.partial_fit(X[100:], y[100:])
    assert_array_equal(stored.dual_coef_, model.dual_coef_)
