"""Certificates for scores and for groups, reports, and their scorers."""

import json
import pickle
from html.parser import HTMLParser

import mpmath
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.stats import beta, binom
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sklearn_margins as sm
from sklearn_margins import bounds
from sklearn_margins.exceptions import BoundNotApplicableError

X_ALL, Y_ALL = make_classification(1500, 6, weights=[0.85], flip_y=0.05, random_state=0)
X, y = X_ALL[500:], Y_ALL[500:]
MODEL = LogisticRegression().fit(X_ALL[:500], Y_ALL[:500])
PREDICTED = MODEL.predict(X)
GROUPS = np.random.default_rng(0).integers(120, size=1000)


def lower_limit(successes, n, delta=0.05):
    return beta.ppf(delta, successes, n - successes + 1)


def test_each_limit_is_the_textbooks_and_each_estimate_scikit_learns():
    tn, fp, fn, tp = metrics.confusion_matrix(y, PREDICTED).ravel()
    jaccard = lower_limit(tp, tp + fp + fn)
    expected = {
        "recall": (lower_limit(tp, tp + fn), metrics.recall_score(y, PREDICTED), 1),
        "specificity": (lower_limit(tn, tn + fp), tn / (tn + fp), 1),
        "precision": (lower_limit(tp, tp + fp), metrics.precision_score(y, PREDICTED), y.mean()),
        "npv": (lower_limit(tn, tn + fn), tn / (tn + fn), 1 - y.mean()),
        "f1": (
            2 * jaccard / (1 + jaccard),
            metrics.f1_score(y, PREDICTED),
            metrics.f1_score(y, np.ones_like(y)),
        ),
        "balanced_accuracy": (
            (lower_limit(tp, tp + fn, 0.025) + lower_limit(tn, tn + fp, 0.025)) / 2,
            metrics.balanced_accuracy_score(y, PREDICTED),
            0.5,
        ),
        "error": (1 - lower_limit(tp + tn, 1000), np.mean(y != PREDICTED), y.mean()),
    }
    for metric, figures in expected.items():
        found = sm.certify(MODEL, X, y, metric=metric)
        assert (found.bound, found.estimate, found.baseline) == pytest.approx(figures), metric
        assert (found.metric, found.rigorous) == (metric, True)
    recall = sm.certify(MODEL, X, y, metric="recall")
    assert recall.facts == {"n_samples": tp + fn, "n_errors": fn, "delta": 0.05}


@pytest.mark.parametrize("model", [MODEL, GaussianNB().fit(X_ALL[:500], Y_ALL[:500])])
def test_the_area_under_the_curve_solves_hoeffdings_equation(model):
    found = sm.certify(model, X, y, metric="roc_auc")
    q, p = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]), mpmath.mpf(found.bound)
    divergence = q * mpmath.log(q / p) + (1 - q) * mpmath.log((1 - q) / (1 - p))
    assert found.estimate == pytest.approx(q)
    assert found.bound < q
    assert float(y.sum() * divergence) == pytest.approx(np.log(20))


def test_the_betting_bound_is_where_the_wealth_reaches_one_over_delta():
    rates = np.random.default_rng(0).beta(0.3, 2, 50)
    limit = mpmath.mpf(bounds.group_rate(rates, delta=0.01))
    stakes = [mpmath.sin(mpmath.pi * (2 * j + 1) / 128) ** 2 for j in range(32)]
    wealth = (
        sum(mpmath.fprod(1 - c + c * (1 - r) / (1 - limit) for r in rates) for c in stakes) / 32
    )
    assert 100 <= wealth < 100.0001
    assert bounds.group_rate([1.0] * 9) == 1
    with pytest.raises(ValueError, match="rates"):
        bounds.group_rate([0.5, 1.5])


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.5, 0.9, 0.999])
@pytest.mark.parametrize("n_errors", [0, 3])
def test_the_samples_needed_are_just_enough(target, n_errors):
    n = bounds.samples_needed(target, n_errors)
    assert binom.cdf(n_errors, n, 1 - target) <= 0.05 < binom.cdf(n_errors, n - 1, 1 - target)
    n = bounds.samples_needed(target, n_errors, grouped=True)
    rates = np.arange(n) < n_errors
    assert bounds.group_rate(1.0 * rates) <= 1 - target < bounds.group_rate(1.0 * rates[:-1])


def test_a_model_that_finds_nothing_has_no_recall_and_no_precision():
    model = SVC(C=1e-6).fit(X_ALL[:500], Y_ALL[:500])
    report = sm.certify(model, X, y, metric=["error", "recall", "precision"])
    assert report["error"].estimate == report["error"].baseline
    assert [(line.bound, line.vacuous) for line in list(report)[1:]] == [(0, True)] * 2
    assert report["precision"].estimate is None
    assert "vacuous" in str(report["precision"])


