import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_margins as sm
from sklearn_margins import MaxMarginSVC, MaxMarginSVCCV
from sklearn_margins.exceptions import NotRigorousWarning

CS = [10, 0.1, 1]


@pytest.mark.slow
@parametrize_with_checks([MaxMarginSVCCV(Cs=2, gammas=2, cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "n_features", "n_classes", "container"),
    [
        ("rbf", 6, 3, np.asarray),
        ("rbf", 100, 2, np.asarray),  # the products are stored
        ("poly", 100, 2, sp.csr_matrix),
        ("linear", 6, 3, np.asarray),
        ("precomputed", 6, 2, rbf_kernel),
    ],
)
def test_scores_are_grid_searchs(kernel, n_features, n_classes, container):
    X, y = make_classification(
        750, n_features, n_informative=4, n_classes=n_classes, random_state=0
    )
    X, gammas = container(X), [0.002, "scale"]
    grid = {"C": CS} | ({"gamma": gammas} if kernel in ("rbf", "poly") else {})
    ours = MaxMarginSVCCV(Cs=CS, gammas=gammas, kernel=kernel, cv=3).fit(X, y)
    theirs = GridSearchCV(SVC(kernel=kernel), grid, cv=3).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.002
    )
    assert_allclose(
        ours.cv_results_["split2_test_score"], theirs.cv_results_["split2_test_score"], atol=0.005
    )
    assert ours.best_params_ == theirs.best_params_
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.995


@pytest.mark.parametrize("normalize", [False, True])
def test_a_linear_search_on_folds_larger_than_one_block(normalize):
    X, y = make_classification(1400, 6, random_state=0)
    options = {"kernel": "linear", "normalize_kernel": normalize}
    ours = MaxMarginSVCCV(Cs=[0.01, 0.1], cv=2, **options).fit(X, y)
    theirs = GridSearchCV(MaxMarginSVC(**options), {"C": [0.01, 0.1]}, cv=2).fit(X, y)
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.002
    )


def test_score_is_the_deciding_score():
    X, y = make_classification(120, 6, flip_y=0.2, random_state=0)
    scoring = {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"}
    ours = MaxMarginSVCCV(Cs=[1], gammas=[0.1], **scoring).fit(X, y)
    theirs = GridSearchCV(SVC(), {"C": [1], "gamma": [0.1]}, **scoring).fit(X, y)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-3)


def test_probabilities_come_from_the_refit():
    X, y = make_classification(120, 6, random_state=0)
    search = MaxMarginSVCCV(Cs=[1], gammas=[0.1], probability=True).fit(X, y)
    assert_allclose(np.exp(search.predict_log_proba(X)), search.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize(("n_samples", "n_classes"), [(150, 3), (900, 2)])
def test_log_loss_is_that_of_a_grid_search_over_calibrated_models(n_samples, n_classes):
    X, y = make_classification(n_samples, 6, n_informative=4, n_classes=n_classes, random_state=0)
    Cs, gammas, options = [0.3, 3], [0.03, 0.3], {"scoring": "neg_log_loss", "cv": 3}
    ours = MaxMarginSVCCV(Cs=Cs, gammas=gammas, random_state=0, **options).fit(X, y)
    calibrated = sm.MaxMarginSVC(probability=True, random_state=0)
    theirs = GridSearchCV(calibrated, {"C": Cs, "gamma": gammas}, **options).fit(X, y)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=2e-3)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.slow
def test_a_grid_may_hold_a_gamma_for_each_feature():
    X, y = make_classification(700, 4, random_state=0)
    gammas = [0.1, np.array([1, 0, 0, 0.1]), [0, 1, 0, 0]]
    ours = MaxMarginSVCCV(Cs=[1], gammas=gammas, cv=2).fit(X, y)
    theirs = GridSearchCV(sm.MaxMarginSVC(), {"gamma": gammas}, cv=2).fit(X, y)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=2e-3)


@pytest.mark.slow
def test_bounds_and_groups_as_in_a_grid_search():
    X, y = make_classification(700, 6, random_state=0)
    scoring = {"auc": "roc_auc", "pac": sm.bound_pac_bayes, "stable": sm.bound_stable_compression}
    options, groups = (
        {"scoring": scoring, "refit": "stable", "cv": GroupKFold(3)},
        np.arange(700) % 7,
    )
    with pytest.warns(NotRigorousWarning, match="groups"):
        ours = MaxMarginSVCCV(Cs=CS, gammas=[0.1, 1], **options).fit(X, y, groups=groups)
    theirs = GridSearchCV(
        MaxMarginSVC(), {"C": CS, "gamma": [0.1, 1]}, error_score="raise", **options
    )
    theirs.fit(X, y, groups=groups)
    # Only our search tells the scorers of the groups, which void the bounds.
    for name, shift in ("auc", 0), ("pac", 1), ("stable", 1):
        key = f"mean_test_{name}"
        assert_allclose(ours.cv_results_[key] + shift, theirs.cv_results_[key], atol=0.005)
    assert ours.best_index_ == theirs.best_index_


