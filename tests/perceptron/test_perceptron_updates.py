"""The fitted perceptron against the loop of the textbook."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from sklearn_margins import KernelPerceptronClassifier
from sklearn_margins._kernels import Gram

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KERNEL = {"gamma": 0.3, "degree": 2, "coef0": 1.0}


def perceptron(**parameters):
    classical = {"noise": 0, "shuffle": False, "max_iter": 12}
    return KernelPerceptronClassifier(**KERNEL | classical | parameters)


def data(n_rows=120, n_classes=2):
    X, y = make_classification(
        n_rows + 30, 6, n_informative=4, n_classes=n_classes, flip_y=0.03, random_state=n_rows
    )
    return X[30:], y[30:], X[:30]


def kernel_of(model, A, B):
    def plain(A, B):
        return pairwise_kernels(A, B, model.kernel, filter_params=True, **KERNEL)

    K = plain(A, B)
    if model.normalize_kernel:
        K = K / np.sqrt(np.outer(plain(A, A).diagonal(), plain(B, B).diagonal()))
    return K


def naive(model, X, y, weights):
    """For each problem: the rows that erred, when, the iterates, their lives, and convergence."""
    m = len(y)
    K = kernel_of(model, X, X)
    noises = K.diagonal() / 10 if model.noise == "auto" else np.full(m, model.noise)
    K = K + model.fit_intercept + np.diag(noises)
    lengths = np.sqrt(K.diagonal())
    steps = model.learning_rate * weights / (lengths if model.normalize_updates else 1)
    for label in np.unique(y)[int(y.max() == 1) :]:
        signs, alpha, level = np.where(y == label, 1, -1), np.zeros(m), 0.0
        rows, times, iterates, converged, time = [], [], [], False, 0
        while time < model.max_iter * m and not converged:
            row = time % m
            if model.order == "worst_first":
                row = np.argmin(signs * (K @ alpha) / lengths)
            if signs[row] * (K[row] @ alpha) <= level * lengths[row]:
                alpha[row] += signs[row] * steps[row]
                level = model.target_margin and model.target_margin * np.sqrt(alpha @ K @ alpha)
                rows.append(row), times.append(time), iterates.append(alpha.copy())
            elif model.order == "worst_first":
                converged, time = True, time + m - 1
            else:
                converged = row == m - 1 and times[-1] <= time - m
            time += 1
        yield rows, times, np.array(iterates), np.diff(times, append=time) / time, converged


def assert_naive(model, X, y, queries, weights=None):
    model.fit(X, y, sample_weight=weights)
    K, points = kernel_of(model, X, X), np.vstack([X, queries])
    across = kernel_of(model, X, points) + model.fit_intercept
    values = model.decision_function(points).reshape(len(points), -1)
    margins = model.margins_.reshape(len(X), -1)
    runs = naive(model, X, y, np.ones(len(y)) if weights is None else weights)
    for number, (rows, times, iterates, lives, converged) in enumerate(runs):

        def own(attribute, number=number):
            return attribute if y.max() == 1 else attribute[number]

        assert_array_equal(own(model.mistake_rows_), rows)
        assert_array_equal(own(model.mistake_steps_), times)
        assert (own(model.n_mistakes_), own(model.converged_)) == (len(rows), converged)
        if model.prediction == "voted":
            assert_allclose(values[:, number], lives @ np.sign(iterates @ across), atol=1e-9)
            assert np.isnan(margins).all()
            continue
        alpha = iterates[-1] if model.prediction == "last" else lives @ iterates
        assert_allclose(values[:, number], alpha @ across, atol=1e-8)
        signs = np.where(y == number + (y.max() == 1), 1, -1)
        expected = signs * values[: len(X), number] / np.sqrt(alpha @ K @ alpha * K.diagonal())
        assert_allclose(margins[:, number], expected, atol=1e-8)


@pytest.fixture
def count_entries(monkeypatch):
    """Call it to get a list that from then on receives the size of every kernel computation."""
    entries, in_tiles = [], Gram._in_tiles

    def counting(self, visit, left, n, cost):
        entries.append(len(left) * n)
        in_tiles(self, visit, left, n, cost)

    return lambda: monkeypatch.setattr(Gram, "_in_tiles", counting) or entries


VARIANTS = [
    {},
    {"fit_intercept": False, "normalize_updates": False, "learning_rate": 0.3},
    {"noise": 2.0, "normalize_kernel": True, "max_iter": 40},
    {"noise": "auto", "max_iter": 60},
    {"noise": "auto", "order": "worst_first", "fit_intercept": False},
    {"noise": "auto", "prediction": "averaged", "normalize_kernel": True},
    {"target_margin": 0.03, "noise": 1.0},
    {"prediction": "averaged", "noise": 5.0, "max_iter": 30},
    {"prediction": "voted"},
    {"order": "worst_first", "max_iter": 3},
    {"order": "worst_first", "noise": 1.0, "target_margin": 0.02, "prediction": "averaged"},
    {"order": "worst_first", "cache_size": 1e-3, "max_iter": 2, "prediction": "voted"},
]


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("kernel", "n_classes"), [("rbf", 2), ("poly", 3), ("linear", 3)])
def test_every_variant_makes_the_naive_updates(variant, kernel, n_classes):
    assert_naive(perceptron(kernel=kernel, **variant), *data(n_classes=n_classes))


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant", [{"max_iter": 3}, {"noise": 3.0, "max_iter": 20}, {"noise": "auto", "max_iter": 2}]
)
def test_blocks_that_fall_behind_make_the_naive_updates(variant):
    assert_naive(perceptron(cache_size=0.5, **variant), *data(2200, 3))


@pytest.mark.slow
def test_a_long_run_on_few_rows_makes_the_naive_updates_from_kept_rows(count_entries):
    X = np.random.default_rng(0).normal(size=(1300, 2))
    y = (X[:, 0] > 0).astype(int)
    X[:, 0] += 2 * y
    X[1200], y[1200] = X[5] + 1e-3, 1 - y[5]
    model = perceptron(cache_size=2, max_iter=60)
    assert_naive(model, X, y, X[:9] + 1)
    entries = count_entries()
    model.set_params(max_iter=1000).fit(X, y)
    assert sum(entries) < 0.5 * model.n_mistakes_ * len(y)


@pytest.mark.parametrize("cache_size", [1e-3, 200])
def test_the_primal_form_in_blocks_makes_the_naive_updates(cache_size):
    X = np.random.default_rng(0).normal(size=(1100, 600))
    model = perceptron(kernel="linear", cache_size=cache_size, max_iter=4)
    assert_naive(model, X, (X[:, 0] > 0).astype(int), X[:5] + 1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_weight_scales_the_step(kernel):
    X, y, queries = data()
    assert_naive(perceptron(kernel=kernel), X, y, queries, np.linspace(0.2, 5, len(y)))
    by_class = perceptron(kernel=kernel, class_weight={0: 3.0}).fit(X, y)
    by_row = perceptron(kernel=kernel).fit(X, y, sample_weight=np.where(y == 0, 3.0, 1.0))
    assert_array_equal(by_class.dual_coef_, by_row.dual_coef_)


def test_shuffling_is_one_permutation_for_all_epochs():
    X, y, _ = data()
    order = np.random.RandomState(3).permutation(len(y))
    shuffled = perceptron(shuffle=True, random_state=3).fit(X, y)
    assert_array_equal(
        shuffled.mistake_rows_, order[perceptron().fit(X[order], y[order]).mistake_rows_]
    )


def test_the_linear_form_is_rosenblatts():
    X, y, _ = data()
    ours = perceptron(kernel="linear", normalize_updates=False, learning_rate=0.5)
    shared = {"shuffle": False, "max_iter": 12, "tol": None, "eta0": 0.5}
    averaged = SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", average=True, **shared
    )
    for prediction, theirs in {"last": Perceptron(**shared), "averaged": averaged}.items():
        ours.set_params(prediction=prediction).fit(X, y)
        assert_allclose(ours.coef_, theirs.fit(X, y).coef_)
        assert_allclose(ours.intercept_, theirs.intercept_)
    assert not hasattr(ours.set_params(prediction="voted").fit(X, y), "coef_")


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_zero_spoilt_by_rounding_is_still_a_mistake(kernel):
    rng = np.random.default_rng(0)
    for _ in range(40):
        X = rng.integers(0, 2, (12, 5))
        y = X @ rng.normal(size=5) > 0
        if 0 < y.sum() < 12:
            model = perceptron(kernel=kernel, max_iter=1000).fit(X, y)
            assert model.converged_
            assert model.normalized_margin_ > 1e-9


def test_the_margin_asked_for_is_reached():
    X, y, _ = data()
    plain, wide = (perceptron(target_margin=margin, max_iter=999).fit(X, y) for margin in (0, 0.03))
    assert wide.converged_
    assert plain.normalized_margin_ < 0.03 < wide.normalized_margin_


@pytest.mark.slow
@pytest.mark.parametrize("prediction", ["last", "averaged", "voted"])
def test_every_form_of_the_kernel_gives_one_model(prediction):
    X, y, queries = data(n_classes=3)
    model = perceptron(prediction=prediction)
    expected = model.fit(X, y).decision_function(queries)
    forms = [
        ({}, sp.csr_array(X), sp.csr_array(queries)),
        ({"kernel": "precomputed"}, rbf_kernel(X, gamma=0.3), rbf_kernel(queries, X, gamma=0.3)),
        ({"kernel": lambda A, B: rbf_kernel(A, B, gamma=0.3)}, X, queries),
        ({"kernel": lambda A, B: rbf_kernel(A, B, gamma=0.3), "cache_size": 0.01}, X, queries),
    ]
    for parameters, train, test in forms:
        other = clone(model).set_params(**parameters).fit(train, y)
        assert_allclose(other.decision_function(test), expected, atol=1e-9)


def test_no_kernel_row_is_computed_twice_if_the_matrix_fits(count_entries):
    X, y, _ = data(1500, 4)
    entries = count_entries()
    model = perceptron(gamma=9.0, max_iter=200).fit(X, y)
    assert model.converged_.all()
    assert sum(entries) <= len(y) ** 2 < len(y) * model.n_mistakes_.sum()


def test_the_classes_share_each_kernel_row(count_entries):
    X, y, _ = data(9000, 6)
    entries = count_entries()
    model = perceptron(max_iter=1).partial_fit(X, y, classes=range(6))
    rows = np.concatenate(model.mistake_rows_)
    # In one pass, a row that errs meets only the rows from its own block on.
    assert sum(entries) < 0.9 * np.sum(len(y) - rows)


# Streams


def stream(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=np.unique(y))
    return model


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    "variant",
    [
        {"learning_rate": 0.3},
        {"prediction": "averaged", "noise": 0.5},
        {"prediction": "voted"},
        {"target_margin": 0.1, "learning_rate": 7},
        {"max_support": 9},
        {"noise": "auto"},
    ],
    ids=str,
)
def test_a_stream_in_any_batches_is_one_epoch(kernel, variant):
    X, y, queries = data(n_classes=3)
    whole = perceptron(kernel=kernel, max_iter=1, **variant).fit(X, y)
    begun = clone(whole).fit(X[:40], y[:40]).partial_fit(X[40:], y[40:])
    for model in (stream(clone(whole), X, y, 1), stream(clone(whole), X, y, 50), begun):
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(
            model.decision_function(queries), whole.decision_function(queries), atol=1e-9
        )
        assert_array_equal(model.support_, whole.support_)
        assert_array_equal(model.n_mistakes_, whole.n_mistakes_)
        assert np.isnan(model.margins_).all()
        if "max_support" not in variant:
            assert_array_equal(model.mistake_steps_[1], whole.mistake_steps_[1])


@pytest.mark.parametrize("container", [sp.csr_array, pd.DataFrame, list])
def test_a_stream_keeps_the_container_of_a_callable_kernel(container):
    X, y, queries = data()
    model = perceptron(kernel=lambda A, B: rbf_kernel(A, B, gamma=0.3))
    expected = perceptron(max_iter=1).fit(X, y).decision_function(queries)
    assert_allclose(
        stream(model, container(X), y, 50).decision_function(container(queries)), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "limit", "cache_size"), [(120, 1, 200), (120, 25, 200), (1300, 60, 0.01)]
)
def test_the_newest_support_vector_displaces_the_oldest(n_rows, limit, cache_size):
    X, y, _ = data(n_rows, 3)
    model = perceptron(max_support=limit, max_iter=2, cache_size=cache_size, noise=0.1).fit(X, y)
    K = rbf_kernel(X, gamma=0.3) + 1 + 0.1 * np.eye(n_rows)
    signs, alpha, kept = np.where(y == np.arange(3)[:, None], 1, -1), np.zeros((3, n_rows)), []
    for row in np.tile(np.arange(n_rows), 2):
        wrong = signs[:, row] * (alpha @ K[row]) <= 0
        alpha[wrong, row] += signs[wrong, row] / np.sqrt(K[row, row])
        if wrong.any() and row not in kept:
            kept.append(row)
        if len(kept) > limit:
            alpha[:, kept.pop(0)] = 0
    assert_array_equal(model.support_, sorted(kept))
    assert_allclose(model.dual_coef_, alpha[:, model.support_])


def test_a_limited_stream_does_not_grow():
    X, y, _ = data()
    model = perceptron(max_support=10, shuffle=True, random_state=0)
    sizes = [len(pickle.dumps(model.partial_fit(X, y, classes=[0, 1]))) for _ in range(30)]
    assert max(sizes) < 1.2 * sizes[1]
    assert_array_equal(model.support_vectors_, X[model.support_ % len(y)])


@pytest.mark.slow
def test_mnist_digits_converge_as_the_naive_loop_does(real_data):
    X, y, *_ = real_data("mnist", 1500)
    model = KernelPerceptronClassifier(
        kernel="poly",
        degree=4,
        gamma=1,
        coef0=1,
        fit_intercept=False,
        noise=0,
        shuffle=False,
        cache_size=4,
    ).fit(X, y)
    K = (X @ X.T + 1) ** 4
    alpha, signs = np.zeros(len(y)), np.where(y == 8, 1, -1)
    for row in np.tile(np.arange(len(y)), model.n_iter_):
        alpha[row] += (signs[row] * (K[row] @ alpha) <= 0) * signs[row] / np.sqrt(K[row, row])
    assert model.converged_.all()
    assert_allclose(model.dual_coef_[8], alpha[model.support_])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_near_ties_do_not_depend_on_the_cache(fit_intercept):
    # Neighbours on this grid have a kernel value of 1e-13, just above what counts as a tie.
    rng = np.random.default_rng(1)
    X, y = rng.integers(0, 3, (1300, 4)), rng.integers(0, 2, 1300)
    whole, in_blocks = (
        perceptron(gamma=30.0, max_iter=5, fit_intercept=fit_intercept, cache_size=size).fit(X, y)
        for size in (200, 1)
    )
    assert_array_equal(in_blocks.mistake_steps_, whole.mistake_steps_)


def test_terms_that_cancel_in_an_earlier_block_leave_a_tie():
    # Each row is undone by its copy with the other label, so every visit is a mistake.
    X, y = np.random.default_rng(0).normal(size=(1100, 3)).repeat(2, axis=0), np.arange(2200) % 2
    assert perceptron(max_iter=2, cache_size=1).fit(X, y).n_mistakes_ == 2 * len(y)
