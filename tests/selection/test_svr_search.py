"""``SVRCV`` with a plain grid."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm

X, y = make_friedman1(150, 5, noise=1, random_state=0)
GRID = {"C": [10, 1], "epsilon": [0.5, 2], "gamma": [0.3, "scale"]}


def on_grid(**parameters):
    return sm.SVRCV(Cs=GRID["C"], epsilons=GRID["epsilon"], gammas=GRID["gamma"], **parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "samples", "weights"),
    [
        ("rbf", X, None),
        ("rbf", sp.csr_matrix(X), np.arange(150) % 3),
        ("poly", X, None),
        ("linear", X + 3, None),
        ("precomputed", rbf_kernel(X), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_scores_are_those_of_a_grid_search_over_libsvm(kernel, samples, weights):
    grid = GRID if kernel in ("rbf", "poly") else {name: GRID[name] for name in ("C", "epsilon")}
    if weights is not None:  # libsvm's "scale" ignores the weights.
        grid = grid | {"gamma": [0.3, 1]}
    ours = on_grid(kernel=kernel, cv=3).set_params(gammas=grid.get("gamma", 1))
    theirs = GridSearchCV(SVR(kernel=kernel), grid, cv=3)
    if weights is not None:  # Older grid searches give their scorers no weights.
        ours.scoring = theirs.scoring = lambda model, X, y, sample_weight=None: model.score(X, y)
    results = [each.fit(samples, y, sample_weight=weights).cv_results_ for each in (ours, theirs)]
    assert results[0]["params"] == results[1]["params"]
    assert_allclose(*(each["mean_test_score"] for each in results), atol=3e-3)
    assert_allclose(ours.predict(samples), theirs.predict(samples), atol=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["rbf", "auto"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_the_targets_is_no_matter(unit, kernel):
    plain, scaled = (sm.SVRCV(kernel=kernel, cv=3).fit(X, u * (y + 100)) for u in (1, unit))
    assert scaled.best_score_ == pytest.approx(plain.best_score_, abs=0.01)
    assert_allclose(
        scaled.predict(X) / unit,
        plain.predict(X),
        atol=0.05 * y.std() * (1 + 4 * (kernel == "auto")),
    )


def test_a_code_for_a_missing_target_does_not_set_the_scale():
    search = sm.SVRCV(Cs=1, gammas=1, cv=2).fit(X, np.r_[-9999, y[1:]])
    assert search.best_params_["C"] == pytest.approx(y.std(), rel=0.1)
    assert search.best_params_["epsilon"] == pytest.approx(y.std() / 10, rel=0.1)


@pytest.mark.parametrize("scaled", [{"Cs": 1}, {"epsilons": 1}])
def test_values_that_are_scaled_by_the_targets_void_the_bounds(scaled):
    fixed = sm.SVRCV(Cs=[10, 1], epsilons=[2], gammas=[0.3], cv=2).fit(X, y)
    for model in fixed, fixed.best_estimator_:
        certificate = sm.certify(model)
        assert (certificate.rigorous, certificate.facts["n_candidates"]) == (True, 2)
    fixed.set_params(**scaled).fit(X, y)
    for model in fixed, fixed.best_estimator_:
        assert sm.certify(model).bound == 1
        assert "spread of the training targets" in str(sm.certify(model).caveats)


def test_a_bound_can_be_a_score():
    scoring = {"r2": "r2", "bound": sm.bound_stable_compression}
    ours = sm.SVRCV(Cs=[10], epsilons=[1, 3], gammas=[0.3], cv=2, scoring=scoring, refit="r2")
    grid = {"epsilon": [1, 3]}
    theirs = GridSearchCV(sm.svm.SVR(C=10, gamma=0.3), grid, cv=2, scoring=scoring, refit="r2")
    assert_allclose(*(each.fit(X, y).cv_results_["mean_test_bound"] for each in (ours, theirs)))


@pytest.mark.parametrize(
    "parameters", [{"epsilons": [-1]}, {"epsilons": 0}, {"Cs": []}, {"tol": 0}]
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter of SVRCV"):
        sm.SVRCV(**parameters).fit(X, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    check_estimator(sm.SVRCV(Cs=2, gammas=2, cv=2, tol=1e-10))
