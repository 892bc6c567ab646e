"""``kernel="auto"``, for classes and for targets."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins._selection.search import scoreboard

pytestmark = pytest.mark.slow


def table(n_samples, seed, n_classes=2):
    """Only the first two of twelve features matter. With no classes, the targets are numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 12))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=n_samples)
    return X, np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else y


def auto(n_classes=2, **parameters):
    return (sm.MaxMarginSVCCV if n_classes else sm.SVRCV)(kernel="auto", **{"cv": 3} | parameters)


@pytest.mark.parametrize(
    ("n_classes", "parameters"), [(0, {}), (2, {}), (4, {}), (4, {"multi_class": "ovr"})]
)
def test_useless_features_are_found_and_cost_little(n_classes, parameters):
    (X, y), new = table(400, 0, n_classes), table(2000, 1, n_classes)
    search = auto(n_classes, **parameters).fit(X, y)
    grid = clone(search).set_params(kernel="rbf").fit(X, y)
    assert 1 - search.score(*new) < 0.6 * (1 - grid.score(*new))
    assert search.feature_importances_.sum() == pytest.approx(1)
    assert SelectFromModel(search, prefit=True).get_support(indices=True).tolist() == [0, 1]
    twin = type(search.best_estimator_)(**search.best_params_, **parameters).fit(X, y)
    assert_array_equal(twin.predict(new[0]), search.predict(new[0]))


def test_weights_never_depend_on_the_samples_that_validate_them(monkeypatch):
    """With one candidate for each weighting, the held-out samples can only say when to stop."""
    gammas, score_trial = [], scoreboard.score_trial

    def spy(search, trial):
        gammas[-1].append(trial.params["gamma"])
        return score_trial(search, trial)

    monkeypatch.setattr(scoreboard, "score_trial", spy)
    (X, y), (other_X, other_y) = table(300, 0), table(100, 1)
    split = [(np.arange(200), np.arange(200, 300))]
    for held_X, held_y in (X[200:], y[200:]), (10 * other_X, 1 - other_y):
        gammas.append([])
        search = auto(cv=split, scoring=lambda model, X, y: 0.0, n_jobs=1)
        search.fit(np.vstack([X[:200], held_X]), np.r_[y[:200], held_y])
    assert any(np.ndim(gamma) for gamma in gammas[0])
    for first, second in zip(*gammas, strict=True):
        assert_allclose(first, second, rtol=0.05)


def test_on_pure_noise_weights_do_not_flatter_the_score():
    rng = np.random.default_rng(0)
    assert auto().fit(rng.normal(size=(300, 100)), np.arange(300) % 2).best_score_ < 0.6


def test_poor_candidates_are_dropped_and_the_best_is_the_best_of_the_rest():
    search = auto(cv=KFold(4)).fit(*table(300, 0))
    results = search.cv_results_
    folds = np.column_stack([results[f"split{fold}_test_score"] for fold in range(4)])
    is_dropped = np.isnan(folds[:, -1])
    assert 0.4 < is_dropped.mean() < 0.9
    assert_allclose(results["mean_test_score"], folds.mean(axis=1))
    assert results["rank_test_score"][is_dropped].min() > np.count_nonzero(~is_dropped)
    assert search.best_score_ == np.nanmax(results["mean_test_score"])
    assert set(results["param_kernel"]) == {"rbf", "laplacian"}


def test_it_goes_far_beyond_its_first_candidates():
    X = np.random.default_rng(0).uniform(size=(500, 1))
    search = auto(0).fit(X, np.sin(60 * X[:, 0]))
    assert search.best_score_ > 0.999
    assert search.best_params_["epsilon"] < 0.02


@pytest.mark.parametrize("n_classes", [0, 2])
def test_uneven_units_an_outlying_cell_and_sorted_rows_do_no_harm(n_classes):
    (X, y), (X_new, y_new) = table(400, 0, n_classes), table(2000, 1, n_classes)
    plain = auto(n_classes).fit(X, y).score(X_new, y_new)
    units, order = 10.0 ** np.arange(-3, 9), np.argsort(y)
    odd = X * units
    odd[7, 0] = 1e12
    assert auto(n_classes).fit(odd[order], y[order]).score(X_new * units, y_new) > plain - 0.03


def test_sparse_samples_get_the_weights_of_dense_ones():
    X, y = table(300, 0, 0)
    X = np.hstack([np.where(X > -0.5, X, 0), np.zeros((300, 2))])
    dense, sparse = (auto(0).fit(form(X), y) for form in (np.asarray, sp.csr_array))
    assert_allclose(sparse.feature_importances_, dense.feature_importances_, atol=0.02)


