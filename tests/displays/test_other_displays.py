import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_margins import (
    BayesPointClassifier,
    BoundCurveDisplay,
    KernelPerceptronClassifier,
    MarginBoundaryDisplay,
    MarginDistributionDisplay,
    MaxMarginSVC,
    MistakeBoundDisplay,
    VersionSpaceDisplay,
)
from sklearn_margins.exceptions import BoundNotApplicableError

X, y = make_moons(120, noise=0.1, random_state=0)
IRIS = load_iris(return_X_y=True)
SVM, PERCEPTRON = MaxMarginSVC(gamma=2.0), KernelPerceptronClassifier(gamma=2.0, random_state=0)
BAYES_POINT = BayesPointClassifier(gamma=2.0, noise=0)
DISPLAYS = {
    MarginBoundaryDisplay: lambda draw: draw(SVM.fit(X, y), X, y),
    MarginDistributionDisplay: lambda draw: draw(SVM.fit(X, y)),
    MistakeBoundDisplay: lambda draw: draw(PERCEPTRON.fit(X, y)),
    BoundCurveDisplay: lambda draw: draw(SVM, X, y, train_sizes=[20, 60], cv=2),
    VersionSpaceDisplay: lambda draw: draw(BAYES_POINT.fit(X[:20], y[:20]), X, y, random_state=0),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", DISPLAYS)
def test_every_display_is_labelled_and_can_be_drawn_again(kind):
    display = DISPLAYS[kind](kind.from_estimator)
    ax, figure = display.ax_, display.figure_
    figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0
    assert 0 <= legend.x0 < legend.x1 <= figure.bbox.x1

    other_figure, other = plt.subplots()
    assert display.plot(other, legend=False) is display
    assert (display.ax_, display.figure_, other.get_legend()) == (other, other_figure, None)
    assert other.get_legend_handles_labels()[1] == ax.get_legend_handles_labels()[1]


@pytest.mark.parametrize("kind", DISPLAYS)
def test_missing_matplotlib_names_the_extra(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=rf"{kind.__name__} needs matplotlib.*margins\[plot\]"):
        DISPLAYS[kind](kind.from_estimator)


@pytest.mark.slow
def test_importing_the_displays_does_not_import_matplotlib():
    names = ", ".join(kind.__name__ for kind in DISPLAYS)
    code = f"import sys; from sklearn_margins import {names}; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_margin_distribution_is_the_empirical_one():
    model = MaxMarginSVC(kernel="linear").fit(X, y)
    ax = MarginDistributionDisplay.from_estimator(model).ax_
    MarginDistributionDisplay.from_estimator(SVM.fit(X, y), name="RBF", ax=ax)

    w, b = model.coef_[0], model.intercept_[0]
    margins = (2 * y - 1) * (X @ w + b) / np.linalg.norm(w) / np.linalg.norm(X, axis=1)
    (first, second), labels = ax.get_legend_handles_labels()
    assert_allclose(first.get_xdata()[1:], np.sort(margins), atol=1e-9)
    assert_allclose(first.get_ydata(), np.linspace(0, 1, len(y) + 1))
    assert first.get_linestyle() != second.get_linestyle()
    assert labels[1].startswith("RBF")


def test_margin_distribution_takes_the_least_of_each_row_with_weight():
    weights = np.arange(150) % 10
    model = MaxMarginSVC().fit(*IRIS, sample_weight=weights)
    expected = np.nanmin(model.margins_[weights > 0], axis=1)
    assert_array_equal(MarginDistributionDisplay.from_estimator(model).margins, expected)


def test_a_model_without_margins_is_refused():
    voted = KernelPerceptronClassifier(gamma=2.0, prediction="voted").fit(X, y)
    with pytest.raises(ValueError, match=r"no margins.*vote"):
        MarginDistributionDisplay.from_estimator(voted)


def test_mistakes_are_those_of_the_naive_loop_and_the_bound_is_novikoffs():
    model = KernelPerceptronClassifier(gamma=2.0, fit_intercept=False, noise=0, shuffle=False).fit(
        X, y
    )
    display = MistakeBoundDisplay.from_estimator(model)

    kernel, signs = rbf_kernel(X, gamma=2.0), 2 * y - 1
    alpha, visits = np.zeros(len(y)), []
    for visit in range(model.n_iter_ * len(y)):
        row = visit % len(y)
        if signs[row] * (kernel[row] @ alpha) <= 0:
            alpha[row] += signs[row]
            visits.append(visit + 1)
    count, limit = display.ax_.lines
    assert_array_equal(count.get_xydata()[:-1], np.c_[visits, np.arange(1, len(visits) + 1)])
    erred = alpha != 0
    widest = MaxMarginSVC(gamma=2.0, C=np.inf, fit_intercept=False).fit(X[erred], y[erred])
    assert_allclose(limit.get_ydata(), widest.weight_norm_**2, rtol=1e-2)


def test_mistakes_add_up_over_classes():
    model = KernelPerceptronClassifier(gamma=1.0, noise=1.0, random_state=0).fit(*IRIS)
    display = MistakeBoundDisplay.from_estimator(model)
    assert len(display.mistake_steps) == model.n_mistakes_.sum() <= display.bound
    assert (np.diff(display.mistake_steps) >= 0).all()


def test_mistake_bound_needs_a_perceptron_that_the_theorem_covers():
    unnormalised = KernelPerceptronClassifier(gamma=2.0, normalize_updates=False).fit(X, y)
    with pytest.raises(BoundNotApplicableError, match="normalize_updates=True"):
        MistakeBoundDisplay.from_estimator(unnormalised)
    with pytest.raises(ValueError, match=r"KernelPerceptronClassifier.*Got MaxMarginSVC"):
        MistakeBoundDisplay.from_estimator(SVM.fit(X, y))


def test_version_space_shows_the_draws_of_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), BAYES_POINT).fit(X[:20], y[:20])
    svm, test = SVM.fit(X[:20], y[:20]), (X[20:], y[20:])
    display = VersionSpaceDisplay.from_estimator(
        pipeline, *test, references={"SVM": svm}, n_draws=300, random_state=0
    )

    draws = pipeline[-1].sample_posterior(300, random_state=0)
    errors = (draws.predict(pipeline[0].transform(test[0])) != test[1]).mean(axis=1)
    assert_array_equal(display.margins, draws.margins)
    for bar in display.ax_.patches:
        inside = (bar.get_x() < errors) & (errors < bar.get_x() + bar.get_width())
        assert bar.get_height() == inside.sum()
    assert sum(bar.get_height() for bar in display.ax_.patches) == 300
    marks = [line.get_xdata()[0] for line in display.ax_.lines]
    assert_allclose(marks, [1 - pipeline.score(*test), 1 - svm.score(*test)])