def test_a_grid_fitted_to_the_rows_voids_the_bound_that_cannot_pay():
    X, y = make_classification(200, 6, random_state=0)
    with pytest.warns(NotRigorousWarning, match="gamma was read"):
        sm.bound_leave_one_out(MaxMarginSVCCV(Cs=2, gammas=2).fit(X, y), X, y)


def test_results_do_not_depend_on_threads_and_progress_shows(capsys):
    X, y = make_classification(900, 80, n_informative=5, n_classes=3, random_state=0)
    options = {"Cs": 2, "gammas": 2, "cv": KFold(3)}
    options["scoring"] = lambda model, X, y: model.decision_function(X).std()
    one, three = (MaxMarginSVCCV(n_jobs=n, verbose=True, **options).fit(X, y) for n in (1, 3))
    assert_array_equal(one.cv_results_["mean_test_score"], three.cv_results_["mean_test_score"])
    assert "100%" in capsys.readouterr().err


def test_candidates_that_stop_early_are_reported():
    X, y = make_classification(200, 6, random_state=0)
    with pytest.warns(ConvergenceWarning, match="In the search"):
        search = MaxMarginSVCCV(max_iter=3, refit=False).fit(X, y)
    assert not hasattr(search, "predict")


@pytest.mark.parametrize(
    "options",
    [{"Cs": []}, {"Cs": [1, -1]}, {"gammas": "scale"}, {"scoring": ["f1", "accuracy"]}, {"tol": 0}],
    ids=str,
)
def test_bad_parameters_leave_no_fitted_state(options):
    search = MaxMarginSVCCV(**options)
    with pytest.raises(ValueError, match="parameter of MaxMarginSVCCV must be"):
        search.fit(*make_classification(random_state=0))
    assert not [name for name in vars(search) if name.endswith("_")]


def assert_same_scores(ours, theirs, atol=1e-3):
    keys = [key for key in theirs.cv_results_ if key.startswith("mean_test_")]
    assert keys == [key for key in ours.cv_results_ if key.startswith("mean_test_")]
    for key in keys:
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol, err_msg=key)


@pytest.mark.slow
@pytest.mark.parametrize("rare_share", [0.5, 0.05])
@pytest.mark.parametrize("gamma", [1e-9, 1e-6, 1e-3])
def test_scores_at_a_tiny_gamma(gamma, rare_share):
    X, y = make_classification(1400, 10, weights=[1 - rare_share], random_state=0)
    Cs, options = [0.01, 10, 1e5], {"cv": 2, "scoring": "roc_auc"}
    ours = MaxMarginSVCCV(Cs=Cs, gammas=[gamma], **options).fit(X, y)
    theirs = GridSearchCV(MaxMarginSVC(gamma=gamma), {"C": Cs}, **options).fit(X, y)
    assert_same_scores(ours, theirs, atol=0.003)


def plain_accuracy(true, predicted):
    return np.mean(true == predicted)


def two_scores(model, X, y):
    return {"accuracy": model.score(X, y), "size": -len(model.support_)}


SMALL = make_classification(150, 6, flip_y=0.3, random_state=0)
WEIGHTS, GROUPS = np.random.default_rng(0).exponential(size=150) ** 2, np.arange(150) % 7


def both_searches(estimator=None, **options):
    grid = {"C": [0.3, 30], "gamma": [0.1]}
    ours = MaxMarginSVCCV(Cs=grid["C"], gammas=grid["gamma"], **options)
    return ours, GridSearchCV(estimator or MaxMarginSVC(), grid, **options)


@pytest.mark.parametrize(
    "refit", ["size", False, lambda results: 0], ids=["name", "no", "callable"]
)
def test_a_scorer_that_returns_a_dict(refit):
    ours, theirs = (each.fit(*SMALL) for each in both_searches(scoring=two_scores, refit=refit))
    assert_same_scores(ours, theirs)
    for name in "best_index_", "best_score_", "best_params_":
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    if refit == "size":
        assert ours.score(*SMALL) == theirs.score(*SMALL)
    with pytest.raises(ValueError, match="'refit' parameter"):
        ours.set_params(refit=True).fit(*SMALL)


