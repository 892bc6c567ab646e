"""``CertifiedClassifier`` with a target error answers only where it is sure enough."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins._selection.certified import confidence
from sklearn_margins.exceptions import NotRigorousWarning


def blobs(n_samples, seed, n_classes=4):
    return make_blobs(n_samples, centers=2.5 * np.eye(n_classes), random_state=seed)


(X, y), (X_NEW, Y_NEW) = blobs(2000, 0), blobs(5000, 1)


def abstaining(estimator=None, target=0.06, **parameters):
    estimator = GaussianNB() if estimator is None else estimator
    return sm.CertifiedClassifier(estimator, target=target, random_state=0, **parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        SVC(),
        GridSearchCV(make_pipeline(StandardScaler(), sm.MaxMarginSVC()), {}, cv=2),
        sm.MaxMarginSVC(multi_class="ovr"),
        sm.LocalClassifier(cell_size=800),
        OneVsOneClassifier(GaussianNB()),
        FrozenEstimator(SVC().fit(*blobs(500, 2))),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_most_samples_are_answered_and_those_within_the_target(estimator):
    model = abstaining(estimator, holdout_share=0.4).fit(X, y)
    answered, is_wrong = model.accepts(X_NEW), model.predict(X_NEW) != Y_NEW
    assert_array_equal(model.predict(X_NEW), model.estimator_.predict(X_NEW))
    assert is_wrong[answered].mean() < 0.06 < is_wrong.mean()
    assert 0.55 < model.tradeoff_.bound < answered.mean()
    assert (model.certificate_.bound, model.certificate_.about) == (0.06, "answered samples")
    assert model.certificate_.rigorous
    assert model.tradeoff_.rigorous


def test_the_counts_are_those_of_the_held_out_samples_and_pass_a_binomial_test():
    model = abstaining().fit(X, y)
    rows = model.held_out_rows_
    answered = rows[model.accepts(X[rows])]
    n_errors = np.count_nonzero(model.predict(X[answered]) != y[answered])
    assert model.certificate_.facts == {
        "n_samples": len(answered),
        "n_errors": n_errors,
        "delta": 0.05,
    }
    assert binom.cdf(n_errors, len(answered), 0.06) <= 0.05
    assert model.tradeoff_.estimate == len(answered) / len(rows)
    assert "on the samples that it answers is at most 6.00%" in str(model.certificate_)
    assert "answer rate of this classifier is at least" in str(model.tradeoff_)


def test_a_target_accuracy_is_the_same_claim():
    error, accuracy = abstaining(), abstaining(metric="accuracy", target=0.94)
    assert_array_equal(error.fit(X, y).accepts(X_NEW), accuracy.fit(X, y).accepts(X_NEW))
    assert "on the samples that it answers is at least 94.00%" in str(accuracy.certificate_)


def test_a_classifier_that_meets_the_target_answers_everything():
    model = abstaining(target=0.3).fit(X, y)
    assert model.accepts(np.vstack([X_NEW, np.zeros(4)])).all()


@pytest.mark.parametrize("kind", [SVC, sm.MaxMarginSVC])
@pytest.mark.parametrize("n_classes", [3, 4])
def test_one_vs_one_is_ranked_by_the_margins_of_lost_duels(kind, n_classes, monkeypatch):
    monkeypatch.setattr(confidence, "_VALUES_AT_ONCE", 100)
    X, y = blobs(200, 0, n_classes)
    duels = np.full((200, n_classes, n_classes), np.inf)
    first, second = np.triu_indices(n_classes, 1)
    duels[:, first, second] = SVC(decision_function_shape="ovo").fit(X, y).decision_function(X)
    duels[:, second, first] = -duels[:, first, second]
    fitted = kind().fit(X, y)
    found = confidence.confidences(fitted, X)
    losses = np.sort(np.maximum(-duels, 0).sum(axis=2), axis=1)
    assert_allclose(found, losses[:, 1] - losses[:, 0], atol=0.01)
    assert fitted.decision_function_shape == "ovr"


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [LogisticRegression(), sm.MaxMarginSVC(), GaussianNB()])
def test_a_kind_of_sample_is_answered_alike_alone_in_float32_and_after_pickling(estimator):
    coarse = np.round(X / 2) * 0.7 + 0.1
    kinds, kind_of = np.unique(coarse, axis=0, return_inverse=True)
    model = abstaining(estimator, 0.12).fit(coarse, y)
    answered = model.accepts(kinds)
    assert 0 < answered.mean() < 1
    assert_array_equal(model.accepts(coarse), answered[kind_of])
    assert_array_equal([model.accepts(kind[None])[0] for kind in kinds], answered)
    assert_array_equal(model.accepts(kinds.astype(np.float32)), answered)
    assert_array_equal(pickle.loads(pickle.dumps(model)).accepts(kinds), answered)


@pytest.mark.slow
def test_sparse_and_precomputed_samples_are_answered_like_dense_ones():
    dense = abstaining(sm.MaxMarginSVC(gamma=0.1)).fit(X, y).accepts(X_NEW[:300])
    sparse = abstaining(sm.MaxMarginSVC(gamma=0.1)).fit(sp.csr_matrix(X), y)
    given = abstaining(sm.MaxMarginSVC(kernel="precomputed")).fit(rbf_kernel(X, gamma=0.1), y)
    assert np.mean(sparse.accepts(sp.coo_matrix(X_NEW[:300])) == dense) > 0.98
    assert np.mean(given.accepts(rbf_kernel(X_NEW[:300], X, gamma=0.1)) == dense) > 0.98


@pytest.mark.parametrize("is_frozen", [False, True])
def test_groups_are_kept_whole_and_counted(is_frozen):
    groups = np.arange(2000) // 2
    estimator = FrozenEstimator(GaussianNB().fit(X_NEW, Y_NEW)) if is_frozen else GaussianNB()
    model = abstaining(estimator, 0.1).fit(X, y, groups=groups)
    assert not np.intersect1d(groups[model.training_rows_], groups[model.held_out_rows_]).size
    assert model.certificate_.grouped
    assert model.tradeoff_.facts["n_samples"] == 2 * model.tradeoff_.facts["n_groups"]


@pytest.mark.slow
def test_one_stray_label_does_not_hide_an_svms_margins():
    X, y = make_blobs(4000, centers=[[0, 0], [3, 0]], random_state=0)
    plain = abstaining(sm.MaxMarginSVC(), 0.04).fit(X, y).tradeoff_.estimate
    y[0] = 7
    assert abstaining(sm.MaxMarginSVC(), 0.04).fit(X, y).tradeoff_.estimate > plain - 0.1


@pytest.mark.parametrize(
    "wrap", [sm.CertifiedClassifier, lambda svm: RFE(svm, n_features_to_select=4)]
)
def test_an_svm_inside_a_wrapper_is_ranked_as_it_is_alone(wrap):
    outer = wrap(sm.MaxMarginSVC(kernel="linear")).fit(X[:300], y[:300])
    assert_array_equal(*(confidence.confidences(each, X) for each in (outer, outer.estimator_)))


def test_a_class_with_one_sample_does_not_stop_the_plan():
    assert abstaining().fit(X, np.arange(2000) == 7).accepts(X_NEW).all()


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 2])
def test_a_target_out_of_reach_names_one_that_can_be_reached(groups):
    noisy = np.where(np.arange(2000) % 5 == 0, y[::-1], y)
    model = abstaining(target=0.05)
    with pytest.raises(ValueError, match=r"An error of 0\.05 cannot be certified") as refusal:
        model.fit(X, noisy, groups=groups)
    with pytest.raises(NotFittedError):
        model.accepts(X)
    best = float(re.search(r"can be proved is (0\.\d+)", str(refusal.value))[1])
    assert 0.15 < best < 0.4
    assert abstaining(target=best).fit(X, noisy, groups=groups).certificate_.bound == best


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (abstaining(target=0.005), "at least 598 held-out samples, and there are 400.* 2990 in"),
        (abstaining(method="pick_to_learn"), "cannot take a target"),
    ],
)
def test_what_cannot_be_done_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_a_frozen_classifier_that_saw_the_samples_gets_no_guarantee():
    with pytest.warns(NotRigorousWarning, match="training samples"):
        model = abstaining(FrozenEstimator(sm.MaxMarginSVC().fit(X, y))).fit(X, y)
    assert (model.certificate_.bound, model.tradeoff_.bound) == (1, 0)


def test_only_a_target_error_offers_accepts():
    model = abstaining().fit(X, y)
    assert not hasattr(model.set_params(target=None).fit(X, y), "accepts")
    assert not hasattr(model, "threshold_")
    assert not hasattr(clone(model).set_params(metric="recall", target=0.9), "accepts")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    """Its data sets have ten samples, which prove next to nothing."""
    check_estimator(abstaining(DecisionTreeClassifier(), 0.9999, delta=0.9999, holdout_share=0.4))
