import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_margins import (
    BayesPointClassifier,
    KernelPerceptronClassifier,
    MarginBoundaryDisplay,
    MaxMarginSVC,
    make_bounded_pipeline,
)
from sklearn_margins._displays.plane import cut_box

draw = MarginBoundaryDisplay.from_estimator
X, y = make_blobs(80, centers=[[-1, 0], [1, 1]], random_state=0)
APART = X + 4 * y[:, None]


def drawn(display, gid):
    """The points of the scatters, or the vertices of the contours, with this id."""
    parts = [each for each in display.ax_.collections if each.get_gid() == gid]
    if gid in ("boundary", "edge"):
        return np.vstack([path.vertices for each in parts for path in each.get_paths()])
    return np.vstack([each.get_offsets() for each in parts])


def ringed(display):
    rings = [each for each in display.ax_.collections if each.get_label() == "support vector"]
    return as_set(rings[0].get_offsets()) if rings else set()


def as_set(points):
    return set(map(tuple, np.asarray(points)))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_svm_is_drawn_as_svc_finds_it(kernel):
    reference = SVC(kernel=kernel, gamma=0.5, tol=1e-8).fit(X, y)
    display = draw(MaxMarginSVC(kernel=kernel, gamma=0.5, tol=1e-8).fit(X, y), X, y)

    assert_allclose(reference.decision_function(drawn(display, "boundary")), 0, atol=2e-3)
    assert_allclose(abs(reference.decision_function(drawn(display, "edge"))), 1, atol=2e-3)
    assert ringed(display) == as_set(reference.support_vectors_)
    slack = 1 - (2 * y - 1) * reference.decision_function(X)
    for name, rows in {
        "outside or on the margin": slack < 1e-5,
        "inside the margin": (slack >= 1e-5) & (slack <= 1),
        "misclassified": slack > 1,
    }.items():
        assert rows.any()
        assert as_set(drawn(display, name)) == as_set(X[rows])


def test_a_hard_margin_has_no_slack_at_the_default_tolerance():
    assert not draw(MaxMarginSVC(gamma=0.5, C=np.inf).fit(APART, y), APART, y).slack_cases.any()


def test_one_feature_has_thresholds_and_a_curve():
    x, labels = [[-3], [-1], [3], [4]], ["a", "a", "b", "b"]
    display = draw(MaxMarginSVC(kernel="linear", C=np.inf).fit(x, labels), x, labels)

    assert_allclose(drawn(display, "boundary")[:, 0], 1)
    assert set(drawn(display, "edge")[:, 0].round(6)) == {-1, 3}
    assert ringed(display) == {(-1, 0), (3, 0)}
    (curve,) = (line for line in display.ax_.lines if line.get_label() == "$f$")
    assert_allclose(curve.get_ydata(), (curve.get_xdata() - 1) / 2, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "has_rings"),
    [
        (KernelPerceptronClassifier(kernel="linear", random_state=0), True),
        (BayesPointClassifier(kernel="linear", noise=0), False),
    ],
)
def test_other_bands_reach_the_nearest_row(model, has_rings):
    display = draw(model.fit(APART, y), APART, y)

    def distances(points):
        return abs(points @ model.coef_[0] + model.intercept_) / np.linalg.norm(model.coef_)

    assert_allclose(distances(drawn(display, "edge")), distances(APART).min())
    assert not display.slack_cases.any()
    assert bool(ringed(display)) == has_rings


def test_no_band_around_a_bayes_point_that_errs():
    model = BayesPointClassifier(kernel="linear").fit(X, y)
    display = draw(model, X, y)
    assert "margin band" not in display.ax_.get_legend_handles_labels()[1]
    assert as_set(drawn(display, "misclassified")) == as_set(X[model.predict(X) != y])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_searched_pipeline_is_drawn_in_the_named_input_space(frame):
    table = frame({"height": 100 * X[:, 0], "weight": X[:, 1]})
    search = GridSearchCV(
        make_pipeline(StandardScaler(), MaxMarginSVC(tol=1e-8)), {"maxmarginsvc__C": [1]}, cv=2
    )
    display = draw(search.fit(table, y), table, y)

    reference = make_pipeline(StandardScaler(), SVC(tol=1e-8)).fit(table.to_numpy(), y)
    assert_allclose(reference.decision_function(drawn(display, "boundary")), 0, atol=2e-3)
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("height", "weight")


def test_sparse_rows_and_zero_weights():
    weights = np.arange(len(y)) % 5
    dense = draw(MaxMarginSVC(tol=1e-8).fit(X, y, weights), X, y)
    rows = sp.csr_array(X)
    sparse = draw(MaxMarginSVC(tol=1e-8).fit(rows, y, weights), rows, y)
    assert_allclose(sparse.values, dense.values, atol=1e-6)
    assert_array_equal(sparse.slack_cases, dense.slack_cases)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_features", [1, 2])
