"""Store what make_models.py leaves out: other inputs, streams, draws, searches and reports.

Run it as ``python -m tests.stored.make_variants``, once for each new format, with the oldest
dependencies. Each entry holds a pickle, the form of input that it takes, and its answers.
"""

import gzip
import pickle
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import sklearn_margins as sm
from sklearn_margins._estimators.base import FORMAT_VERSION

METHODS = ("predict", "decision_function", "predict_proba")
ATTRIBUTES = ("margins_", "support_", "n_mistakes_", "mistake_steps_", "mistake_rows_")
GAMMA = 0.1
SHARED = {"gamma": GAMMA, "random_state": 0}
N_ROWS = 24
TRAINING, QUERIES, SECOND_BATCH, THIRD_BATCH = range(4)


def rows(n_classes, seed=TRAINING, form="dense", separation=7.0):
    """RandomState's stream is frozen, so the rows need not be stored."""
    y = np.arange(6 if seed == QUERIES else N_ROWS) % n_classes
    X = np.random.RandomState(seed).normal(size=(len(y), 3)) + separation * np.eye(3)[y]
    if form == "sparse":
        return sp.csr_matrix(np.where(np.abs(X) > 0.7, X, 0.0)), y
    if form == "precomputed":
        return rbf_kernel(X, rows(n_classes)[0], gamma=GAMMA), y
    return X, y


def overlapping_rows(n_classes, seed=TRAINING, form="dense"):
    """A perceptron errs on these in every batch."""
    return rows(n_classes, seed, form, separation=1.0)


def answers(stored, form, n_classes):
    """What a user reads from the object, as built-in types. This moves a stream on."""
    X, y = rows(n_classes, QUERIES, form)
    if isinstance(stored, sm.Certificate):
        return {name: getattr(stored, name) for name in ("bound", "delta", "rigorous")}
    if isinstance(stored, sm.Report):
        return {"bounds": [line.bound for line in stored.certificates]}
    if isinstance(stored, dict):
        return {name: numbers(stored[name]) for name in ("cv_error", "value", "rigorous")}
    if isinstance(stored, sm.PosteriorDraws | sm.BallDraws):
        # Full draws are seeded by a sum over each row, which for these rounds alike everywhere.
        X = np.vstack([2 * np.eye(3), 8 * np.eye(3)])
        methods = ("decision_function", "predict_gibbs", "predict_vote")
        found = {name: numbers(getattr(stored, name)(X)) for name in methods}
        return found | {"margins": numbers(stored.margins)}

    found = model_answers(stored, X)
    if hasattr(stored, "best_estimator_"):
        scoring = stored.bound if isinstance(stored, sm.BoundSearch) else stored.scoring
        scorers = scoring.values() if isinstance(scoring, dict) else [scoring]
        found["scores"] = [float(scorer(stored.best_estimator_, X, y)) for scorer in scorers]
    if isinstance(stored, sm.CertifiedClassifier):
        found["certificate"] = stored.certificate_.bound
    if hasattr(stored, "partial_fit"):
        stored.partial_fit(*overlapping_rows(n_classes, THIRD_BATCH, form))
        found |= {f"continued {name}": value for name, value in model_answers(stored, X).items()}
    return found


