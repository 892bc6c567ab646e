import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_margins import BayesPointClassifier
from sklearn_margins._bayes_point.sampling import billiard

DATA, LABELS = make_moons(240, noise=0.15, random_state=0)
X, y, X_TEST, Y_TEST = DATA[:40], LABELS[:40], DATA[40:], LABELS[40:]


def hard(**parameters):
    return BayesPointClassifier(**{"gamma": 4.0, "noise": 0} | parameters)


@pytest.mark.parametrize("space", ["full", "span"])
@pytest.mark.parametrize("weights", [None, np.arange(40) % 3 + 0.5])
def test_draws_are_in_version_space(space, weights):
    draws = hard().fit(X, y, weights).sample_posterior(50, space=space, random_state=0)
    assert len(draws) == 50
    assert not draws.errors(X, y).any()
    assert (draws.margins > 0).all()


def test_a_margin_is_that_of_the_draws_weight_vector():
    points = np.random.default_rng(0).normal(size=(30, 3))
    signs = np.sign(points[:, 0] + 0.3)
    model = hard(kernel="linear").fit(points, signs)
    draws = model.sample_posterior(20, space="span", random_state=0)
    probes = draws.decision_function(np.vstack([np.zeros(3), np.eye(3)]))
    norms = np.linalg.norm(probes[:, 1:] - probes[:, :1], axis=1)
    margins = signs * draws.decision_function(points) / np.linalg.norm(points, axis=1)
    assert_allclose(draws.margins, margins.min(axis=1) / norms, rtol=1e-3)
    # The rows span the whole space, so a full draw has nothing to add.
    full = model.sample_posterior(20, random_state=0)
    assert_allclose(full.decision_function(points), draws.decision_function(points), atol=0.01)


def test_the_vote_beats_the_gibbs_classifier_and_span_draws_beat_full_ones():
    model = hard().fit(X, y)
    full, span = (model.sample_posterior(400, space=s, random_state=0) for s in ("full", "span"))
    gibbs_error = full.errors(X_TEST, Y_TEST).mean()
    assert np.mean(full.predict_gibbs(X_TEST) != Y_TEST) == pytest.approx(gibbs_error, abs=0.05)
    assert np.mean(full.predict_vote(X_TEST) != Y_TEST) < span.errors(X_TEST, Y_TEST).mean()
    assert span.errors(X_TEST, Y_TEST).mean() < gibbs_error
    assert np.mean(full.predict_vote(X_TEST) == model.predict(X_TEST)) > 0.97


def test_draws_repeat_pickle_and_survive_a_refit():
    model = hard().fit(X, y)
    draws = model.sample_posterior(10, random_state=0)
    before = draws.decision_function(X_TEST)
    assert_array_equal(model.sample_posterior(10, random_state=0).decision_function(X_TEST), before)
    assert not np.allclose(model.sample_posterior(10, random_state=1).margins, draws.margins)
    model.fit(X_TEST[:20], 1 - Y_TEST[:20])
    assert_allclose(pickle.loads(pickle.dumps(draws)).decision_function(X_TEST), before)


def test_many_classes_with_names_and_copies():
    data, labels = load_iris(return_X_y=True)
    data, labels = pd.DataFrame(data[::3], columns=list("abcd")), np.array(list("xyz"))[labels[::3]]
    model = BayesPointClassifier(noise=0.05).fit(data, labels, np.arange(50) % 2 + 1)
    draws = model.sample_posterior(200, random_state=0)
    assert draws.margins.shape == (200, 3)
    assert draws.effective_sample_size.shape == (3,)
    mean = draws.decision_function(data).mean(axis=0)
    assert np.corrcoef(mean.ravel(), model.decision_function(data).ravel())[0, 1] > 0.99
    assert np.mean(draws.predict_vote(data) == labels) > 0.9
    assert np.mean(draws.predict_gibbs(data) == labels) > 0.8


def test_a_precomputed_kernel_has_span_draws_only():
    matrix, cross = rbf_kernel(X, gamma=4.0), rbf_kernel(X_TEST, X, gamma=4.0)
    model = hard(kernel="precomputed").fit(matrix, y)
    matrix[:] = 0
    draws = model.sample_posterior(300, space="span", random_state=0)
    assert np.mean(draws.predict_vote(cross) == model.predict(cross)) > 0.97
    for call in (
        model.sample_posterior,
        lambda: model.latent_std(cross),
        lambda: model.predict_posterior_proba(cross),
    ):
        with pytest.raises(ValueError, match=r"k\(x, x\)"):
            call()


def test_bad_requests_are_refused():
    model = hard().fit(X, y)
    for request in ({"n_draws": 0}, {"space": "all"}):
        with pytest.raises(ValueError, match=next(iter(request))):
            model.sample_posterior(**request)
    with pytest.raises(MemoryError, match="batches"):
        model.sample_posterior(5, random_state=0).predict(np.zeros((10**6, 2)))


def test_chains_that_hardly_move_warn(monkeypatch):
    monkeypatch.setattr(billiard, "_BOUNCES_PER_PATH", 1)
    with pytest.warns(ConvergenceWarning, match="independent"):
        hard().fit(X, y).sample_posterior(200, random_state=0)
