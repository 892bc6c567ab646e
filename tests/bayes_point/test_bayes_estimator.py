import _thread
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from sklearn_margins import BayesPointClassifier
from sklearn_margins._bayes_point import ensemble as perceptrons
from sklearn_margins._bayes_point.posterior import FittedPosterior
from sklearn_margins._runtime import memory
from sklearn_margins.exceptions import NotSeparableError

X, y = make_classification(80, 5, n_informative=3, flip_y=0.05, random_state=0)
IRIS, SPECIES = (part[::2] for part in load_iris(return_X_y=True))
SOLVERS = ["ep", "billiard", "gibbs", "perceptron"]


def quick(solver="ep", **parameters):
    defaults = {"gamma": 0.2, "n_draws": 20, "n_chains": 2, "n_perceptrons": 3, "random_state": 0}
    return BayesPointClassifier(solver=solver, **defaults | parameters)


def rbf(A, B):
    return rbf_kernel(A, B, gamma=0.2)


@pytest.mark.slow
@parametrize_with_checks([BayesPointClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("data", "labels"), [(X, y), (IRIS, SPECIES)], ids=["two", "three"])
def test_the_fitted_attributes_describe_the_function(solver, data, labels):
    model = quick(solver).fit(data, labels)
    basis = model.support_vectors_
    values = rbf(data, basis) @ model.dual_coef_.T + model.intercept_
    assert_allclose(model.decision_function(data), values.squeeze(), atol=1e-9)
    norms = np.sqrt(np.diag(model.dual_coef_ @ rbf(basis, basis) @ model.dual_coef_.T))
    signs = 2.0 * (labels[:, None] == model.classes_[-len(norms) :]) - 1
    assert_allclose(model.margins_, (signs * values / norms).squeeze(), atol=1e-9)
    assert np.shape(model.noise_) == np.shape(model.log_evidence_) == values[0].squeeze().shape
    assert_array_equal(model.predict_proba(data).argmax(axis=1), model.predict(data))
    assert model.score(data, labels) > 0.85


@pytest.mark.parametrize("solver", SOLVERS)
def test_without_noise_the_centre_is_in_version_space(solver):
    assert quick(solver, noise=0, gamma=2.0).fit(X, y).margin_ > 0


@pytest.mark.parametrize("solver", ["ep", "perceptron"])
def test_every_form_of_the_data_gives_one_model(solver):
    shared = {"fit_intercept": solver == "ep"}  # the perceptrons' depends on the kernel's name
    expected = quick(solver, **shared).fit(X, y).decision_function(X)
    for parameters, data in [
        ({}, sp.csr_array(X)),
        ({}, X + 1.7e9),
        ({"kernel": "precomputed"}, rbf(X, X)),
        ({"kernel": rbf}, X),
        ({"kernel": rbf, "cache_size": 0.01, "normalize_kernel": True}, X),
    ]:
        model = quick(solver, **shared, **parameters).fit(data, y)
        assert_allclose(model.decision_function(data), expected, atol=1e-4)


def test_the_chosen_noise_and_gamma_have_about_the_most_evidence():
    data, labels = make_moons(120, noise=0.3, random_state=0)
    model = BayesPointClassifier(gamma="evidence").fit(data, labels)
    others = [
        BayesPointClassifier(gamma=model.gamma_ * 2.0**i, noise=2.0**j).fit(data, labels)
        for i in (-3, -1, 0, 1, 3)
        for j in range(-8, 3, 2)
    ]
    assert model.log_evidence_ > max(other.log_evidence_ for other in others) - 0.3
    assert np.log2(model.noise_).is_integer()
    assert model._fitted.evidence.provenance.gamma_share < 2**-23


@pytest.mark.slow
def test_leave_one_out_error_is_close_to_brute_force():
    model = quick(noise=0.1).fit(X, y)
    brute_force = 1 - cross_val_score(model, X, y, cv=LeaveOneOut()).mean()
    assert model.loo_error_ == pytest.approx(brute_force, abs=1.5 / len(y))
    assert model.loo_error_ > 1 - model.score(X, y) + 3 / len(y)


@pytest.mark.parametrize(("solver", "n_rows"), [("ep", 400), ("perceptron", 1500)])
def test_probabilities_are_near_the_true_ones(solver, n_rows):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(n_rows + 3000, 2))
    truth = ndtr(1.5 * data[:, 0])
    labels = rng.random(len(data)) < truth
    model = BayesPointClassifier(solver=solver, random_state=0).fit(data[:n_rows], labels[:n_rows])
    loss = log_loss(labels[n_rows:], model.predict_proba(data[n_rows:]))
    assert loss < log_loss(labels[n_rows:], truth[n_rows:]) + 0.06


def test_probabilities_agree_with_predict_far_from_the_data():
    model = quick(fit_intercept=False).fit(X, y)
    far = 15 * X
    values = model.decision_function(far)
    assert 0 < values[values > 0].min() < 1e-20
    assert_array_equal(model.predict_proba(far).argmax(axis=1), model.predict(far))