def test_a_printed_limit_is_rounded_away_from_the_estimate():
    certificate = sm.certify(MODEL, X, y, metric="recall")
    shown = float(str(certificate).partition("at least ")[2].partition("%")[0]) / 100
    assert certificate.bound - 1e-4 < shown <= certificate.bound
    assert "recall" in repr(certificate)


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_a_report_shares_delta_among_metrics_and_classes(load):
    data, labels = sklearn.utils.shuffle(*load(return_X_y=True), random_state=0)
    model = make_pipeline(StandardScaler(), sm.MaxMarginSVC()).fit(data[::2], labels[::2])
    held_out, names = (data[1::2], labels[1::2]), ["error", "recall", "roc_auc"]
    report = sm.certify(model, *held_out, metric=names, pos_label=model.classes_)
    assert len(report) == 1 + 2 * len(model.classes_)
    alone = sm.certify(model, *held_out, metric="recall", pos_label=2, delta=0.05 / len(report))
    assert report["recall", 2].bound == pytest.approx(alone.bound)
    assert (report.delta, report.rigorous) == (0.05, True)
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(KeyError, match="Use one of"):
        report["recall"]


def test_labels_stay_text_in_every_form_of_a_report():
    names = np.array(["<5 mm", "a|b", "<b>*x*\n$1$ &amp;"])
    data, labels = sklearn.utils.shuffle(*load_iris(return_X_y=True), random_state=0)
    model = GaussianNB().fit(data[::2], names[labels[::2]])
    report = sm.certify(model, data[1::2], names[labels[1::2]], metric="recall", pos_label=names)

    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(report._repr_html_())
    assert {"<5 mm", "a|b", "<b>*x*\\n$1$ &amp;"} <= set(texts)

    table = [line for line in report.to_markdown().splitlines() if line.startswith("|")]
    assert [line.replace("\\|", "").count("|") for line in table] == [8] * 5
    assert [line.split(" | ")[1] for line in table[2:]] == [
        "&lt;5 mm",
        r"a\|b",
        r"&lt;b&gt;\*x\*\\n\$1\$ &amp;amp;",
    ]
    assert len({len(line) for line in str(report).splitlines()[1:5]}) == 1
    assert [line["pos_label"] for line in report.to_dict()["certificates"]] == names.tolist()


