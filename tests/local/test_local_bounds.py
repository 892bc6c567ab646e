"""Which bounds a ``LocalClassifier`` has, and that its compression set is one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta
from sklearn.datasets import make_moons
from sklearn.preprocessing import StandardScaler

import sklearn_margins as sm
from sklearn_margins._local.cell_fit import fit_cell
from sklearn_margins._local.in_memory import InMemory
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning

X, y = make_moons(4000, noise=0.15, random_state=0)
X_new, y_new = make_moons(2000, noise=0.15, random_state=1)
SVM = sm.MaxMarginSVC(C=10, tol=1e-8)
PERCEPTRON = sm.KernelPerceptronClassifier(gamma=300.0, shuffle=False, max_iter=10**4)


@pytest.mark.parametrize("inner", [SVM, PERCEPTRON], ids=["svm", "perceptron"])
def test_the_counted_samples_rebuild_every_cell(inner, monkeypatch):
    seen, fit_cells = {}, InMemory.fit_cells

    def spy(samples, job, *rest):
        seen.update(job=job, block=samples.block, outcomes=fit_cells(samples, job, *rest))
        return seen["outcomes"]

    monkeypatch.setattr(InMemory, "fit_cells", spy)
    model = sm.LocalClassifier(inner, 500).fit(X, y)
    job, setup = seen["job"], model._fitted.evidence.provenance.setup_rows
    kept = np.unique(
        np.concatenate([outcome.proof.made().positions for outcome in seen["outcomes"]])
    )
    m, d = len(y) - len(setup), len(np.setdiff1d(kept, setup))
    assert d < m / 4
    bound = -sm.bound_stable_compression(model)
    assert bound == pytest.approx(sm.bounds.stable_compression(m, d))

    # Stability: any set that holds the compression set gives the same model.
    block = seen["block"].take(np.union1d(kept, np.arange(0, len(y), 7)))
    samples, cells = job.members(block)
    for outcome in seen["outcomes"]:
        again = fit_cell(job, outcome.number, block.take(samples[cells == outcome.number])).cell
        assert list(again.labels) == list(outcome.cell.labels)
        if again.model:
            values = [cell.model.evaluate(X_new, 2**20, abs) for cell in (again, outcome.cell)]
            assert_allclose(*values, atol=1e-4)


def test_only_setup_samples_shape_the_cells():
    inner = sm.MaxMarginSVC(class_weight="balanced")
    model = sm.LocalClassifier(inner, 500).fit(X, y)
    others = np.setdiff1d(np.arange(len(y)), model._fitted.evidence.provenance.setup_rows)
    moved, relabelled = X.copy(), y.copy()
    moved[others], relabelled[others[::2]] = 3 * X[others[::-1]], 1
    again = sm.LocalClassifier(inner, 500).fit(moved, relabelled)
    assert again.gamma_ == model.gamma_
    assert_allclose(again.apply(X_new), model.apply(X_new))
    assert_allclose(again._model.tree.reaches, model._model.tree.reaches)


def test_the_default_is_rigorous_and_one_cell_pays_for_its_gamma():
    certificate = sm.certify(sm.LocalClassifier(cell_size=500).fit(X, y))
    assert certificate.rigorous
    assert certificate.bound < 0.3
    whole = sm.certify(sm.LocalClassifier().fit(X, y))
    assert whole.facts["gamma_share"] < 1
    assert whole.bound == sm.certify(sm.MaxMarginSVC().fit(X, y)).bound


def test_a_bounded_pipeline_lends_its_setup_samples():
    pipeline = sm.make_bounded_pipeline(StandardScaler(), sm.LocalClassifier(cell_size=500))
    certificate = sm.certify(pipeline.fit(X, y))
    assert certificate.rigorous
    assert 1 - pipeline.score(X_new, y_new) < certificate.bound < 0.5
    assert_allclose(pipeline[-1]._fitted.evidence.provenance.setup_rows, pipeline.setup_indices_)


def test_weights_void_the_bounds():
    weighted = sm.LocalClassifier(cell_size=500).fit(X, y, 1 + y)
    with pytest.warns(NotRigorousWarning):
        assert sm.bound_stable_compression(weighted) < -1


@pytest.mark.parametrize(
    "inner", [sm.BayesPointClassifier(), sm.MaxMarginSVCCV(Cs=2, gammas=1, cv=2)], ids=type
)
def test_unstable_learners_have_only_held_out_bounds(inner):
    model = sm.LocalClassifier(inner, 200).fit(X[:800], y[:800])
    for scorer in sm.bound_stable_compression, sm.bound_compression, sm.bound_pac_bayes:
        with pytest.raises(BoundNotApplicableError):
            scorer(model)
    wrong = np.count_nonzero(model.predict(X_new) != y_new)
    certificate = sm.certify(model, X_new, y_new)
    assert certificate.rigorous
    assert certificate.bound == pytest.approx(beta.ppf(0.95, wrong + 1, len(y_new) - wrong))


def test_training_samples_do_not_pass_as_held_out():
    model = sm.LocalClassifier(cell_size=500).fit(X, y)
    with pytest.warns(NotRigorousWarning):
        sm.bound_test_set(model, X[:500], y[:500])