@pytest.mark.parametrize("heaviest", [3, 40])
def test_a_weight_is_that_many_copies(heaviest):
    counts = np.r_[heaviest, heaviest, np.arange(38) % 3]
    model = BayesPointClassifier(tol=1e-8, noise="auto" if heaviest == 3 else 0.1)
    weighted = clone(model).fit(X[:40], y[:40], sample_weight=counts)
    copied = model.fit(X[:40].repeat(counts, axis=0), y[:40].repeat(counts))
    assert_allclose(weighted.decision_function(X), copied.decision_function(X), atol=1e-5)
    assert_allclose(weighted.latent_std(X), copied.latent_std(X), atol=1e-5)
    assert weighted.log_evidence_ == pytest.approx(copied.log_evidence_)


@pytest.mark.parametrize("weight", [1e-9, 0.3, 1e3, 1e6])
def test_extreme_weights_converge(weight):
    assert BayesPointClassifier().fit(X, y, np.full(len(y), weight)).score(X, y) >= 0.5


@pytest.mark.parametrize("solver", SOLVERS)
def test_class_weight_favours_its_class(solver):
    shares = [
        quick(solver, noise=2.0, class_weight={label: 4, 1 - label: 0.25}).fit(X, y).predict(X)
        for label in (0, 1)
    ]
    assert shares[0].mean() + 0.1 < shares[1].mean()


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_class_without_weight_is_never_predicted(solver):
    model = quick(solver).fit(IRIS, SPECIES, sample_weight=SPECIES > 0)
    assert model.score(IRIS[25:], SPECIES[25:]) > 0.85
    assert not model.predict_proba(IRIS)[:, 0].any()
    assert np.isnan(model.noise_[0])
    if solver != "perceptron":
        assert not model.predict_posterior_proba(IRIS)[:, 0].any()
        assert model.sample_posterior(8, random_state=0).predict(IRIS).all()


def test_the_scale_of_the_features_does_not_matter_to_a_linear_kernel():
    small, large = (
        BayesPointClassifier(kernel="linear").fit(X * scale, y).decision_function(X * scale)
        for scale in (2.0**-20, 2.0**20)
    )
    assert_allclose(small, large, atol=1e-8)
    shifted = BayesPointClassifier(kernel="linear").fit(X + 1000, y).decision_function(X + 1000)
    assert np.corrcoef(small, shifted)[0, 1] > 0.97


def test_unscaled_data_and_steep_kernels_converge():
    data, labels = (part[::3] for part in load_breast_cancer(return_X_y=True))
    assert quick(kernel="linear").fit(10 * data, labels).score(10 * data, labels) > 0.9
    steep = quick(kernel="poly", degree=7, gamma=4000)
    assert steep.fit(IRIS, SPECIES).score(IRIS, SPECIES) > 0.95


def test_lost_digits_are_reported():
    with pytest.warns(UserWarning, match="rounding hides"):
        quick(kernel="linear").fit(X + 1.7e9, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ({"kernel": "linear"}, X),
        ({}, np.where((np.arange(80) == np.argmax(y != y[0]))[:, None], X[0], X)),
        ({"kernel": "linear", "fit_intercept": False}, np.eye(80, k=1)),
    ],
    ids=["overlap", "both labels", "origin"],
)
def test_an_empty_version_space_is_an_error(solver, parameters, data):
    model = quick(solver, noise=0, **parameters)
    with pytest.raises(NotSeparableError, match="noise='auto'"):
        model.fit(data, y)
    with pytest.raises(NotFittedError):
        model.predict(data)


@pytest.mark.parametrize("solver", ["ep", "perceptron"])
@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"kernel": "sigmoid"}, X, "indefinite"),
        ({"kernel": "poly", "coef0": -1.0}, X, "indefinite"),
        ({"kernel": "precomputed"}, rbf(X, X) - 0.5 * np.eye(80), "indefinite"),
        ({"kernel": lambda A, B: np.tanh(A @ B.T)}, X, "indefinite"),
        ({"kernel": "precomputed"}, rbf(X, X[::-1]), "not symmetric"),
        ({"kernel": lambda A, B: np.full((len(A), len(B)), np.nan)}, X, "NaN"),
        ({"kernel": "poly"}, X * 1e100, "overflows"),
        ({"label_noise": 0.1}, X, "solver='gibbs'"),
        ({"label_noise": 0.5}, X, "label_noise"),
        ({"noise": -1.0}, X, "noise"),
    ],
)
def test_bad_input_is_refused(solver, parameters, data, message):
    with pytest.raises(ValueError, match=message):
        quick(solver, **parameters).fit(data, y)


@pytest.mark.parametrize(("solver", "message"), [("ep", "settle"), ("perceptron", "epochs")])
def test_running_out_of_iterations_warns(solver, message):
    with pytest.warns(ConvergenceWarning, match=message):
        assert quick(solver, noise=1e-3, max_iter=2).fit(X, y).n_iter_ == 2