def test_boxes_are_as_wide_as_their_counts():
    margins = np.repeat([0.0, 0.55, 1.0], [20, 5, 10])
    errors = np.concatenate([np.linspace(0.2, 0.6, 20), np.full(5, 0.1), np.linspace(0, 0.2, 10)])
    display = VersionSpaceDisplay(errors=errors, margins=margins, reference_errors={"SVM": 0.05})
    boxes = [box.get_path().get_extents() for box in display.plot(kind="margins").ax_.patches]

    assert_allclose([box.width / boxes[0].width for box in boxes], [1, 0.25, 0.5])
    assert_allclose([box.intervalx.mean() for box in boxes], [0.05, 0.55, 0.95])
    assert_allclose([box.intervaly for box in boxes], [[0.3, 0.5], [0.1, 0.1], [0.05, 0.15]])
    assert_array_equal(display.ax_.lines[-1].get_ydata(), 0.05)


@pytest.mark.parametrize("kind", ["errors", "margins"])
def test_version_space_of_one_draw(kind):
    display = VersionSpaceDisplay(errors=np.zeros(1), margins=np.ones(1), reference_errors={})
    assert len(display.plot(kind=kind).ax_.patches) == 1


def test_version_space_with_many_classes_and_bad_arguments():
    model = BayesPointClassifier(gamma=1.0).fit(IRIS[0][::5], IRIS[1][::5])
    display = VersionSpaceDisplay.from_estimator(model, *IRIS, n_draws=200, random_state=0)
    assert_array_equal(display.margins, model.sample_posterior(200, random_state=0).margins.min(1))
    for name, value in {"kind": "bars", "references": [SVM]}.items():
        with pytest.raises(ValueError, match=name):
            VersionSpaceDisplay.from_estimator(model, *IRIS, **{name: value})
