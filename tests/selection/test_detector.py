"""``CertifiedDetector``, and ``certify`` on other libraries' detectors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal
from scipy.stats import beta, binom, chi2, rankdata
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KernelDensity, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins import svm
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning

X, X_NEW = np.split(np.random.default_rng(0).normal(size=(8000, 2)), [2000])
FAR = np.array([[6.0, 6.0]])


class Ball(OutlierMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.radius_ = 2.0
        return self

    def decision_function(self, X):
        return self.radius_**2 - (np.asarray(X) ** 2).sum(axis=1)

    def predict(self, X):
        return np.where(self.decision_function(X) < 0, -1, 1)


class ZeroOneBall(Ball):
    def predict(self, X):
        return (super().predict(X) == -1).astype(int)


class PyODBall(Ball):
    decision_scores_ = ()

    def decision_function(self, X):
        return -super().decision_function(X)

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


class RankInBatch(Ball):
    def decision_function(self, X):
        return rankdata(super().decision_function(X)) / len(X) - 2


def certified(estimator, target=0.02, **parameters):
    return sm.CertifiedDetector(estimator, target=target, random_state=0, **parameters)


@pytest.mark.parametrize("detector", [Ball(), PyODBall()])
def test_the_threshold_is_the_order_statistic_that_a_binomial_test_allows(detector):
    model = certified(detector).fit(X)
    n_allowed = max(k for k in range(400) if binom.cdf(k, 400, 0.02) <= 0.05)
    assert np.count_nonzero(model.predict(X[model.held_out_rows_]) == -1) == n_allowed
    assert 0.002 < chi2.sf(4 - model.offset_, 2) < 0.02
    assert (model.certificate_.bound, model.certificate_.about) == (0.02, "false alarms")
    assert model.certificate_.facts["n_errors"] == n_allowed


@pytest.mark.slow
@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=30),
        LocalOutlierFactor(novelty=True),
        KernelDensity(),
        make_pipeline(StandardScaler(), svm.OneClassSVM(nu=0.001)),
        svm.OneClassSVM(gamma=50),
        sklearn.svm.OneClassSVM(gamma=50),
        FrozenEstimator(svm.OneClassSVM().fit(X_NEW[-500:])),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_any_detector_keeps_the_budget_and_still_raises_alarms(detector):
    model = certified(detector).fit(X)
    assert 0.002 < np.mean(model.predict(X_NEW[:-500]) == -1) < 0.022
    assert model.predict(FAR) == -1
    assert model.certificate_.rigorous


@pytest.mark.slow
@pytest.mark.parametrize("detector", [Ball(), svm.OneClassSVM(), IsolationForest(n_estimators=10)])
def test_a_kind_of_sample_has_one_label_alone_in_float32_and_after_pickling(detector):
    coarse = np.round(X) * 0.7 + 0.1
    kinds, kind_of = np.unique(coarse, axis=0, return_inverse=True)
    model = certified(detector, 0.1).fit(coarse)
    labels = model.predict(kinds)
    assert set(labels) == {-1, 1}
    assert_array_equal(model.predict(coarse), labels[kind_of])
    assert_array_equal([model.predict(kind[None])[0] for kind in kinds], labels)
    assert_array_equal(model.predict(kinds.astype(np.float32)), labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(kinds), labels)


def test_a_data_frame_and_a_precomputed_kernel_work_like_an_array():
    X_small, new = X[:800], X_NEW[:500]
    expected = certified(svm.OneClassSVM(gamma=1)).fit(X_small).predict(new)
    named = certified(svm.OneClassSVM(gamma=1)).fit(pd.DataFrame(X_small, columns=["a", "b"]))
    given = certified(svm.OneClassSVM(kernel="precomputed")).fit(rbf_kernel(X_small, gamma=1))
    assert_array_equal(named.predict(pd.DataFrame(new, columns=["a", "b"])), expected)
    assert_array_equal(given.predict(rbf_kernel(new, X_small, gamma=1)), expected)


def test_as_many_are_held_out_as_the_target_needs():
    assert len(certified(Ball(), 0.004).fit(X).held_out_rows_) == 748
    assert len(certified(Ball(), 0.004, holdout_share=0.9).fit(X).held_out_rows_) == 1800


@pytest.mark.parametrize(
    ("model", "groups", "message"),
    [
        (certified(Ball(), 0.001), None, "at least 2995 held-out samples.* 5990 in all"),
        (certified(Ball()), np.arange(2000) // 20, r"at least \d+ held-out groups"),
        (
            certified(KernelDensity(kernel="tophat", bandwidth=0.03)),
            None,
            r"can be proved is 0\.7",
        ),
        (certified(sklearn.svm.OneClassSVM(gamma=1e5)), None, "best that can be proved"),
        (certified(RankInBatch()), None, "in a batch"),
        (certified(LocalOutlierFactor()), None, "novelty=True"),
        (certified(LogisticRegression()), None, "outlier detector"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_leaves_nothing_fitted(model, groups, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, groups=groups)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_samples_and_groups_that_were_seen_are_recognised():
    with pytest.warns(NotRigorousWarning, match="training samples"):
        model = certified(FrozenEstimator(svm.OneClassSVM().fit(X))).fit(X)
    assert model.certificate_.bound == 1
    groups = np.arange(2000) // 2
    model = certified(Ball(), 0.1).fit(X, groups=groups)
    assert model.certificate_.grouped
    assert sm.certify(model, X_NEW[:2000], groups=groups + 1000).rigorous
    assert not sm.certify(model, X_NEW[:2000], groups=groups).rigorous
    assert not sm.certify(model, X[model.held_out_rows_], groups=np.arange(400) + 1000).rigorous
    with pytest.raises(BoundNotApplicableError, match="have set its threshold"):
        sm.certify(model)


@pytest.mark.parametrize("detector", [Ball(), PyODBall(), make_pipeline("passthrough", Ball())])
def test_certify_bounds_the_false_alarms_of_another_librarys_detector(detector):
    certificate = sm.certify(detector.fit(X), X_NEW)
    n_alarms = np.count_nonzero((X_NEW**2).sum(axis=1) > 4)
    assert certificate.about == "false alarms"
    assert certificate.bound == pytest.approx(beta.ppf(0.95, n_alarms + 1, 6000 - n_alarms))
    assert sm.neg_error(detector, X_NEW) == -n_alarms / 6000


@pytest.mark.parametrize("detector", [Ball(), PyODBall()])
def test_labelled_outliers_are_found_and_are_no_false_alarms(detector):
    both, labels = np.vstack([X, X[:500] + 10]), np.repeat([1, -1], [2000, 500])
    report = sm.certify(detector.fit(X), both, labels, metric=["recall", "roc_auc"], pos_label=-1)
    assert [line.estimate for line in report] == [1, 1]
    with pytest.raises(ValueError, match="outliers, or of several kinds"):
        sm.certify(detector, both[2000:], labels[2000:])


@pytest.mark.parametrize(
    ("detector", "message"), [(RankInBatch(), "in a batch"), (LocalOutlierFactor(), "novelty=True")]
)
def test_certify_refuses_a_detector_that_cannot_judge_one_new_sample(detector, message):
    with pytest.raises(ValueError, match=message):
        sm.certify(detector.fit(X), X_NEW)


def test_a_frozen_detector_that_also_transforms_says_what_was_not_checked():
    for detector in (
        FrozenEstimator(PCA().fit(X)),
        make_pipeline(None, FrozenEstimator(PCA().fit(X))),
    ):
        assert "samples are held out" in certified(detector).fit(X_NEW).certificate_.unchecked[0]


def test_labels_of_an_unknown_convention_are_not_taken_for_no_alarms():
    with pytest.raises(ValueError, match="-1 for an outlier"):
        sm.certify(ZeroOneBall().fit(X), X_NEW)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("detector", [svm.OneClassSVM(), IsolationForest(n_estimators=5)])
def test_scikit_learn_checks(detector):
    """Its data sets have ten samples, which are too few for a small target."""
    check_estimator(certified(detector, 0.5))