@pytest.mark.skipif(
    not hasattr(get_scorer("accuracy"), "_accept_sample_weight"),
    reason="this GridSearchCV weighs no score",
)
def test_weights_go_to_the_scorers_that_take_them():
    scoring = {"weighted": "accuracy", "plain": make_scorer(plain_accuracy)}
    searches = both_searches(scoring=scoring, refit="plain")
    for search in searches:
        with pytest.warns(UserWarning, match="plain=.* does not support sample_weight"):
            search.fit(*SMALL, sample_weight=WEIGHTS)
    assert_same_scores(*searches)


@pytest.mark.slow
@pytest.mark.parametrize("in_fit", [True, False])
@pytest.mark.parametrize("in_score", [True, False, "other"])
def test_routing_as_in_a_grid_search(in_fit, in_score):
    params = {"groups": GROUPS} | ({"other": 1 / WEIGHTS} if in_score == "other" else {})
    params |= {"sample_weight": WEIGHTS} if in_fit or in_score is True else {}
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = make_scorer(accuracy_score).set_score_request(sample_weight=in_score)
        estimator = MaxMarginSVC().set_fit_request(sample_weight=in_fit)
        ours, theirs = both_searches(estimator, scoring=scoring, cv=GroupKFold(2))
        ours.set_fit_request(sample_weight=in_fit)
        assert_same_scores(ours.fit(*SMALL, **params), theirs.fit(*SMALL, **params))
        if sklearn.__version__.startswith("1.6."):
            return  # Its cross_validate reads a search's own request for score, and not its router.
        nested = [
            cross_validate(search, *SMALL, cv=GroupKFold(2), params=params, return_estimator=True)
            for search in (ours, theirs)
        ]
    assert_allclose(*(result["test_score"] for result in nested))
    assert_same_scores(*(result["estimator"][0] for result in nested))


def test_under_routing_a_silent_scorer_gets_the_weights_of_the_fit():
    search, _ = both_searches(cv=GroupKFold(2))
    expected = clone(search).fit(*SMALL, WEIGHTS, GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(search.set_fit_request(sample_weight=True, groups=True))
        assert_same_scores(model.fit(*SMALL, sample_weight=WEIGHTS, groups=GROUPS)[0], expected)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(*SMALL, other=WEIGHTS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_limit_on_the_steps_gives_a_grid_searchs_scores():
    X, y = make_classification(400, 6, flip_y=0.1, random_state=0)
    ours = MaxMarginSVCCV(Cs=CS, gammas=[0.2], max_iter=30, scoring="roc_auc").fit(X, y)
    grid = GridSearchCV(MaxMarginSVC(max_iter=30, gamma=0.2), {"C": CS}, scoring="roc_auc")
    assert_allclose(
        ours.cv_results_["mean_test_score"], grid.fit(X, y).cv_results_["mean_test_score"]
    )


def test_a_scorer_that_does_not_name_the_weights_gets_none():
    X, y = make_classification(60, 4, random_state=0)
    search = MaxMarginSVCCV(Cs=1, gammas=1, scoring=lambda model, X, y, **kwargs: len(kwargs))
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert search.fit(X, y, sample_weight=np.arange(1, 61)).best_score_ == 0


@pytest.mark.filterwarnings("ignore:Only one class", "ignore:The least populated")
def test_a_fold_that_no_candidate_can_score_is_left_out():
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = X[:, 1] >= np.sort(X[:, 1])[-4]
    with pytest.warns(UserWarning, match="NaN on 1 of 5 folds"):
        search = MaxMarginSVCCV(Cs=CS, gammas=[30, 0.1], scoring="roc_auc").fit(X, y)
    splits = [search.cv_results_[f"split{fold}_test_score"] for fold in range(5)]
    assert_allclose(search.cv_results_["mean_test_score"], np.nanmean(splits, axis=0))
    assert search.best_score_ == pytest.approx(np.nanmean(splits, axis=0).max())


def test_there_is_no_winner_if_every_score_is_nan():
    X, y = make_classification(60, 4, random_state=0)
    search = MaxMarginSVCCV(Cs=CS, gammas=[0.1], scoring=lambda *_: np.nan)
    with pytest.raises(ValueError, match="none is the best"):
        search.fit(X, y)
    assert vars(search).keys() == vars(clone(search)).keys()
