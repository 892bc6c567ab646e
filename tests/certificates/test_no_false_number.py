"""Where a hypothesis is seen to fail, no figure that could be quoted is left."""

import pickle
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

import sklearn_margins as sm
from sklearn_margins import svm
from sklearn_margins._certificates.held_out.group_names import group_signatures
from sklearn_margins.exceptions import NotRigorousWarning

pytestmark = pytest.mark.filterwarnings("error")

STABLE = sm.bound_stable_compression


def svc(**params):
    return sm.MaxMarginSVC(gamma=0.5, **params)


def assert_void(certificate, cause):
    assert (certificate.rigorous, certificate.vacuous) == (False, True)
    assert cause in str(certificate.caveats)
    assert 0 < certificate.unproved_value < 1
    assert " at most " not in str(certificate)
    assert " at least " not in str(certificate)


# Values that are not proved


def test_a_void_scorer_is_vacuous_and_ranks_as_its_formula_does(blobs):
    X, y = blobs(spread=0.8)
    for C in 0.1, 10:
        model = make_pipeline(PCA(), svc(C=C)).fit(X, y)
        with pytest.warns(NotRigorousWarning, match="made vacuous"):
            assert STABLE(model) == pytest.approx(STABLE(model[-1]) - 1)
        certificate = sm.certify(model, bounds=STABLE)
        assert_void(certificate, "PCA")
        assert certificate.unproved_value == -STABLE(model[-1])
        assert certificate.tried == {"bound_stable_compression": 1 + certificate.unproved_value}
        assert sm.certify(model[-1]).unproved_value is None


def test_a_void_score_is_vacuous_too(blobs):
    X, y = blobs()
    model = svc().fit(X, y)
    limit = beta.ppf(0.05, y.sum(), 1)
    with pytest.warns(NotRigorousWarning, match="training samples"):
        score = sm.bound_test_set.with_options(metric="recall")(model, X, y)
    assert score == pytest.approx(limit - 1)
    report = sm.certify(model, X, y, metric=["recall", "error"])
    for line in report:
        assert_void(line, "training samples")
    assert "nothing is guaranteed" in str(report)
    assert "=" not in str(report)


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
def test_only_a_classifier_behind_a_scaler_keeps_its_value(blobs, scaler):
    X, y = blobs()
    model = make_pipeline(scaler(), svc()).fit(X, y)
    with pytest.warns(NotRigorousWarning, match=scaler.__name__):
        assert STABLE(model) == STABLE(model[-1]) > -1
    certificate = sm.certify(model)
    assert not certificate.rigorous
    assert certificate.bound == certificate.unproved_value == sm.certify(model[-1]).bound

    class Own(scaler):
        pass

    for steps in (
        (scaler(), svm.SVR(gamma=0.5)),
        (scaler(), svm.OneClassSVM(gamma=0.5, nu=0.1)),
        (scaler(), PCA(), svc()),
        (Own(), svc()),
    ):
        assert_void(sm.certify(make_pipeline(*steps).fit(X, y)), "is fitted")


def test_unsafe_folds_void_the_table_and_the_curve(blobs):
    X, y = blobs()
    options = {"cv": StratifiedKFold(2), "bounds": STABLE}
    table = sm.compare_bounds(svc(), X, y, **options)
    assert table["value"] - 1 == pytest.approx(table["unproved_value"])
    assert "vacuous" in str(table)
    display = sm.BoundCurveDisplay.from_estimator(
        svc(), X, y, param_name="C", param_range=[1.0], **options
    )
    assert display.bounds["bound_stable_compression"] == pytest.approx(table["value"])


# Held-out samples that refute a bound


def test_a_bound_is_refuted_at_a_chance_of_one_in_ten_thousand(blobs):
    model, (X, y) = svc().fit(*blobs()), blobs(500, seed=1)
    bound, y = -STABLE(model), model.predict(X)
    fewest = min(k for k in range(500) if binom.sf(k - 1, 500, bound) < 1e-4)
    y[: fewest - 1] ^= 1
    assert STABLE(model, X, y) == -bound
    y[fewest - 1] ^= 1
    with pytest.warns(NotRigorousWarning, match="far more often"):
        assert STABLE(model, X, y) == pytest.approx(-1 - bound)
    assert sm.bound_leave_one_out(model, X, y) > -1  # A mean over training sets cannot be refuted.