def test_memory_is_checked_first_and_never_changes_the_solver(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 100 * 2**20)
    data, labels = make_moons(3000, noise=0.1, random_state=0)
    for solver in ("ep", "auto"):
        with pytest.raises(MemoryError, match="solver='perceptron'"):
            quick(solver).fit(data, labels)
    model = quick("perceptron", gamma=2.0).fit(data, labels)
    assert model.score(data, labels) > 0.99
    with pytest.raises(ValueError, match="solver='ep'"):
        model.latent_std(data)


@pytest.mark.slow
def test_perceptrons_in_float32_report_exact_margins(monkeypatch):
    data, labels = make_classification(300, 40, class_sep=2, random_state=0)
    model = quick("perceptron", gamma=0.01, cache_size=0.2)
    double = clone(model).fit(data, labels).decision_function(data)
    monkeypatch.setattr(perceptrons, "_MANY_ROWS", 0)
    single = model.fit(data, labels).decision_function(data)
    assert np.corrcoef(single, double)[0, 1] > 0.99
    assert_allclose(model._margins.problems()[0].scores, (2 * labels - 1) * single, atol=1e-10)


@pytest.mark.slow
def test_facts_say_where_the_theorems_hold():
    def posterior(data=X, weights=None, **parameters):
        evidence = quick(**parameters).fit(data, y, weights)._fitted.evidence
        return None if evidence.obstacle(FittedPosterior) else evidence[FittedPosterior]

    chosen, hard = posterior(), posterior(noise=0, gamma=2.0)
    assert (chosen.n_priors, any(chosen.noises), chosen.caveats) == (64, True, ())
    assert (hard.n_priors, any(hard.noises)) == (1, False)
    assert_array_equal(chosen.log_evidence(), posterior(random_state=None).log_evidence())
    assert not posterior(solver="billiard").centred_gaussians
    scaled = posterior(X * 100, kernel="linear")
    assert scaled.caveats
    assert not scaled.centred_gaussians
    assert posterior(weights=np.full(80, 2)) is None
    assert posterior(class_weight={0: 2}) is None
    assert posterior(solver="perceptron") is None
    assert posterior(solver="gibbs", label_noise=0.1, n_draws=4, n_chains=1) is None


@pytest.mark.slow
def test_pickles_stay_small_and_outlive_the_callers_array():
    data, labels = make_moons(300, noise=0.2, random_state=0)
    buffer = data.copy()
    model = quick(kernel=rbf).fit(buffer, labels)
    deviations, evidence = (
        model.latent_std(data),
        model._fitted.evidence.get(FittedPosterior).log_evidence(),
    )
    buffer[:] = 0
    stored = pickle.dumps(model)
    assert len(stored) < 200 * len(data)
    assert_allclose(pickle.loads(stored).latent_std(data), deviations)
    assert_allclose(
        pickle.loads(stored)._fitted.evidence.get(FittedPosterior).log_evidence(), evidence
    )


@pytest.mark.slow
def test_eight_fits_at_once_are_eight_fits_in_turn():
    def fit(job):
        solver, n_jobs = job
        return quick(solver, n_jobs=n_jobs).fit(IRIS, SPECIES).dual_coef_

    before = threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(fit, [(solver, n) for n in (2, 3) for solver in SOLVERS]))
    for result, expected in zip(
        together, [fit((solver, 1)) for solver in SOLVERS] * 2, strict=True
    ):
        assert_array_equal(result, expected)
    assert threadpool_info() == before


def test_a_cluster_gives_the_local_result():
    distributed = pytest.importorskip("distributed")
    jobs = [("ep", IRIS, SPECIES), ("billiard", X, y), ("perceptron", X, y)]
    local = [quick(solver).fit(data, labels).dual_coef_ for solver, data, labels in jobs]
    local_only = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    client = distributed.Client(n_workers=2, processes=False, **local_only)
    with client, joblib.parallel_config(backend="dask"):
        for (solver, data, labels), expected in zip(jobs, local, strict=True):
            assert_array_equal(quick(solver).fit(data, labels).dual_coef_, expected)


@pytest.mark.parametrize("solver", ["billiard", "gibbs", "perceptron"])
def test_ctrl_c_stops_a_long_fit_and_leaves_nothing(solver):
    quick(solver).fit(X, y)  # Numba can swallow an interrupt while it compiles
    model = quick(solver, n_draws=200_000, n_perceptrons=5000, n_jobs=2)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    timer.join()
    assert not hasattr(model, "classes_")
    assert "sklearn-margins" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("solver", SOLVERS)
def test_verbose_shows_a_bar(solver, capsys):
    quick(solver, verbose=True).fit(X, y)
    assert "Bayes point: 100%" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_perceptrons_warn_of_rows_far_from_the_origin(kernel):
    model = quick("perceptron", kernel=kernel, degree=1)
    with pytest.warns(UserWarning, match="chance.*StandardScaler"):
        model.fit(X + 1000, y)
    model.fit(X, y)  # centred rows get no warning
