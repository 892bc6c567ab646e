"""A slip that code can see never ends in a rigorous certificate with no word of it."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import NMF, PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import SVC

import sklearn_margins as sm
from sklearn_margins._core.compression import Compression
from sklearn_margins.exceptions import NotRigorousWarning

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def flipped(n_rows, share, seed=0):
    """Two far clusters, on which no classifier errs less than ``share``."""
    random = np.random.default_rng(seed)
    side = random.integers(2, size=n_rows)
    X = random.normal(size=(n_rows, 2)) + np.outer(2 * side - 1, [5, 0])
    return X, side ^ (random.random(n_rows) < share)


def coin_flips(n_rows, n_features, seed=0):
    random = np.random.default_rng(seed)
    return random.random((n_rows, n_features)), random.integers(2, size=n_rows)


def on_held_out(model, X, y):
    return sm.certify(model, X, y, bounds=sm.bound_test_set)


# Training rows given as held out


@pytest.mark.slow
@pytest.mark.parametrize("last", [sm.MaxMarginSVC(C=100), SVC(C=100)], ids=["ours", "SVC"])
@pytest.mark.parametrize(
    ("step", "dtype"),
    [
        (PCA(20, svd_solver="randomized", random_state=0), np.float64),
        (PCA(20, svd_solver="full"), np.float32),
        (NMF(8, random_state=0), np.float64),
    ],
    ids=["randomized", "float32", "NMF"],
)
def test_training_rows_are_found_behind_a_step_that_does_not_repeat_itself(step, dtype, last):
    X, y = coin_flips(600, 60)
    X = X.astype(dtype)
    model = make_pipeline(step, last).fit(X[:300], y[:300])
    assert not on_held_out(model, X[:300], y[:300]).rigorous
    fresh = on_held_out(model, X[300:], y[300:])
    assert fresh.rigorous
    assert "NOT checked" in repr(fresh)
    assert type(step).__name__.lower() in fresh.unchecked[0]


@pytest.mark.parametrize("n_levels", [2, 5, 40])
@pytest.mark.parametrize("n_features", [2, 6])
def test_near_copies_raise_no_alarm_on_discrete_rows(n_levels, n_features):
    random = np.random.default_rng(0)
    X, y = random.integers(n_levels, size=(900, n_features)), random.integers(2, size=900)
    model = make_pipeline(PCA(), sm.MaxMarginSVC()).fit(X[:400], y[:400])
    assert on_held_out(model, X[400:], y[400:]).rigorous


def test_steps_that_repeat_themselves_leave_nothing_unchecked():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in words) for words in random.integers(90, size=(300, 9))]
    y = np.arange(300) % 2
    model = make_pipeline(TfidfVectorizer(), Normalizer(), sm.MaxMarginSVC())
    model.fit(texts[:150], y[:150])
    assert not on_held_out(model, texts[:150], y[:150]).rigorous
    assert "checked" not in repr(on_held_out(model, texts[150:], y[150:]))


def jitter(X):
    return X + np.random.default_rng(len(X)).normal(0, 0.5, X.shape)


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: GaussianNB(),
        lambda X, y: make_pipeline(FunctionTransformer(jitter), sm.MaxMarginSVC()),
        lambda X, y: make_pipeline(FrozenEstimator(StandardScaler().fit(X)), sm.MaxMarginSVC()),
        lambda X, y: CalibratedClassifierCV(FrozenEstimator(sm.MaxMarginSVC().fit(X, y))),
        lambda X, y: sm.MaxMarginSVC(warm_start=True).fit(X, y),
    ],
    ids=["keeps nothing", "random step", "frozen step", "prefit", "warm start"],
)
def test_a_check_that_cannot_be_made_is_named(build):
    model = build(*flipped(200, 0.1, seed=1)).fit(*flipped(200, 0.1))
    certificate = on_held_out(model, *flipped(200, 0.1, seed=2))
    assert certificate.rigorous
    assert "NOT checked" in repr(certificate)
    assert "NOT checked" in str(certificate)
    assert certificate.to_dict()["unchecked"] == list(certificate.unchecked) != []


@pytest.mark.parametrize("n_epochs", [1, 3])
def test_a_stream_knows_all_its_batches(n_epochs):
    X, y = flipped(1000, 0.0)
    model = sm.KernelPerceptronClassifier(gamma=0.1, random_state=0)
    for rows in np.split(np.arange(1000), 10) * n_epochs:
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert not on_held_out(model, X, y).rigorous
    first_batch = on_held_out(model, X[:100], y[:100])
    assert not first_batch.rigorous or first_batch.unchecked
    fresh = on_held_out(model, *flipped(300, 0.0, seed=1))
    assert (fresh.rigorous, fresh.unchecked) == (True, ())


def test_a_stream_that_forgets_says_so():
    X, y = flipped(400, 0.0)
    model = sm.KernelPerceptronClassifier(gamma=0.1, max_support=9)
    model.partial_fit(X[:200], y[:200], classes=[0, 1]).partial_fit(X[200:], y[200:])
    assert "latest samples" in on_held_out(model, X[:200], y[:200]).unchecked[0]


def test_training_rows_are_found_with_an_outlier_missing_values_or_zero_weights():
    X, y = coin_flips(200, 4)
    X[0, 0] = 1e16
    assert not on_held_out(sm.MaxMarginSVC(gamma=1.0).fit(X, y), X[1:], y[1:]).rigorous

    K = rbf_kernel(X[1:])
    model = sm.MaxMarginSVC(kernel="precomputed").fit(K, y[1:], np.arange(199) > 9)
    assert not on_held_out(model, K, y[1:]).rigorous

    X[:, 0] = np.nan
    model = sm.MaxMarginSVC(kernel=lambda A, B: rbf_kernel(A[:, 1:], B[:, 1:])).fit(X, y)
    assert not on_held_out(model, X, y).rigorous


def test_a_few_training_rows_are_mentioned():
    X, y = coin_flips(400, 4)
    model = sm.MaxMarginSVC().fit(X[:200], y[:200])
    assert "equal training samples" in on_held_out(model, X[197:], y[197:]).unchecked[0]


# An estimator's own certificate


@pytest.mark.parametrize(
    "inner",
    [
        sm.CertifiedClassifier(GaussianNB(), random_state=0),
        sm.BoundSearch(sm.MaxMarginSVC(gamma=0.5), {"C": [1, 10]}),
    ],
    ids=["CertifiedClassifier", "BoundSearch"],
)
def test_a_certificate_attribute_says_that_it_cannot_see_the_steps_before_it(inner):
    model = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), inner).fit(*flipped(300, 0))))
    assert "NOT checked: any steps before" in repr(model[-1].certificate_)
    assert "outermost" in str(model[-1].certificate_)
    assert not sm.certify(model).rigorous


# sparsify


@pytest.mark.parametrize("options", [{}, {"weight_share": 0.5}], ids=str)
@pytest.mark.parametrize("kind", [sm.MaxMarginSVC, SVC])
def test_sparsify_sees_rows_that_were_dropped_or_relabelled(kind, options):
    X, y = flipped(500, 0.2)
    model = kind(kernel="linear").fit(X, y)
    right = model.predict(X) == y
    for rows, labels in (X[right], y[right]), (X, model.predict(X)):
        certificate = sm.certify(sm.sparsify(model, rows, labels, **options))
        assert "not given the model's training samples" in str(certificate.caveats)
    X, y = flipped(500, 0.0)
    honest = sm.sparsify(kind(kernel="linear", C=0.01).fit(X, y), X, y, **options)
    assert (sm.certify(honest).rigorous, sm.certify(honest).unchecked) == (True, ())


def test_sparsify_says_when_the_model_keeps_no_rows():
    X, y = flipped(500, 0.0)
    assert "NOT checked" in repr(sm.certify(sm.sparsify(LogisticRegression().fit(X, y), X, y)))


@pytest.mark.parametrize("step", [StandardScaler(), Normalizer()], ids=str)
def test_sparsify_takes_a_pipeline_and_keeps_its_caveats(step):
    X, y = flipped(300, 0.0)
    model = make_pipeline(step, SVC(gamma=0.5, C=0.1)).fit(X, y)
    sparse = sm.sparsify(model, X, y)
    assert isinstance(model[-1], SVC)
    assert list(sparse.named_steps) == list(model.named_steps)
    assert sparse.score(X, y) == 1
    assert len(sparse[-1].support_) < len(model[-1].support_)
    for each in sparse, sparse[-1]:
        assert len(sm.certify(each).caveats) == isinstance(step, StandardScaler)


def test_sparsify_pays_for_a_search_and_keeps_its_caveats():
    X, y = flipped(300, 0.0)
    search = GridSearchCV(make_pipeline(SVC()), {"svc__gamma": [0.1, 0.2, 0.5]}).fit(X, y)
    certificate = sm.certify(sm.sparsify(search, X, y), bounds=sm.bound_compression)
    assert certificate.rigorous
    assert certificate.facts["delta"] == pytest.approx(0.05 / 3)
    own = sm.MaxMarginSVCCV(Cs=[10.0], gammas=2, cv=TimeSeriesSplit(2)).fit(X, y)
    for model in own, own.best_estimator_:
        assert "TimeSeriesSplit" in str(sm.certify(sm.sparsify(model, X, y)).caveats)


def test_candidates_on_a_fitted_grid_warn():
    search = sm.MaxMarginSVCCV(Cs=[10.0], gammas=2, cv=2, scoring=sm.bound_leave_one_out)
    with pytest.warns(NotRigorousWarning, match="gamma was read"):
        search.fit(*flipped(100, 0.0))


def test_no_message_advises_dropping_rows_or_scaling_out_of_sight():
    for path in Path(sm.__file__).parent.rglob("*.py"):
        text = re.sub(r'"\s+f?"', "", path.read_text())
        assert not re.search(r"(remove|drop|leave) (the |those |equal )?(rows|samples)\b", text), (
            path
        )
        assert not re.search(r"with (Standard|MinMax)Scaler[.,;]", text), path


# Leave-one-out, δ and η


def test_leave_one_out_of_a_worst_first_run_at_its_limit():
    side = np.random.default_rng(1).integers(2, size=101)
    X, y = (2.0 * side - 1)[:, None], side ^ (np.arange(101) < 3)
    options = {"kernel": "linear", "fit_intercept": False, "max_iter": 5}
    for order, noise, rigorous in (
        ("worst_first", 0, False),
        ("worst_first", 9, True),
        ("cyclic", 0, True),
    ):
        model = sm.KernelPerceptronClassifier(order=order, noise=noise, **options).fit(X, y)
        assert sm.certify(model, bounds=sm.bound_leave_one_out).rigorous == rigorous
        assert sm.certify(model, bounds=sm.bound_stable_compression).rigorous


def test_the_test_sets_share_is_the_same_whoever_wins():
    (X, y), held_out = flipped(200, 0.0), flipped(500, 0.0, seed=1)
    grids = {
        "ours": ([sm.MaxMarginSVC(gamma=0.5), SVC(gamma=1e6)], 0.025),
        "another's": ([SVC(gamma=0.5), sm.MaxMarginSVC(gamma=1e6)], 0.025),
        "none of ours": ([SVC(gamma=0.5), SVC(gamma=1e6)], 0.05),
    }
    for winner, (models, share) in grids.items():
        search = GridSearchCV(Pipeline([("model", SVC())]), {"model": models}, cv=2).fit(X, y)
        assert search.best_index_ == 0
        expected = -sm.bound_test_set.with_options(delta=share)(search, *held_out)
        assert sm.certify(search, *held_out).tried["bound_test_set"] == expected, winner


@pytest.mark.parametrize(("eta", "word"), [(1.01, "some"), (1.99, "some"), (2, "most")])
def test_the_egalitarian_certificate_says_most_only_of_half_or_more(eta, word):
    X, y = flipped(60, 0.0)
    model, bound = sm.BayesPointClassifier(gamma=0.5), sm.bound_egalitarian.with_options(eta=eta)
    certificate = sm.certify(model.fit(X, y), bounds=bound)
    assert certificate.about == f"{word} draws"
    assert ("of most" in str(certificate)) == (word == "most")
    assert sm.compare_bounds(model, X, y, cv=2, bounds=bound)["about"][0] == certificate.about


# Training samples that come back slightly changed


@pytest.mark.parametrize("kind", [sm.MaxMarginSVC, sm.KernelPerceptronClassifier, SVC])
@pytest.mark.parametrize(
    "change", [np.float32, lambda X: X.round(6), lambda X: X.round(1)], ids=["float32", "6", "1"]
)
def test_rounded_training_samples_are_not_held_out(kind, change):
    X, y = coin_flips(600, 8)
    model = kind(gamma=20.0).fit(X[:300], y[:300])
    assert not on_held_out(model, change(X[:300]), y[:300]).rigorous
    assert on_held_out(model, change(X[300:]), y[300:]).rigorous


def test_a_kernel_without_its_ridge_is_not_held_out():
    X, y = coin_flips(300, 8)
    K = rbf_kernel(X, gamma=2.0)
    model = sm.MaxMarginSVC(kernel="precomputed", C=1e3).fit(K + 1e-3 * np.eye(300), y)
    assert not on_held_out(model, K, y).rigorous


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [1, 2, 20])
@pytest.mark.parametrize("decimals", [1, 3, 12])
def test_fresh_samples_raise_no_alarm_at_any_precision(n_features, decimals):
    for seed in range(10):
        X, y = coin_flips(700, n_features, seed)
        X = X.round(decimals)
        for kind in (sm.MaxMarginSVC, SVC):
            assert on_held_out(kind(gamma=1.0).fit(X[:400], y[:400]), X[400:], y[400:]).rigorous


# Models taken out of their search, or edited


@pytest.mark.parametrize(
    "search",
    [
        sm.MaxMarginSVCCV(Cs=[1, 10], gammas=[0.1, 0.2], cv=2),
        sm.BoundSearch(sm.MaxMarginSVC(), {"C": [1, 10], "gamma": [0.1, 0.2]}),
        sm.BoundSearch(
            make_pipeline(Normalizer(), sm.MaxMarginSVCCV(Cs=[1, 10], gammas=[1.0], cv=2)),
            {"maxmarginsvccv__tol": [1e-3, 1e-4]},
        ),
    ],
    ids=["cv", "bound", "nested"],
)
def test_the_winner_of_our_own_search_pays_for_it_when_given_alone(search):
    search.fit(*flipped(300, 0.0))
    alone = sm.certify(pickle.loads(pickle.dumps(search.best_estimator_)))
    assert alone.facts["n_candidates"] == 4
    assert alone.bound == sm.certify(search).bound


def test_reordered_classes_void_the_certificate():
    model = sm.MaxMarginSVC(gamma=0.1).fit(*flipped(300, 0.0))
    assert sm.certify(model).rigorous
    model.classes_ = model.classes_[::-1]
    assert "classes_" in sm.certify(model).caveats[0][0]


def test_a_class_without_support_vectors_is_still_in_the_compression_set():
    X = np.array([[1, 0.5]] * 20 + [[1, -0.5]] * 20 + [[-9, 0]])
    X += 0.01 * np.random.default_rng(0).normal(size=X.shape)
    y = np.repeat([0, 1, 2], [20, 20, 1])
    model = sm.MaxMarginSVC(kernel="linear", fit_intercept=False, C=100).fit(X, y)
    assert 40 not in model.support_
    kept, predicted = model._fitted.evidence[Compression].counts.members, model.predict(X)
    assert np.array_equal(model.fit(X[kept], y[kept]).predict(X), predicted)