def test_one_refuted_bound_voids_the_others(blobs):
    model, (X, y) = svc(C=100).fit(*blobs(300)), blobs(20_000, seed=1)
    y[: int(20_000 * sm.certify(model, bounds=sm.bound_pac_bayes).bound)] ^= 1
    assert sm.certify(model, X, y, bounds=sm.bound_pac_bayes).rigorous
    assert_void(sm.certify(model, X, y, bounds=[sm.bound_pac_bayes, STABLE]), "far more often")
    certificate = sm.certify(model, X, y)
    assert (certificate.theorem, certificate.rigorous) == ("test set", True)
    assert [name for name, value in certificate.tried.items() if value < 1] == ["bound_test_set"]


@pytest.mark.parametrize(
    "model",
    [
        svm.SVR(gamma=0.5),
        svm.OneClassSVM(gamma=0.5, nu=0.05),
        make_pipeline(StandardScaler(), svc()),
        sm.LocalClassifier(svc(), 100, random_state=0),
        sm.CertifiedClassifier(GaussianNB(), max_rounds=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_drift_refutes_any_kind_of_model(blobs, model):
    model, (X, y) = clone(model).fit(*blobs(400)), blobs(seed=1)
    given = (X + 3,) if isinstance(model, svm.OneClassSVM) else (-X, y)
    assert_void(sm.certify(model, *given, bounds=STABLE), "far more often")


def test_alarms_on_labelled_outliers_refute_nothing(blobs):
    model, (X, y) = svm.OneClassSVM(gamma=0.5, nu=0.05).fit(blobs()[0]), blobs(seed=1)
    assert STABLE(model, X + 9 * y[:, None], 1 - 2 * y) == STABLE(model)


def test_a_fold_refutes_the_bounds_of_a_table(blobs):
    X, y = blobs(400)
    X[200:] *= -1
    table = sm.compare_bounds(svc(), X, y, cv=[(np.arange(200), np.arange(200, 400))])
    assert table["bound"][table["rigorous"]].tolist() == ["bound_test_set"]


# Plain Pipelines


def test_our_own_fitting_makes_a_plain_pipeline_bounded():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 1500)), rng.integers(2, size=120)
    steps = SelectKBest(k=40), sm.MaxMarginSVC(kernel="linear")
    plain, bounded = make_pipeline(*steps), sm.make_bounded_pipeline(*steps)
    table = sm.compare_bounds({"plain": plain, "bounded": bounded}, X, y, cv=2, bounds=STABLE)
    assert table["rigorous"].all()
    assert table["value"][0] == table["value"][1] > 0.5
    assert "plain: The Pipeline was fitted as a BoundedPipeline" in str(table)
    assert not table["notes"][1]
    assert not sm.compare_bounds(plain, X, y, cv=2, bounds=sm.bound_test_set)["notes"][0]

    search = sm.BoundSearch(plain, {"maxmarginsvc__C": [1, 10]}).fit(X, y)
    assert isinstance(search.best_estimator_, sm.BoundedPipeline)
    assert search.certificate_.rigorous
    assert search.certificate_.bound > 0.5
    assert "fitted as a BoundedPipeline" in str(search.certificate_)
    assert not hasattr(plain[0], "scores_")


def test_a_pipeline_that_cannot_be_bounded_is_fitted_plain_and_unproved():
    X = np.r_[np.arange(400) % 2, np.arange(2, 22)][:, None]  # The setup lacks most rare names.
    model = make_pipeline(OneHotEncoder(), sm.KernelPerceptronClassifier(kernel="linear"))
    with pytest.warns(NotRigorousWarning, match="OneHotEncoder"):
        search = sm.BoundSearch(model, {}).fit(X, X[:, 0] % 2)
    assert not isinstance(search.best_estimator_, sm.BoundedPipeline)
    assert_void(search.certificate_, "OneHotEncoder")
    assert search.best_score_ == pytest.approx(-1 - search.certificate_.unproved_value)


# Time and groups


def test_a_time_series_split_voids_every_bound(blobs):
    (X, y), new = blobs(), blobs(seed=1)
    grid = GridSearchCV(svc(), {"C": [1, 10]}, cv=TimeSeriesSplit(2))
    own = sm.MaxMarginSVCCV(Cs=[1], gammas=[0.5], cv=TimeSeriesSplit(2)).fit(X, y)
    for model in clone(grid).fit(X, y), own, own.best_estimator_:
        assert_void(sm.certify(model), "TimeSeriesSplit")
        assert_void(sm.certify(model, *new), "TimeSeriesSplit")
    for method in "holdout", "pick_to_learn":
        with pytest.warns(NotRigorousWarning, match="TimeSeriesSplit"):
            model = sm.CertifiedClassifier(grid, method=method, random_state=0).fit(X, y)
        assert_void(model.certificate_, "TimeSeriesSplit")


DAYS = np.array(["2024-01-01", "2024-02-01"], "datetime64[D]")


@pytest.mark.parametrize(
    "forms",
    [
        [[0, 1], [-0.0, 1.0], np.float32([0, 1]), [False, True], ["0", "1"], [b"0", b"1"]],
        [[7, 2.5], [Decimal("7.00"), Decimal("2.50")], pd.array([7, 2.5], "Float64")],
        [
            *(DAYS.astype(f"datetime64[{unit}]") for unit in ("M", "D", "s", "ns")),
            [date(2024, 1, 1), date(2024, 2, 1)],
            pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        ],
        [
            *(np.array([1, 2], "m8[D]").astype(f"m8[{unit}]") for unit in ("D", "ns")),
            [timedelta(1), timedelta(2)],
        ],
    ],
)
def test_a_group_has_one_signature_in_all_its_forms(forms):
    first, *others = (set(group_signatures(np.ravel(form))) for form in forms)
    assert len(first) == 2
    assert all(other == first for other in others)


def test_known_groups_are_found_however_they_are_written(blobs):
    numbers, new = np.arange(200) // 4, blobs(seed=1)
    days = numbers.astype("datetime64[D]")
    for given, again, fresh in (
        (numbers, numbers, numbers + 50),
        (numbers + 9.0, numbers + 9, numbers + 0.5),
        (days, days.astype("datetime64[ns]"), days + np.timedelta64(1, "s")),
    ):
        model = sm.CertifiedClassifier(GaussianNB(), random_state=0).fit(*blobs(), groups=given)
        assert_void(sm.certify(model, *new, groups=again), "names of groups")
        assert sm.certify(model, *new, groups=fresh).rigorous


# Frozen parts


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: FixedThresholdClassifier(frozen, threshold=0.0),
        lambda frozen: VotingClassifier([("frozen", frozen), ("fresh", GaussianNB())]),
    ],
)
def test_a_nested_frozen_classifier_that_has_seen_the_samples_voids_the_bound(blobs, wrap, method):
    seen, unseen = blobs(), blobs(seed=1)
    inner = wrap(FrozenEstimator(svc().fit(*seen)))
    model = sm.CertifiedClassifier(inner, method=method, random_state=0)
    with pytest.warns(NotRigorousWarning, match="training samples"):
        model.fit(*seen)
    for certificate in model.certificate_, sm.certify(pickle.loads(pickle.dumps(model))):
        assert_void(certificate, "training samples")
    assert model.fit(*unseen).certificate_.rigorous
    assert_void(sm.certify(model, *seen, bounds=sm.bound_test_set), "training samples")


