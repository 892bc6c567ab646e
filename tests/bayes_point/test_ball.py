"""Draws from a part of version space, and the certificate for the posterior's vote."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sklearn_margins as sm
from sklearn_margins.exceptions import BoundNotApplicableError

DATA, LABELS = make_moons(340, noise=0.1, random_state=0)
X, y, X_TEST = DATA[:40], LABELS[:40], DATA[40:]
BLOBS, SIDES = make_blobs(30, centers=[[-3, 0, 1], [3, 1, 0]], cluster_std=0.5, random_state=0)


def hard_svm(**parameters):
    return sm.MaxMarginSVC(**{"gamma": 2.0, "C": np.inf} | parameters)


def weight_vectors(classifiers, n_features):
    """(w, b) of linear classifiers, from their values at the origin and on the axes."""
    values = classifiers.decision_function(np.vstack([np.eye(n_features), np.zeros(n_features)]))
    return np.concatenate([values[..., :-1] - values[..., -1:], values[..., -1:]], axis=-1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        hard_svm(),
        hard_svm(kernel="poly", coef0=1, normalize_kernel=True, fit_intercept=False),
        sm.KernelPerceptronClassifier(gamma=2.0, noise=0, random_state=0),
        sm.BayesPointClassifier(gamma=2.0, noise=0),
    ],
)
def test_the_ball_is_in_version_space_and_its_vote_is_its_centre(model):
    ball = sm.sample_ball(model.fit(X, y), X, 2000, random_state=0)
    assert not ball.errors(X, y).any()
    assert (ball.margins > 0).all()
    points = np.random.default_rng(0).uniform(-2, 3, (2000, 2))
    agreement = (ball.predict(points) == model.predict(points)).mean(axis=0)
    assert (agreement < 0.9).any()
    # Only a tie, to within four standard errors, can go either way.
    assert agreement.min() > 0.5 - 4 * 0.5 / np.sqrt(2000)
    assert_array_equal(ball.predict_vote(X_TEST), model.predict(X_TEST))


@pytest.mark.parametrize(("n_features", "fit_intercept"), [(2, False), (2, True), (3, True)])
def test_draws_agree_with_rejection_from_the_whole_sphere(n_features, fit_intercept):
    points = BLOBS[:, :n_features]
    model = hard_svm(kernel="linear", fit_intercept=fit_intercept).fit(points, SIDES)
    ball = sm.sample_ball(model, points, 4000, random_state=0)
    draws, centre = weight_vectors(ball, n_features), weight_vectors(model, n_features)
    assert_allclose(np.linalg.norm(draws, axis=1), np.linalg.norm(centre))
    scores = (2 * SIDES - 1) * ball.decision_function(points) / np.linalg.norm(points, axis=1)
    assert_allclose(ball.margins, scores.min(axis=1) / np.linalg.norm(draws[:, :-1], axis=1))

    def unit(vectors):
        vectors = vectors[..., : n_features + fit_intercept]
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    draws, centre = unit(draws), unit(centre)
    walls = unit(np.column_stack([points, np.ones(len(points))]))
    assert_allclose(np.sin(ball.radius), abs(walls @ centre).min())
    sphere = unit(np.random.default_rng(1).normal(size=(100_000, 4)))
    cap = sphere[sphere @ centre > np.cos(ball.radius)]
    for direction in centre, *np.eye(len(centre)):
        assert ks_2samp(draws @ direction, cap @ direction).pvalue > 1e-3


def test_a_ball_of_one_dimension_is_its_centre():
    line = np.array([[-2.0], [1.0]])
    model = hard_svm(kernel="linear", fit_intercept=False).fit(line, [0, 1])
    assert_allclose(sm.sample_ball(model, line, 3).decision_function(line), [[-2, 1]] * 3)


@pytest.mark.parametrize(
    "model", [hard_svm(), sm.KernelPerceptronClassifier(noise=0, random_state=0)]
)
def test_many_classes_and_a_weight_of_zero(model):
    points, labels = make_blobs(60, centers=4, cluster_std=0.3, random_state=0)
    labels, weights = np.array(list("abcd"))[labels], np.arange(60) > 0
    ball = sm.sample_ball(model.fit(points, labels, weights), points, 50, random_state=0)
    assert ball.margins.shape == (50, len(model.margin_))
    assert (ball.margins > 0).all()
    assert not ball.errors(points[1:], labels[1:]).any()


@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        ("rbf", sp.csr_array),
        ("precomputed", lambda points: rbf_kernel(points, X, gamma=2.0)),
        (partial(rbf_kernel, gamma=2.0), np.array),
    ],
)
def test_other_inputs_give_the_same_ball_which_survives_edits_and_pickling(kernel, form):
    expected = sm.sample_ball(hard_svm(tol=1e-8).fit(X, y), X, 2000, random_state=0)
    given = form(X)
    model = hard_svm(kernel=kernel, tol=1e-8).fit(given, y)
    ball = sm.sample_ball(model, given, 2000, random_state=0)
    model.fit(given, 1 - y)
    given *= 0
    ours = pickle.loads(pickle.dumps(ball)).decision_function(form(X_TEST))
    theirs = expected.decision_function(X_TEST)
    assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=0.03)
    assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.1)


def test_the_ball_respects_the_walls_of_setup_samples_too():
    plain = sm.KernelPerceptronClassifier(gamma=2.0, noise=0, random_state=0)
    for seed in range(5):
        pipeline = sm.make_bounded_pipeline(
            StandardScaler(), clone(plain), setup_share=0.7, random_state=seed
        ).fit(X, y)
        scaled = pipeline[0].transform(X)
        expected = sm.sample_ball(plain.fit(scaled, y), scaled, 1).radius
        assert sm.sample_ball(pipeline[-1], scaled, 1).radius == pytest.approx(expected)


def test_what_has_no_ball_is_refused():
    fitted = hard_svm().fit(X, y)
    for message, arguments in [
        ("not in version space", (sm.MaxMarginSVC(kernel="linear").fit(X, y), X)),
        ("semi-definite", (sm.MaxMarginSVC(kernel="sigmoid").fit(X, y), X)),
        ("given to fit", (fitted, X[:20])),
        ("given to fit", (fitted, X[::-1])),
        ("kernel classifiers", (SVC().fit(X, y), X)),
        ("n_draws", (fitted, X, 0)),
        ("fewer draws", (fitted, X, 10**12)),
    ]:
        with pytest.raises(ValueError, match=message):
            sm.sample_ball(*arguments)
    with pytest.raises(NotFittedError):
        sm.sample_ball(hard_svm(), X)


@pytest.mark.parametrize("space", ["full", "span"])
def test_a_part_keeps_its_draws_as_they_were(space):
    model = sm.BayesPointClassifier(gamma=2.0, noise=0).fit(X, y)
    draws = model.sample_posterior(50, space=space, random_state=0)
    is_wide = draws.margins > np.median(draws.margins)
    part = draws.restrict(is_wide)
    assert (len(part), len(draws)) == (25, 50)
    assert_array_equal(part.margins, draws.margins[is_wide])
    values = draws.decision_function(X_TEST)[is_wide]
    assert_array_equal(part.decision_function(X_TEST), values)
    assert_array_equal(part.predict_vote(X_TEST), np.median(values, axis=0) > 0)
    last = part.restrict(np.arange(25) == 24)
    assert_array_equal(last.predict_gibbs(X_TEST), values[-1] > 0)
    for message, mask in ("No draw", draws.margins < 0), ("True or False", np.arange(50)):
        with pytest.raises(ValueError, match=message):
            draws.restrict(mask)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_votes_certificate_is_twice_that_of_the_draws_and_says_what_it_omits(n_classes):
    points, labels = make_blobs(200, centers=n_classes, cluster_std=0.3, random_state=0)
    model = sm.BayesPointClassifier(gamma=0.5, noise=0.01).fit(points, labels)
    vote = sm.certify(model, bounds=sm.bound_posterior_vote)
    assert vote.bound == pytest.approx(2 * sm.certify(model, bounds=sm.bound_gibbs).bound)
    assert (vote.about, vote.rigorous) == ("vote", True)
    assert "not a bound on the fitted classifier" in str(vote)
    assert "only approximates that vote" in str(vote)
    with pytest.raises(BoundNotApplicableError, match="no posterior"):
        sm.bound_posterior_vote(hard_svm().fit(X, y))