def test_rows_that_are_all_alike(n_features):
    rows, labels = np.ones((4, n_features)), [0, 0, 0, 1]
    display = draw(MaxMarginSVC(gamma=1).fit(rows, labels), rows, labels)
    display.figure_.canvas.draw()
    assert_array_equal(display.slack_cases == 2, labels)


@pytest.mark.parametrize("n_features", [1, 2])
def test_one_vs_one_is_drawn_as_svc_finds_it(n_features):
    iris, species = load_iris(return_X_y=True)
    petals = iris[:, 2 : 2 + n_features]
    settings = {"gamma": 0.5, "tol": 1e-8}
    reference = SVC(**settings, decision_function_shape="ovo").fit(petals, species)
    display = draw(MaxMarginSVC(**settings).fit(petals, species), petals, species)

    def leads(points):
        ab, ac, bc = reference.decision_function(points[:, :n_features]).T
        return np.column_stack([np.minimum(ab, ac), np.minimum(-ab, bc), np.minimum(-ac, -bc)])

    assert_allclose(leads(drawn(display, "boundary")).max(axis=1), 0, atol=0.02)
    assert_allclose(leads(drawn(display, "edge")).max(axis=1), 1, atol=0.02)
    has_slack = leads(petals)[np.arange(150), species] < 1 - 1e-5
    is_wrong = reference.predict(petals) != species
    assert_array_equal(display.slack_cases, np.where(is_wrong, 2, has_slack))
    assert "class 2" in display.ax_.get_legend_handles_labels()[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [KernelPerceptronClassifier(random_state=0), BayesPointClassifier(noise=0.01)]
)
def test_one_vs_rest_regions_are_those_of_predict(model):
    points, numbers = make_blobs(120, centers=12, cluster_std=0.05, random_state=1)
    names = np.array(list("abcdefghijkl"))[numbers]
    pipeline = make_bounded_pipeline(StandardScaler(), model.set_params(gamma=10.0), random_state=0)
    pipeline.fit(points, names)
    display = draw(pipeline, points, names, grid_resolution=30)

    nodes = np.column_stack([axis.ravel() for axis in np.meshgrid(*display.grid)])
    ahead = display.values.reshape(-1, 12) > 0
    is_decided = ahead.any(axis=1)
    assert is_decided.mean() > 0.5
    assert_array_equal(
        ahead[is_decided], pipeline.predict(nodes)[is_decided, None] == pipeline.classes_
    )
    gaps = np.diff(np.sort(pipeline.decision_function(points))[:, -2:])
    assert display.band == pytest.approx(gaps.min() / 2)
    assert as_set(drawn(display, "outside or on the margin")) == as_set(points)


@pytest.mark.filterwarnings("error")
def test_three_features_have_svcs_planes():
    iris, species = load_iris(return_X_y=True)
    points, labels = iris[50:, 1:] * [1, 1e3, 1e-3], species[50:]
    settings = {"kernel": "linear", "tol": 1e-8}
    reference = make_pipeline(StandardScaler(), SVC(**settings)).fit(points, labels)
    model = make_pipeline(StandardScaler(), MaxMarginSVC(**settings)).fit(points, labels)
    display = draw(model, points, labels)
    display.figure_.canvas.draw()

    planes = [each.get_gid() for each in display.ax_.collections][:3]
    assert planes == ["boundary", "edge", "edge"]
    for level in -1, 0, 1:
        corners = cut_box(display.grid, display.values, level)
        assert_allclose(reference.decision_function(corners), level, atol=1e-3)
        # In a convex polygon whose corners are in order, every turn goes the same way.
        sides = (corners - np.roll(corners, 1, axis=0)) / points.std(axis=0)
        turns = np.cross(sides, np.roll(sides, 1, axis=0))
        assert (turns @ turns[0] > 0).all()
    assert not len(cut_box(display.grid, display.values, 1e3))
    with pytest.raises(ValueError, match="projection='3d'"):
        display.plot(display.figure_.add_subplot())


def test_what_cannot_be_drawn_is_refused():
    iris, species = load_iris(return_X_y=True)
    fitted, gram = MaxMarginSVC().fit(X, y), X @ X.T
    for message, arguments in [
        ("two classes", (MaxMarginSVC().fit(iris[:, :3], species), iris[:, :3], species)),
        ("curved", (MaxMarginSVC().fit(iris[:, :3], species > 0), iris[:, :3], species > 0)),
        ("one or two features", (MaxMarginSVC().fit(iris, species > 0), iris, species > 0)),
        ("precomputed", (MaxMarginSVC(kernel="precomputed").fit(gram, y), gram, y)),
        ("given to fit", (fitted, X[:40], y[:40])),
        ("given to fit", (fitted, X[::-1], y[::-1])),
        ("Got SVC", (SVC().fit(X, y), X, y)),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(*arguments)
    with pytest.raises(ValueError, match="grid_resolution"):
        draw(fitted, X, y, grid_resolution=1)
    with pytest.raises(NotFittedError):
        draw(MaxMarginSVC(), X, y)