def test_samples_without_weight_have_no_say():
    (X, y), folds = table(240, 0), list(KFold(3).split(range(240)))
    weights, odd = (np.arange(240) % 4 > 0) * 1.0, X.copy()
    odd[weights == 0] *= 50
    first, second = (auto(cv=folds).fit(each, y, weights) for each in (X, odd))
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=0.05)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_weights_that_add_up_to_one_do_no_harm(n_classes):
    (X, y), new = table(256, 0, n_classes), table(1000, 1, n_classes)
    weighted = auto(n_classes).fit(X, y, np.full(256, 1 / 256))
    assert weighted.score(*new) == pytest.approx(auto(n_classes).fit(X, y).score(*new), abs=0.02)


def test_it_looks_beyond_candidates_that_all_score_alike():
    search = auto(scoring=lambda model, X, y: float(model.C > 50)).fit(*table(60, 0))
    assert search.best_params_["C"] > 50


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("n_rare", [1, 2])
def test_log_loss_allows_a_class_that_some_folds_lack(n_rare):
    X, y = table(100, 0)
    y[:n_rare] = 2
    search = auto(scoring="neg_log_loss").fit(X, y)
    assert -1 < search.best_score_ < 0
    assert search.score(X, y) == pytest.approx(-log_loss(y, search.predict_proba(X)))


def test_the_result_is_the_same_for_any_number_of_threads():
    X, y = table(300, 0)
    one, two = (auto(n_jobs=n).fit(X, y).decision_function(X) for n in (1, 2))
    assert_array_equal(one, two)


def test_it_follows_the_score_that_decides_and_the_values_of_C_that_it_is_given():
    X, y = table(200, 0)
    search = auto(Cs=[3, 30], scoring=["accuracy", "neg_log_loss"], refit="neg_log_loss")
    search.fit(X, y)
    assert set(search.cv_results_["param_C"]) == {3, 30}
    assert search.best_score_ == np.nanmax(search.cv_results_["mean_test_neg_log_loss"]) > -0.3
    assert search.predict_proba(X).shape == (200, 2)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_only_held_out_samples_certify_it(n_classes):
    (X, y), new = table(200, 0, n_classes), table(500, 1, n_classes)
    search = auto(n_classes).fit(X, y)
    piped = sm.make_bounded_pipeline(StandardScaler(), auto(n_classes)).fit(X, y)
    for model in search, search.best_estimator_, piped:
        void = sm.certify(model)
        assert (void.bound, void.rigorous) == (1, False)
        assert "kernel='auto'" in str(void.caveats)
        held_out = sm.certify(model, *new)
        assert held_out.rigorous
        assert held_out.facts["delta"] == 0.05


def test_it_works_on_a_data_frame_with_groups_inside_a_certified_classifier():
    X, y = table(300, 0)
    search = make_pipeline(StandardScaler(), auto(cv=GroupKFold(3)))
    model = sm.CertifiedClassifier(search, random_state=0)
    model.fit(pd.DataFrame(X).add_prefix("x"), y, groups=np.arange(300) // 2)
    assert model.certificate_.rigorous
    assert model.certificate_.estimate < 0.2


@pytest.mark.parametrize("n_classes", [0, 2])
def test_constant_features_give_a_constant_model(n_classes):
    search = auto(n_classes).fit(np.ones((30, 3)), np.arange(30) % 3 == 0)
    assert np.ptp(search.predict(np.eye(3)) * 1.0) == 0
    assert not search.feature_importances_.any()


@pytest.mark.parametrize(
    ("parameters", "factor", "message"),
    [({"gammas": [0.1]}, 1, "finds gamma itself"), ({}, 1e200, "overflow")],
)
def test_what_cannot_be_searched_is_refused(parameters, factor, message):
    (X, y), search = table(60, 0), auto(**parameters)
    with pytest.raises(ValueError, match=message):
        search.fit(factor * X, y)
    assert not hasattr(search, "classes_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [0, 2])
def test_scikit_learn_checks(n_classes):
    reason = "Copies of a sample fall in several folds, and a weighted one in only one."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    search = auto(n_classes, cv=2, Cs=[3], n_jobs=1, **{} if n_classes else {"epsilons": [0.1]})
    check_estimator(search, expected_failed_checks=dict.fromkeys(names, reason))
