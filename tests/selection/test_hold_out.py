"""``CertifiedClassifier`` with held-out samples: its splits, weights, groups and thresholds."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins import bounds
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning

X_ALL, Y_ALL = make_classification(6000, 6, weights=[0.75], class_sep=1.2, random_state=1)
X, y, X_NEW, Y_NEW = X_ALL[:2000], Y_ALL[:2000], X_ALL[2000:], Y_ALL[2000:]
GROUPS = np.random.default_rng(0).integers(600, size=2000)


def certified(estimator=None, **parameters):
    estimator = LogisticRegression() if estimator is None else estimator
    return sm.CertifiedClassifier(estimator, random_state=0, **parameters)


@pytest.mark.slow
def test_scikit_learn_checks():
    check_estimator(certified(method="holdout"))


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_it_is_the_test_set_bound_of_a_model_that_never_saw_a_fifth(load):
    data, labels = load(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), sm.MaxMarginSVC())
    model = certified(pipeline, method="holdout").fit(data, labels)
    train, test = model.training_rows_, model.held_out_rows_
    assert_array_equal(np.sort(np.r_[train, test]), np.arange(len(labels)))
    assert len(test) == round(0.2 * len(labels))
    n_errors = np.sum(pipeline.fit(data[train], labels[train]).predict(data[test]) != labels[test])
    assert model.certificate_.bound == bounds.test_set(len(test), int(n_errors))
    assert sm.certify(pickle.loads(pickle.dumps(model))) == model.certificate_
    assert sm.certify(model, data[test], labels[test]).rigorous
    assert not sm.certify(model, data[train], labels[train]).rigorous


def test_the_method_follows_the_arguments_and_a_refit_forgets_the_last():
    model = certified(metric="recall", target=0.9).fit(X, y)
    assert model.method_ == "holdout"
    assert model.set_params(metric="error", target=None).fit(X, y).method_ == "holdout"
    for own in {"initial_share": 0.7}, {"margin": 0.0}, {"max_rounds": 10}:
        assert certified(**own).fit(X, y).method_ == "pick_to_learn"
    model.set_params(metric="recall", target=0.9).fit(X, y)
    model.set_params(metric="error", target=None, max_rounds=2).fit(X, y)
    assert (model.method_, hasattr(model, "threshold_")) == ("pick_to_learn", False)
    assert_array_equal(model.predict(X), model.estimator_.predict(X))
    for params in ({"groups": GROUPS}, {"sample_weight": y + 1}):
        assert model.fit(X, y, **params).method_ == "holdout"
        with pytest.raises(ValueError, match="method='holdout'"):
            certified(method="pick_to_learn").fit(X, y, **params)


def test_it_stratifies_only_where_the_shares_of_the_classes_do_not_matter():
    def spread(metric, labels, **parameters):
        model = sm.CertifiedClassifier(GaussianNB(), method="holdout", metric=metric, **parameters)
        fits = (model.set_params(random_state=seed).fit(X, labels) for seed in range(5))
        return np.ptp([labels[fit.held_out_rows_].sum() for fit in fits])

    for metric in ("recall", "specificity", "balanced_accuracy", "roc_auc"):
        assert spread(metric, y) == 0
    for metric in ("error", "precision", "npv", "f1", ["recall", "precision"]):
        assert spread(metric, y) > 0
    three = y + (X[:, 0] > 1)
    assert spread("recall", three, pos_label=2) == 0 < spread("specificity", three, pos_label=2)
    with pytest.raises(BoundNotApplicableError, match="true shares"):
        sm.certify(certified(metric="recall").fit(X, y))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_the_classifier(routing):
    weights = np.where(y, 9.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=routing):
        scaler, last = StandardScaler(), LogisticRegression()
        if routing:
            scaler.set_fit_request(sample_weight=False)
            last.set_fit_request(sample_weight=True)
        model = certified(make_pipeline(scaler, last)).fit(X, y, sample_weight=weights)
        search = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(2))
        grouped = certified(search, metric="recall").fit(X, y, groups=GROUPS)
    rows = model.training_rows_
    expected = LogisticRegression().fit(scaler.fit_transform(X[rows]), y[rows], weights[rows])
    assert_allclose(model.estimator_[-1].coef_, expected.coef_)

    train, test = grouped.training_rows_, grouped.held_out_rows_
    assert not np.intersect1d(GROUPS[train], GROUPS[test]).size
    again = sm.certify(grouped.estimator_, X[test], y[test], metric="recall", groups=GROUPS[test])
    assert grouped.certificate_.bound == pytest.approx(again.bound)


def test_groups_are_routed_to_it_without_a_request():
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(2), "params": {"groups": GROUPS}, "return_estimator": True}
        models = cross_validate(certified(), X, y, **options)["estimator"]
    assert all(model.certificate_.grouped for model in models)


def test_steps_and_searches_around_it_count():
    inner = certified(method="holdout")
    assert not sm.certify(make_pipeline(StandardScaler(), inner).fit(X, y)).rigorous
    search = GridSearchCV(inner, {"estimator__C": [0.1, 1]}, cv=2).fit(X, y)
    assert sm.certify(search).bound == sm.certify(search.best_estimator_, delta=0.025).bound


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("metric", ["recall", "specificity"])
def test_the_threshold_is_the_order_statistic(metric, pos_label):
    model = certified(metric=metric, pos_label=pos_label, target=0.9).fit(X, y)
    rows = model.held_out_rows_
    protected = pos_label if metric == "recall" else 1 - pos_label
    own = X[rows[y[rows] == protected]]
    most_missed = max(k for k in range(len(own)) if binom.cdf(k, len(own), 0.1) <= 0.05)
    assert np.sum(model.predict(own) != protected) == most_missed
    leads = np.sort(model.decision_function(own) * (1 if protected else -1))
    assert 1e-5 < leads[most_missed] / np.ptp(leads) < 2e-3
    assert_array_equal(model.decision_function(X_NEW) > 0, model.predict(X_NEW))

    assert (model.certificate_.bound, model.certificate_.rigorous) == (0.9, True)
    cost = model.tradeoff_
    assert cost.rigorous
    assert cost.estimate == recall_score(y[rows], model.predict(X[rows]), pos_label=1 - protected)
    assert not sm.certify(model, X[rows], y[rows], metric=metric).rigorous


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(max_depth=3), RandomForestClassifier(30), sm.MaxMarginSVC()],
    ids=["tied scores", "overfitted", "svm"],
)
@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_a_target_is_met_on_new_samples(estimator, metric):
    frame, names = pd.DataFrame(X_ALL, columns=list("abcdef")), np.array(["well", "ill"])
    model = certified(estimator, metric=metric, pos_label="ill", target=0.75)
    model = pickle.loads(pickle.dumps(model.fit(frame[:2000], pd.Series(names[y]))))
    model.threshold_ = np.inf
    predicted = model.predict(frame[2000:]) == "ill"
    assert {"recall": recall_score, "precision": precision_score}[metric](Y_NEW, predicted) > 0.75
    assert 0.1 < predicted.mean() < 0.4
    assert model.tradeoff_.rigorous == (metric == "recall")


def test_sparse_and_precomputed_samples_give_the_same_threshold():
    svm = sm.MaxMarginSVC(gamma=0.1, tol=1e-7)
    options = {"metric": "precision", "target": 0.7}
    dense = certified(svm, **options).fit(X[:900], y[:900])
    sparse = certified(svm, **options).fit(sp.csr_array(X[:900]), y[:900])
    matrix = certified(sm.MaxMarginSVC(kernel="precomputed", tol=1e-7), **options)
    matrix.fit(rbf_kernel(X[:900], gamma=0.1), y[:900])
    assert_allclose([sparse.threshold_, matrix.threshold_], dense.threshold_, atol=1e-4)
    assert_array_equal(
        matrix.predict(rbf_kernel(X[900:], X[:900], gamma=0.1)), dense.predict(X[900:])
    )


@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_a_frozen_classifier_has_all_the_samples_held_out(metric):
    frozen = FrozenEstimator(sm.MaxMarginSVC().fit(X, y))
    model = certified(frozen, metric=metric, target=0.8).fit(X_NEW, Y_NEW)
    assert model.certificate_.rigorous
    assert len(model.held_out_rows_) == len(Y_NEW)
    assert not sm.certify(model, X, y, metric=metric).rigorous
    with pytest.warns(NotRigorousWarning, match="training samples"):
        assert not model.fit(X, y).certificate_.rigorous


def test_with_groups_the_cost_of_a_target_is_an_estimate():
    model = certified(metric="recall", target=0.8).fit(X, y, groups=GROUPS)
    assert (model.certificate_.rigorous, model.tradeoff_.rigorous) == (True, False)
    rows = model.held_out_rows_
    again = sm.certify(model, X[rows], y[rows], metric="recall", groups=GROUPS[rows])
    assert 0.8 <= again.unproved_value < 0.83


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"metric": "recall", "target": 0.999}, None, "at least 2995 held-out positive samples"),
        ({"metric": "recall", "target": 0.9}, GROUPS % 100, r"at least \d+ held-out groups"),
        ({"metric": "precision", "target": 0.96}, None, r"at least \d+ are needed"),
        ({"metric": "precision", "target": 0.8}, GROUPS, "grouped"),
        ({"metric": "f1", "target": 0.8}, None, "one metric"),
        ({"metric": ["error", "recall"], "target": 0.8}, None, "one metric"),
        ({"metric": "recall", "target": 90}, None, "target"),
        ({"metric": "recall", "pos_label": 7}, None, "not a class"),
        ({}, np.zeros(2000), "only one group"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_leaves_nothing_fitted(parameters, groups, message):
    model = certified(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, groups=groups)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_threshold_needs_two_classes():
    with pytest.raises(ValueError, match="y == label"):
        certified(metric="recall", pos_label=1, target=0.5).fit(*load_iris(return_X_y=True))


def test_the_display_shows_the_point_on_the_curve_and_only_proven_limits():
    plt = pytest.importorskip("matplotlib.pyplot")
    for groups, n_limits in ((None, 2), (GROUPS, 1)):
        model = certified(metric="recall", target=0.8).fit(X, y, groups=groups)
        display = sm.OperatingPointDisplay.from_estimator(model)
        expected = 1 - model.tradeoff_.estimate, model.certificate_.estimate
        assert display.point == pytest.approx(expected)
        assert np.abs(display.tpr - expected[1]).min() < 0.05
        assert sum("≥" in text for text in display.ax_.get_legend_handles_labels()[1]) == n_limits
    plt.close("all")
    with pytest.raises(ValueError, match="with a target"):
        sm.OperatingPointDisplay.from_estimator(certified().fit(X, y))


@pytest.mark.slow
def test_a_search_with_a_group_splitter_shows_that_the_samples_are_grouped():
    def search(estimator, grid):
        return GridSearchCV(estimator, grid, cv=GroupKFold(2)).fit(X, y, groups=GROUPS)

    own = sm.MaxMarginSVCCV(Cs=[1], gammas=[0.1], cv=GroupKFold(2)).fit(X, y, groups=GROUPS)
    wrapped = [search(certified(method=method), {}) for method in ("holdout", "pick_to_learn")]
    for model in (own, search(sm.MaxMarginSVC(gamma=0.1), {}), *wrapped):
        with pytest.raises(BoundNotApplicableError, match="whole groups"):
            sm.certify(model)
        assert not sm.certify(model, X_NEW, Y_NEW).rigorous
        assert sm.certify(model, X_NEW, Y_NEW, groups=np.arange(len(Y_NEW))).rigorous
    assert not sm.certify(own.best_estimator_).rigorous


def test_it_remembers_its_groups():
    model = certified().fit(X, y, groups=GROUPS + 10)
    held_out, X_later, y_later = model.held_out_rows_, X_NEW[:2000], Y_NEW[:2000]
    assert not sm.certify(model, X[held_out], y[held_out]).rigorous
    assert not sm.certify(model, X_later, y_later, groups=GROUPS + 10).rigorous
    new = sm.certify(model, X_later, y_later, groups=GROUPS + 1000)
    assert (new.rigorous, new.unchecked) == (True, ())
    renumbered = sm.certify(model, X_later, y_later, groups=np.arange(2000) // 4)
    assert "numbered afresh" in renumbered.caveats[0][1]


@pytest.mark.parametrize("groups", [["a"] * 1999 + [np.nan], np.arange(2000).astype("M8[D]")])
def test_a_missing_group_is_refused(groups):
    if not isinstance(groups, list):
        groups[0] = np.datetime64("NaT")
    with pytest.raises(ValueError, match="missing"):
        certified().fit(X, y, groups=groups)


def test_a_frozen_part_at_any_depth_is_checked_or_named():
    frozen = FrozenEstimator(sm.MaxMarginSVC().fit(X, y))
    for estimator in (make_pipeline(frozen), FixedThresholdClassifier(frozen, threshold=0.0)):
        with pytest.warns(NotRigorousWarning, match="training samples"):
            assert not certified(estimator, metric="recall").fit(X, y).certificate_.rigorous
    step = FrozenEstimator(StandardScaler().fit(X_NEW))
    model = certified(make_pipeline(step, GaussianNB()), method="holdout").fit(X, y)
    assert "frozen step" in str(model.certificate_)
