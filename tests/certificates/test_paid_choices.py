"""What the bounds pay for gamma="scale", for balanced weights and for a search."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sklearn_margins as sm
from sklearn_margins import bounds, svm
from sklearn_margins._kernels import share_of_delta
from sklearn_margins.exceptions import BoundNotApplicableError

pytestmark = pytest.mark.filterwarnings("error")

STABLE = sm.bound_stable_compression


def has_24_bits(gamma):
    return math.ldexp(math.frexp(gamma)[0], 24).is_integer()


def stable_bound_at(delta, certificate):
    facts = certificate.facts
    return bounds.stable_compression(facts["n_samples"], facts["n_kept"], delta=delta)


@pytest.mark.parametrize("n_features", [1, 3, 2**20])
def test_the_shares_of_all_gammas_add_up_to_at_most_one(n_features):
    shares = [2**23 * share_of_delta(2.0**exponent, n_features) for exponent in range(-1074, 1024)]
    assert 0.99 < sum(shares) <= 1


@pytest.mark.parametrize("unit", [1e-100, 1e-3, 1, 1e100])
def test_rounding_hardly_moves_gamma(blobs, unit):
    X, y = blobs()
    gamma = sm.MaxMarginSVC().fit(unit * X, y).gamma_
    assert has_24_bits(gamma)
    assert gamma == pytest.approx(1 / (2 * np.var(unit * X)), rel=6e-8, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        sm.MaxMarginSVC(),
        svm.NuSVC(nu=0.1),
        svm.SVR(),
        svm.NuSVR(nu=0.1),
        svm.OneClassSVM(nu=0.1),
        sm.KernelPerceptronClassifier(noise=0.1, random_state=0),
        sm.BayesPointClassifier(),
        sm.BayesPointClassifier(gamma="evidence"),
    ],
    ids=repr,
)
def test_a_gamma_from_the_samples_costs_what_a_smaller_delta_does(blobs, model):
    X, y = blobs()
    read = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    assert has_24_bits(read.gamma_)
    fixed = pickle.loads(pickle.dumps(clone(model).set_params(gamma=read.gamma_).fit(X, y)))
    paid = sm.certify(read)
    assert paid.rigorous
    assert 2**-30 < paid.facts["gamma_share"] < 2**-24
    assert paid.tried == pytest.approx(
        sm.certify(fixed, delta=0.05 * paid.facts["gamma_share"]).tried
    )
    assert "gamma_share" not in sm.certify(sm.make_bounded_pipeline(model).fit(X, y)).facts


def test_the_default_svm_is_scored_without_a_warning(blobs):
    scores = cross_validate(sm.MaxMarginSVC(), *blobs(500), scoring=STABLE, error_score="raise")
    assert (scores["test_score"] > -0.3).all()


@pytest.mark.parametrize("n_gammas", [2, 3])
def test_a_grid_around_scale_is_paid_for_in_the_folds_and_by_the_winner(blobs, n_gammas):
    X, y = blobs()
    folds = KFold(2)
    search = sm.MaxMarginSVCCV(Cs=[10], gammas=n_gammas, cv=folds, scoring=STABLE).fit(X, y)
    assert all(map(has_24_bits, search.cv_results_["param_gamma"]))
    share = share_of_delta(search.best_params_["gamma"], 2)
    for model in search, search.best_estimator_:
        certificate = sm.certify(model, bounds=STABLE)
        assert certificate.bound == pytest.approx(
            stable_bound_at(0.05 * share / n_gammas, certificate)
        )
    fixed, scorer = sm.MaxMarginSVC(**search.best_params_), STABLE.with_options(delta=0.05 * share)
    scores = cross_validate(fixed, X, y, cv=folds, scoring=scorer)["test_score"]
    assert search.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("model", [sm.MaxMarginSVC(C=1000), SVC(C=1000)])
def test_a_sparsified_model_pays_for_the_gamma_that_it_inherits(blobs, model):
    X, y = blobs()
    sparse = sm.sparsify(clone(model).fit(X, y), X, y)
    assert sm.certify(sparse).facts["gamma_share"] == share_of_delta(sparse.gamma_, 2)


def test_the_transductive_bound_pays_for_gamma(blobs):
    model, new = sm.MaxMarginSVC().fit(*blobs()), blobs(seed=1)[0]
    paid = sm.certify(model, X_unlabeled=new)
    fixed = sm.MaxMarginSVC(gamma=model.gamma_).fit(*blobs())
    delta = 0.05 * share_of_delta(model.gamma_, 2)
    assert paid.rigorous
    assert paid.bound == sm.certify(fixed, X_unlabeled=new, delta=delta).bound


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "wrap", [clone, sm.make_bounded_pipeline, lambda m: sm.LocalClassifier(m, 100)]
)
def test_balanced_weights_cost_the_number_of_ways_to_deal_out_the_classes(blobs, wrap, n_classes):
    X, y = blobs(400, n_classes)
    model = wrap(sm.MaxMarginSVC(gamma=0.5, class_weight="balanced")).fit(X, y)
    certificate = sm.certify(model, bounds=STABLE)
    m = certificate.facts["n_samples"]
    n_ways = m + 1 if n_classes == 2 else (m + 1) * (m + 2) / 2
    assert certificate.rigorous
    assert certificate.bound == pytest.approx(stable_bound_at(0.05 / n_ways, certificate))


def test_a_balanced_nu_classifier_pays_once(blobs):
    model = svm.NuSVC(nu=0.1, gamma=0.5, class_weight="balanced").fit(*blobs(200, 3))
    assert sm.certify(model, bounds=STABLE).facts["n_class_size_choices"] == 201 * 202 / 2


def test_margin_bounds_need_not_pay_for_weights_and_leave_one_out_cannot(blobs):
    X, y = blobs()
    balanced = sm.MaxMarginSVC(gamma=0.5, class_weight="balanced").fit(X, y)
    fixed = clone(balanced).set_params(class_weight=dict(enumerate(balanced.class_weight_)))
    assert sm.bound_pac_bayes(balanced) == sm.bound_pac_bayes(fixed.fit(X, y))
    for model in balanced, sm.MaxMarginSVC().fit(X, y):
        assert not sm.certify(model, bounds=sm.bound_leave_one_out).rigorous


def test_balanced_weights_come_from_all_the_labels_and_weights():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 2)), np.zeros(500, int)
    balanced = sm.MaxMarginSVC(class_weight="balanced")
    pipeline = sm.make_bounded_pipeline(StandardScaler(), clone(balanced))
    setup = pipeline.fit(X, np.arange(500) % 2).setup_indices_
    rare = np.setdiff1d(np.arange(500), setup)[:5]
    y[rare] = 1
    assert_allclose(pipeline.fit(X, y)[-1].class_weight_, [250 / 495, 50])

    y, weights = np.arange(500) % 2, np.ones(500)
    weights[-1] = 1001
    cells = sm.LocalClassifier(balanced, 100, random_state=0).fit(X, y, weights)
    assert_allclose(cells.class_weight_, [3, 0.6])


def test_the_stable_bound_of_a_hold_out_counts_its_errors(blobs):
    X, y = blobs(500, spread=1.5)
    model = sm.CertifiedClassifier(LogisticRegression(), random_state=0).fit(X, y)
    n_errors = np.sum((model.predict(X) != y)[model.held_out_rows_])
    assert -STABLE(model) == bounds.stable_compression(100, n_errors) > model.certificate_.bound
    with pytest.raises(BoundNotApplicableError, match="stratified"):
        STABLE(model.set_params(metric="recall").fit(X, y))


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn"])
def test_a_certified_winner_pays_for_its_rivals_until_it_is_fitted_again(blobs, method):
    X, y = blobs(300, spread=1.5)
    candidate = sm.CertifiedClassifier(LogisticRegression(), method=method)
    search = sm.BoundSearch(candidate, {"random_state": [0, 1, 2, 3]}).fit(X, y)
    winner = pickle.loads(pickle.dumps(search.best_estimator_))
    expected = clone(winner).set_params(delta=0.05 / 4).fit(X, y).certificate_.bound
    for certificate in search.certificate_, winner.certificate_, *map(sm.certify, (search, winner)):
        assert certificate.bound == pytest.approx(expected)
    assert sm.certify(winner.fit(X, y)).bound < expected
