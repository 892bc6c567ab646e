"""``CertifiedRegressor`` and its intervals."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import beta, binom
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins import svm
from sklearn_margins.exceptions import NotRigorousWarning


def draw(n_samples, seed, varies=True):
    """The mean depends on the first feature, and the noise on the second."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_samples, 3))
    noise = 0.05 + X[:, 1] ** 2 if varies else 0.3
    return X, X[:, 0] + noise * rng.normal(size=n_samples)


(X, y), (X_NEW, Y_NEW) = draw(3000, 0), draw(20_000, 1)


def certified(estimator=None, **parameters):
    estimator = LinearRegression() if estimator is None else estimator
    return sm.CertifiedRegressor(estimator, random_state=0, **parameters)


def is_inside(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


def widths(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


def test_a_constant_width_is_the_order_statistic_that_a_binomial_test_allows():
    model = certified(width="constant").fit(X, y)
    rows = model.held_out_rows_
    n_allowed = max(k for k in range(600) if binom.cdf(k, 600, 0.1) <= 0.05)
    residual = np.sort(np.abs(y[rows] - model.predict(X[rows])))[-n_allowed - 1]
    assert (widths(model, X_NEW) > 2 * residual).all()
    assert_allclose(widths(model, X_NEW), 2 * residual, rtol=0.005)
    assert_allclose(model.predict_interval(X).mean(axis=1), model.predict(X), atol=1e-12)
    assert (model.certificate_.bound, model.certificate_.facts["n_errors"]) == (0.1, n_allowed)
    assert "outside this model's interval is at most 10.00%" in str(model.certificate_)


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        FrozenEstimator(LinearRegression().fit(*draw(500, 2))),
        DecisionTreeRegressor(min_samples_leaf=30),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_width_follows_the_noise(estimator):
    varying, constant = (certified(estimator, width=w).fit(X, y) for w in ("auto", "constant"))
    is_noisy = np.abs(X_NEW[:, 1]) > 0.8
    assert (varying.width_, constant.width_) == ("varying", "constant")
    assert widths(varying, X_NEW).mean() < 0.95 * widths(constant, X_NEW).mean()
    assert 0.895 < is_inside(varying, X_NEW, Y_NEW).mean() < 0.94
    assert is_inside(varying, X_NEW, Y_NEW)[is_noisy].mean() > 0.82
    assert is_inside(constant, X_NEW, Y_NEW)[is_noisy].mean() < 0.78


@pytest.mark.slow
def test_even_noise_costs_no_width():
    for seed in range(5):
        data = draw(1000, seed, varies=False)
        auto, constant = (certified(width=w).fit(*data) for w in ("auto", "constant"))
        assert widths(auto, X).mean() < 1.05 * widths(constant, X).mean()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_targets_and_the_features_is_no_matter(unit):
    scaled = certified().fit(unit * X, unit * y)
    ratios = widths(scaled, unit * X) / unit / widths(certified().fit(X, y), X)
    assert np.abs(ratios - 1).mean() < 0.02


def test_targets_far_from_zero_get_no_wider_intervals():
    assert_allclose(
        widths(certified().fit(X, y + 1e9), X).mean(), widths(certified().fit(X, y), X).mean(), 0.02
    )


def test_an_outlying_cell_or_target_changes_little():
    X_odd, y_odd = X.copy(), y.copy()
    X_odd[5, 1], y_odd[7] = 1e30, 1e30
    frozen = FrozenEstimator(DummyRegressor().fit(X_NEW, Y_NEW))
    odd, plain = certified(frozen).fit(X_odd, y_odd), certified(frozen).fit(X, y)
    assert widths(odd, X_odd).mean() == pytest.approx(widths(plain, X).mean(), rel=0.05)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("estimator", [LinearRegression(), svm.SVR(), DummyRegressor()])
def test_tied_targets_stay_inside_alone_in_float32_and_after_pickling(estimator, noise):
    coarse = np.round(X[:600]) * 0.7 + 5.1
    targets = coarse @ [1, 2, 3] + noise * np.round(y[:600] - X[:600, 0])
    model = certified(estimator).fit(coarse, targets)
    expected = is_inside(model, coarse, targets)
    alone = [is_inside(model, coarse[[row]], targets[row])[0] for row in range(50)]
    assert_array_equal(alone, expected[:50])
    assert_array_equal(is_inside(model, coarse.astype(np.float32), targets), expected)
    assert_array_equal(is_inside(pickle.loads(pickle.dumps(model)), coarse, targets), expected)
    assert expected[model.held_out_rows_].mean() > 0.9


def test_the_width_may_depend_on_a_category_and_columns_may_come_in_any_order():
    frame = pd.DataFrame({"a": X[:, 0], "kind": np.where(np.abs(X[:, 1]) > 0.5, "u", "v")})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"]))
    model = certified(make_pipeline(columns, LinearRegression())).fit(frame, y)
    assert np.corrcoef(widths(model, frame), frame["kind"] == "u")[0, 1] > 0.9
    assert_array_equal(model.predict_interval(frame.iloc[:, ::-1]), model.predict_interval(frame))


@pytest.mark.parametrize("wrap", [lambda steps: steps, TransformedTargetRegressor])
def test_the_width_reads_no_column_that_the_regressor_drops(wrap):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(outcome=y)
    columns = make_column_transformer(("passthrough", ["a", "b"]))
    model = certified(wrap(make_pipeline(columns, LinearRegression()))).fit(frame, y)
    for new in frame.assign(outcome=0.0), frame[["a", "b"]]:
        assert_array_equal(model.predict_interval(new), model.predict_interval(frame))


def test_the_width_reads_numbers_as_the_regressor_does():
    model = certified().fit(pd.DataFrame(X, columns=[2, 0, 1]), y)
    for new in pd.DataFrame(X), X.astype(str).astype(object), np.frompyfunc(Decimal, 1, 1)(X):
        assert_allclose(model.predict_interval(new), model.predict_interval(X), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "form"),
    [
        (Ridge(), sp.coo_matrix),
        (Ridge(), np.ndarray.tolist),
        (HistGradientBoostingRegressor(max_iter=10), lambda X: np.where(X > 0.9, np.nan, X)),
        (svm.SVR(kernel="precomputed"), lambda samples: rbf_kernel(samples, X[:1000])),
        (make_pipeline(CountVectorizer(), Ridge()), lambda X: [f"w{x + 1:.0f}" for x in X[:, 0]]),
    ],
)
def test_samples_of_any_form_are_covered(estimator, form):
    model = certified(estimator).fit(form(X[:1000]), y[:1000])
    assert 0.89 < is_inside(model, form(X_NEW[:4000]), Y_NEW[:4000]).mean() < 0.97


def test_certify_counts_the_new_targets_outside():
    model = make_pipeline("passthrough", certified()).fit(X, y)
    n_outside = np.count_nonzero(~is_inside(model[-1], X_NEW, Y_NEW))
    certificate = sm.certify(model, X_NEW, Y_NEW)
    assert certificate.about == "interval"
    assert certificate.bound == pytest.approx(beta.ppf(0.95, n_outside + 1, 20_000 - n_outside))
    assert not sm.certify(model, X, y).rigorous


def test_a_frozen_regressor_that_saw_the_samples_gets_no_guarantee():
    with pytest.warns(NotRigorousWarning, match="training samples"):
        model = certified(FrozenEstimator(svm.SVR().fit(X[:500], y[:500]))).fit(X[:500], y[:500])
    assert model.certificate_.bound == 1


@pytest.mark.slow
def test_groups_reach_the_split_and_a_search_inside_with_and_without_routing():
    groups = np.arange(3000) // 3
    model = certified(GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=GroupKFold(2)))
    model.fit(X, y, groups=groups)
    assert not np.intersect1d(groups[model.training_rows_], groups[model.held_out_rows_]).size
    assert model.certificate_.facts["n_groups"] == 200
    with sklearn.config_context(enable_metadata_routing=True):
        folds = cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert all(each.certificate_.grouped for each in folds["estimator"])


def test_a_frozen_regressor_spends_no_sample_that_the_coverage_needs():
    frozen = FrozenEstimator(LinearRegression().fit(X_NEW, Y_NEW))
    model = certified(frozen, coverage=0.99).fit(X[:300], y[:300])
    assert model.certificate_.facts["n_samples"] == 300


@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (certified(coverage=0.999), y, "at least 2995 held-out samples, and there are 1500"),
        (certified(coverage=90), y, "coverage"),
        (certified(LogisticRegression()), y, "regressor"),
        (certified(), np.c_[y, y], "1d array"),
        (certified(), np.r_[np.nan, y[1:]], "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_leaves_nothing_fitted(model, targets, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, targets)
    with pytest.raises(NotFittedError):
        model.predict_interval(X)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Ridge(), svm.SVR()])
def test_scikit_learn_checks(estimator):
    """Its data sets have ten samples, which are too few for a high coverage."""
    check_estimator(certified(estimator, coverage=0.5))