def test_a_refit_of_a_frozen_part_does_not_reach_a_certified_model(blobs):
    (X, y), other = blobs(), blobs(seed=1)
    scaler, classifier = StandardScaler().fit(other[0]), LogisticRegression().fit(*other)
    behind = make_pipeline(FrozenEstimator(scaler), svc())
    models = [
        sm.CertifiedClassifier(FrozenEstimator(classifier)),
        sm.CertifiedClassifier(FrozenEstimator(clone(behind).fit(*other))),
        sm.CertifiedClassifier(behind, method="pick_to_learn"),
        sm.BoundSearch(behind, {}),
    ]
    before = [model.fit(X, y).decision_function(X) for model in models]
    scaler.fit(100 + X), classifier.fit(X, 1 - y)
    for model, scores in zip(models, before, strict=True):
        np.testing.assert_array_equal(model.decision_function(X), scores)


def test_a_class_that_is_held_out_whole_is_an_error_with_a_remedy(blobs):
    X, y = blobs()
    model = sm.CertifiedClassifier(GaussianNB(), random_state=0)
    y = np.arange(200) == model.fit(X, y).held_out_rows_[0]
    with pytest.raises(ValueError, match="method='pick_to_learn'"):
        model.fit(X, y)
    assert model.set_params(method="pick_to_learn").fit(X, y).certificate_.rigorous