def model_answers(model, X):
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    found |= {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    return {name: numbers(value) for name, value in found.items()}


def numbers(value):
    if isinstance(value, list):  # one array for each class, of unequal lengths
        value = np.concatenate([[len(part), *part] for part in value])
    return np.asarray(value, float).tolist()


def other_inputs(n_classes):
    models = {
        "svc": sm.MaxMarginSVC(probability=True, **SHARED),
        "perceptron": sm.KernelPerceptronClassifier(**SHARED),
        "bayes point": sm.BayesPointClassifier(**SHARED),
    }
    weights = {"": None, ", zero weights": np.arange(N_ROWS) % 5 / 2}
    for name, form, weighting in product(models, ("sparse", "precomputed"), weights):
        model = clone(models[name]).set_params(kernel="rbf" if form == "sparse" else form)
        model.fit(*rows(n_classes, form=form), sample_weight=weights[weighting])
        yield f"{name}, {form}{weighting}", form, model


def perceptrons(n_classes):
    streams = {
        "last": {},
        "averaged": {"prediction": "averaged"},
        "voted": {"prediction": "voted"},
        "max_support": {"max_support": 8},
        "linear": {"kernel": "linear"},
        "sparse": {},
    }
    for name, params in streams.items():
        form = "sparse" if name == "sparse" else "dense"
        model = sm.KernelPerceptronClassifier(**SHARED, **params)
        for seed in (TRAINING, SECOND_BATCH):
            model.partial_fit(*overlapping_rows(n_classes, seed, form), classes=range(n_classes))
        yield f"stream, {name}", form, model

    model = sm.KernelPerceptronClassifier(**SHARED).fit(*rows(n_classes))
    yield "stream after fit", "dense", model.partial_fit(*overlapping_rows(n_classes, SECOND_BATCH))

    model = sm.KernelPerceptronClassifier(noise=0, max_iter=3, **SHARED)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(*overlapping_rows(n_classes))
    assert not np.all(model.converged_)
    yield "perceptron, not converged", "dense", model

    svc = sm.MaxMarginSVC(gamma=GAMMA, C=100).fit(*rows(n_classes))
    sparsified = sm.sparsify(svc, *rows(n_classes))
    assert isinstance(sparsified, sm.KernelPerceptronClassifier)
    yield "perceptron, sparsified", "dense", sparsified


def bayes_points(n_classes):
    X, y = rows(n_classes)
    ball = sm.sample_ball(sm.MaxMarginSVC(gamma=GAMMA, C=100).fit(X, y), X, 8, random_state=0)
    yield "ball, restricted", "dense", ball.restrict(np.arange(8) > 2)
    for solver in ("perceptron", "billiard"):
        model = sm.BayesPointClassifier(solver=solver, **SHARED).fit(*rows(n_classes))
        yield f"bayes point, {solver}", "dense", model
    model = sm.BayesPointClassifier(**SHARED).fit(*rows(n_classes))
    for space in ("full", "span"):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few draws
            draws = model.sample_posterior(8, space=space, random_state=0)
        yield f"draws, {space}", "dense", draws


def searches_and_reports(n_classes):
    X, y = rows(n_classes)
    svc, perceptron = sm.MaxMarginSVC(gamma=GAMMA), sm.KernelPerceptronClassifier(**SHARED)
    scoring = {
        "margins": sm.bound_pac_bayes.with_options(delta=0.1),
        "test set": sm.bound_test_set.with_options(delta=0.2),
        "error": sm.neg_error,
    }
    shared = {"scoring": scoring, "refit": "margins", "cv": 2}
    sharp = sm.bound_compression.with_options(sharp=True)
    searches = {
        "svc search": sm.MaxMarginSVCCV(Cs=2, gammas=[GAMMA], **shared),
        "grid search": GridSearchCV(svc, {"C": [1, 10]}, **shared),
        "bound search": sm.BoundSearch(perceptron, {"gamma": [0.1, 0.2]}, bound=sharp),
    }
    for name, search in searches.items():
        yield f"{name}, our scorers", "dense", search.fit(X, y)
    yield "certificate", "dense", sm.certify(clone(perceptron).fit(X, y))
    weighted = sm.MaxMarginSVC().fit(X, y, 1 + np.arange(N_ROWS) % 2)
    yield "certificate, with a caveat", "dense", sm.certify(weighted)
    held_out = rows(n_classes, SECOND_BATCH)
    report = sm.certify(clone(svc).fit(X, y), *held_out, metric=["error", "recall"], pos_label=1)
    yield "report", "dense", report
    certified = sm.CertifiedClassifier(svc, method="holdout", random_state=0)
    yield "certified, hold-out", "dense", clone(certified).fit(X, y)
    yield "certified, groups", "dense", clone(certified).fit(X, y, groups=np.arange(N_ROWS) // 2)
    if n_classes == 2:
        certified.set_params(metric="recall", target=0.3, delta=0.5, holdout_share=0.5)
        yield "certified, threshold", "dense", certified.fit(X, y)
    yield "bound table", "dense", sm.compare_bounds(perceptron, X, y, cv=2)


def main():
    entries = {}
    for make in (other_inputs, perceptrons, bayes_points, searches_and_reports):
        for n_classes in (2, 3):
            for name, form, fitted in make(n_classes):
                stored = pickle.dumps(fitted, 4)
                entries[name, n_classes] = (
                    stored,
                    form,
                    answers(pickle.loads(stored), form, n_classes),
                )
    with open(Path(__file__).with_name(f"variants-{FORMAT_VERSION}.pickle.gz"), "xb") as file:
        file.write(gzip.compress(pickle.dumps(entries, 4)))


if __name__ == "__main__":
    main()
