import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.model_selection import KFold, StratifiedKFold, validation_curve
from sklearn.naive_bayes import GaussianNB

from sklearn_margins import (
    BoundCurveDisplay,
    MaxMarginSVC,
    bound_compression,
    bound_gibbs,
    bound_leave_one_out,
    bound_pac_bayes_margin,
    bound_stable_compression,
)
from sklearn_margins.exceptions import BoundNotApplicableError

X, y = make_moons(150, noise=0.1, random_state=0)
SVM = MaxMarginSVC(gamma=2.0, C=10)


def draw(estimator=SVM, rows=X, **options):
    return BoundCurveDisplay.from_estimator(estimator, rows, y, **{"cv": 3} | options)


def curves(display):
    return {line.get_label(): line for line in display.ax_.lines}


def test_curves_match_validation_curve_and_vacuous_values_are_in_the_strip():
    grid = {"param_name": "gamma", "param_range": [0.5, 2, 500]}
    display = draw(**grid, bounds=bound_compression, delta=0.01)

    def mean_score(scoring):
        folds = KFold(3, shuffle=True, random_state=0)
        return validation_curve(SVM, X, y, **grid, cv=folds, scoring=scoring)[1].mean(axis=1)

    expected = -mean_score(bound_compression.with_options(delta=0.01))
    lines = curves(display)
    assert_allclose(
        lines["cross-validated error"].get_ydata(), 1 - mean_score("accuracy"), atol=1e-12
    )
    assert_allclose(display.bounds["bound_compression"], expected)
    positions, heights = lines["bound_compression"].get_data()
    assert_array_equal(positions, grid["param_range"])
    assert_array_equal(expected >= 1, [False, False, True])
    assert_allclose(heights[:2], expected[:2])
    assert 1 < heights[2] < display.ax_.get_ylim()[1]
    assert any("vacuous" in text.get_text() for text in display.ax_.get_legend().get_texts())
    assert display.ax_.get_xscale() == "log"


def test_train_sizes_cut_the_training_folds_only():
    seen = []

    class Spy(GaussianNB):
        def fit(self, X, y):
            seen.append({tuple(row) for row in X})
            return super().fit(X, y)

    splits = [(np.arange(100), np.arange(100, 150))]
    display = draw(Spy(), train_sizes=[1.0, 20, 0.5], cv=splits)

    assert display.param_range == [len(rows) for rows in seen] == [20, 50, 100]
    assert seen[0] < seen[1] < seen[2] == {tuple(row) for row in X[:100]}
    error = 1 - GaussianNB().fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert display.cv_error[-1] == pytest.approx(error)
    assert list(display.bounds) == ["bound_test_set"]


def test_a_precomputed_kernel_gives_the_same_curves():
    options = {"train_sizes": [40, 80], "bounds": bound_stable_compression}
    linear = draw(MaxMarginSVC(kernel="linear", tol=1e-8), **options)
    given = draw(MaxMarginSVC(kernel="precomputed", tol=1e-8), X @ X.T, **options)
    assert_allclose(*(each.bounds["bound_stable_compression"] for each in (linear, given)))


def test_values_that_are_not_rigorous_are_hollow_and_named():
    display = draw(param_name="gamma", param_range=["scale", 2.0], bounds=bound_leave_one_out)
    assert_array_equal(display.rigorous["bound_leave_one_out"], [False, True])
    assert_array_equal(display.bounds["bound_leave_one_out"] > 1, [True, False])
    hollow, filled = display.ax_.lines[1:]
    assert hollow.get_label() == "bound_leave_one_out (in expectation, not rigorous where hollow)"
    assert hollow.get_markerfacecolor() == "white" != filled.get_markerfacecolor()
    assert_array_equal(filled.get_xdata(), [1])
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == ["scale", "2.0"]


def test_stratified_folds_and_bounds_in_expectation_are_named():
    display = draw(train_sizes=[50], cv=StratifiedKFold(2), bounds=bound_leave_one_out)
    assert "bound_leave_one_out (in expectation, not rigorous)" in curves(display)


def test_a_curve_has_a_gap_where_its_bound_does_not_apply():
    display = draw(param_name="C", param_range=[0.01, np.inf], bounds=bound_pac_bayes_margin)
    heights = curves(display)["bound_pac_bayes_margin"].get_ydata()
    assert_array_equal(np.isnan(heights), [True, False])
    with pytest.raises(BoundNotApplicableError, match="bound_gibbs"):
        draw(param_name="C", param_range=[1], bounds=bound_gibbs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"param_name": "C"}, "either"),
        ({"param_name": "C", "param_range": [1], "train_sizes": [9]}, "either"),
        ({"param_name": "C", "param_range": []}, "at least one"),
        ({"param_name": "D", "param_range": [1]}, "Invalid parameter"),
        ({"train_sizes": 50}, "sequence"),
        ({"train_sizes": [101]}, "smallest training fold's 100"),
        ({"train_sizes": [1.5]}, "train_sizes"),
        ({"train_sizes": [9], "bounds": "accuracy"}, "bound scorers"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        draw(**options)
