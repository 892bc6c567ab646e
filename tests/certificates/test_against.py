"""One classifier's error against another's."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest, multinomial
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import sklearn_margins as sm
from sklearn_margins import bounds
from sklearn_margins.exceptions import BoundNotApplicableError

X, y = make_blobs(1000, centers=2 * np.eye(3), random_state=0)
y = np.array(["a", "b", "c"])[y]
GOOD, POOR = GaussianNB().fit(X[:400], y[:400]), DummyClassifier().fit(X[:400], y[:400])
HELD_OUT = X[400:], y[400:]


def test_the_bound_fails_with_at_most_delta_at_every_truth():
    counts = np.array([(a, b, 30 - a - b) for a in range(31) for b in range(31 - a)])
    limits = np.array([bounds.error_difference(30, a, b, delta=0.1) for a, b, _ in counts])
    failures = [
        multinomial.pmf(counts, 30, [u, v, 1 - u - v])[limits < u - v].sum()
        for u, v in itertools.product(np.linspace(0.001, 0.991, 34), repeat=2)
        if u + v < 1
    ]
    assert 0.05 < max(failures) <= 0.1


def test_it_is_negative_just_where_mcnemars_test_says_so():
    for first, second in itertools.product(range(12), range(1, 25)):
        p_value = binomtest(first, first + second, alternative="less").pvalue
        assert (bounds.error_difference(100, first, second) < 0) == (p_value < 0.04)


def test_the_certificate_says_who_is_proved_better():
    better, worse = (sm.certify(a, *HELD_OUT, against=b) for a, b in [(GOOD, POOR), (POOR, GOOD)])
    difference = POOR.score(*HELD_OUT) - GOOD.score(*HELD_OUT)
    assert better.estimate == pytest.approx(difference) == -worse.estimate
    assert difference < better.bound < difference + 0.12 < 0 < worse.bound
    assert "That proves this classifier the better" in str(better)
    assert "does not prove" in str(worse)
    assert (better.about, better.rigorous, better.vacuous) == ("difference", True, False)


def test_a_classifier_is_not_proved_better_than_itself():
    assert 0 < sm.certify(GOOD, *HELD_OUT, against=GOOD).bound < 0.01


def test_copies_of_a_sample_in_one_group_are_no_more_evidence():
    once = sm.certify(GOOD, *HELD_OUT, against=POOR, groups=np.arange(600))
    rows = np.repeat(np.arange(600), 1 + np.arange(600) % 7)
    copied = sm.certify(GOOD, X[400:][rows], y[400:][rows], against=POOR, groups=rows)
    assert (copied.bound, copied.estimate) == pytest.approx((once.bound, once.estimate))
    assert once.grouped
    assert once.estimate < once.bound < 0


@pytest.mark.parametrize("owner", ["For this classifier", "For the other"])
def test_samples_that_either_has_seen_void_it(owner):
    pair = [sm.MaxMarginSVC().fit(X, y), POOR][:: 1 if "this" in owner else -1]
    certificate = sm.certify(pair[0], *HELD_OUT, against=pair[1])
    assert (certificate.bound, certificate.rigorous) == (1, False)
    assert certificate.caveats[0][0].startswith(owner)
    assert "proves" not in str(certificate)


@pytest.mark.parametrize(
    "other",
    [
        LinearRegression().fit(X, X[:, 0]),
        IsolationForest(n_estimators=2).fit(X),
        KMeans(3).fit(X),
        0.1,
    ],
)
def test_only_classifiers_are_compared(other):
    with pytest.raises(BoundNotApplicableError, match="two fitted classifiers"):
        sm.certify(GOOD, *HELD_OUT, against=other)


@pytest.mark.parametrize(
    "arguments", [{}, {"X": X, "y": y, "metric": "f1"}, {"X": X, "y": y, "bounds": sm.bound_gibbs}]
)
def test_it_needs_held_out_samples_and_is_about_the_error(arguments):
    with pytest.raises(ValueError, match="With against"):
        sm.certify(GOOD, against=POOR, **arguments)