def test_training_samples_void_a_report():
    model = sm.MaxMarginSVC().fit(X, y)
    report = sm.certify(model, X, y, metric=["recall", "f1"])
    assert not report.rigorous
    assert all("NOT RIGOROUS" in text for text in (str(report), report.to_markdown()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "lift"}, "'recall'"),
        ({"metric": []}, "non-empty"),
        ({"metric": "recall", "pos_label": "yes"}, "not a class"),
        ({"pos_label": 1}, "no meaning"),
        ({"metric": "f1", "groups": GROUPS}, "grouped"),
        ({"metric": "roc_auc", "groups": GROUPS}, "grouped"),
        ({"groups": GROUPS[1:]}, "one name or number"),
        ({"groups": np.where(GROUPS, GROUPS, np.nan)}, "missing"),
        ({"groups": ["a"] * 999 + [None]}, "missing"),
        ({"groups": GROUPS, "bounds": sm.bound_compression}, "whole groups"),
        ({"metric": "recall", "bounds": sm.bound_compression}, "held-out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_questions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sm.certify(MODEL, X, y, **arguments)


def test_a_score_or_a_group_needs_held_out_samples_and_a_named_class():
    model = sm.MaxMarginSVC(gamma=0.1).fit(X, np.array(["no", "yes"])[y])
    for arguments in ({"metric": "recall"}, {"groups": GROUPS}):
        with pytest.raises(BoundNotApplicableError, match="CertifiedClassifier"):
            sm.certify(model, **arguments)
    with pytest.raises(ValueError, match="Set pos_label"):
        sm.certify(model, X, np.array(["no", "yes"])[y], metric="recall")
    with pytest.raises(ValueError, match="string and number"):
        sm.certify(model, X, y, metric="recall", pos_label="yes")


def test_a_grouped_certificate_is_about_the_rate_within_a_group():
    frame = pd.DataFrame({"patient": [f"p{g}" for g in GROUPS], "missed": 1 - PREDICTED})
    rates = frame[y == 1].groupby("patient")["missed"].mean()
    found = sm.certify(MODEL, X, y, metric="recall", groups=frame["patient"])
    assert found.estimate == pytest.approx(1 - rates.mean())
    assert found.bound == pytest.approx(1 - bounds.group_rate(rates))
    assert found.facts["n_groups"] == len(rates) < 120
    assert "within a new group" in str(found)
    assert any("groups are new" in note for note in found.unchecked)


@pytest.mark.slow
def test_the_scorer_of_a_score_is_its_lower_limit():
    scorer = sm.bound_test_set.with_options(metric="recall", pos_label=0, delta=0.1)
    expected = sm.certify(MODEL, X, y, metric="recall", pos_label=0, delta=0.1).bound
    assert pickle.loads(pickle.dumps(scorer))(MODEL, X, y) == expected > 0
    recall = sm.bound_test_set.with_options(metric="recall")
    assert GridSearchCV(SVC(), {"C": [1e-6, 1]}, scoring=recall).fit(X, y).best_params_ == {"C": 1}
    table = sm.compare_bounds(GaussianNB(), X, y, bounds=[recall, sm.bound_test_set])
    assert table["metric"].tolist() == ["recall", "error"]
    assert repr(table).count(">=") == 1


@pytest.mark.slow
def test_scorers_get_groups_by_routing():
    cv, model = GroupKFold(3), sm.MaxMarginSVC(gamma=0.1)
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": cv, "params": {"groups": GROUPS}, "error_score": "raise"}
        scores = cross_validate(model, X, y, scoring=sm.bound_test_set, **options)["test_score"]
        with pytest.raises(BoundNotApplicableError, match="groups"):
            cross_validate(model, X, y, scoring=sm.bound_compression, **options)
        ignoring = sm.bound_test_set.set_score_request(groups=False)
        pooled = cross_validate(model, X, y, scoring=ignoring, **options)["test_score"]
    for score, other, (train, test) in zip(scores, pooled, cv.split(X, y, GROUPS), strict=True):
        model.fit(X[train], y[train])
        assert -score == sm.certify(model, X[test], y[test], groups=GROUPS[test]).bound
        assert other == sm.bound_test_set(model, X[test], y[test])


@pytest.mark.slow
def test_compare_bounds_keeps_groups_whole():
    X, y = np.repeat(X_ALL[:100], 5, axis=0), np.repeat(np.arange(100) % 2, 5)
    groups, model = np.repeat(np.arange(100), 5), sm.MaxMarginSVC(gamma=10, C=10)
    assert sm.compare_bounds(model, X, y, bounds=sm.bound_test_set)["cv_error"][0] < 0.05
    search = make_pipeline(StandardScaler(), GridSearchCV(model, {"C": [10]}, cv=GroupKFold(2)))
    for cv in (4, GroupKFold(4)):
        table = sm.compare_bounds([model, search], X, y, groups=groups, cv=cv)
        assert table["bound"].tolist() == ["bound_test_set"] * 2
        assert table["rigorous"].all()
        assert (table["value"] > 0.5).all()
    with pytest.raises(ValueError, match="both sides"):
        sm.compare_bounds(model, X, y, groups=groups, cv=KFold(shuffle=True, random_state=0))
    with pytest.raises(BoundNotApplicableError, match="groups"):
        sm.compare_bounds(model, X, y, groups=groups, bounds=sm.bound_pac_bayes)


@pytest.mark.slow
def test_accuracy_is_one_minus_the_error_by_every_route(blobs):
    (X, y), new = blobs(spread=1), blobs(seed=1, spread=1)
    model, groups = sm.MaxMarginSVC(gamma=0.5).fit(X, y), np.arange(200) // 2
    for given, options in (
        ((), {}),
        (new, {}),
        (new, {"groups": groups}),
        ((), {"X_unlabeled": new[0]}),
    ):
        error, accuracy = (
            sm.certify(model, *given, metric=metric, **options) for metric in ("error", "accuracy")
        )
        assert 0 < accuracy.bound == pytest.approx(1 - error.bound)
        assert "accuracy of this classifier" in str(accuracy)
        assert "is at least" in str(accuracy)
    assert sm.certify(model, *new, metric="accuracy").estimate == pytest.approx(model.score(*new))
    scorer = sm.bound_test_set.with_options(metric="accuracy")
    assert scorer(model, *new) == pytest.approx(1 + sm.bound_test_set(model, *new))
    for method in "holdout", "pick_to_learn":
        wrapper = sm.CertifiedClassifier(model, method=method, random_state=0)
        error = wrapper.fit(X, y).certificate_.bound
        accuracy = wrapper.set_params(metric="accuracy").fit(X, y).certificate_.bound
        assert accuracy == pytest.approx(1 - error)
