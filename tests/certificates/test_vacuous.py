"""What scorers, searches and tables do with bounds that say nothing."""

import math
import warnings

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_margins as sm
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(40, 10)), RNG.integers(2, size=40)


def test_an_infinite_bound_scores_the_ceiling():
    model = sm.MaxMarginSVC(gamma=5.0).fit(NOISE, COINS)
    assert len(model.support_) == 40
    assert sm.bounds.compression(40, 40) == math.inf
    assert sm.bound_compression(model) == -1e12
    search = GridSearchCV(model, {"C": [1, 2]}, scoring=sm.bound_compression).fit(NOISE, COINS)
    assert search.best_score_ == -1e12
    assert not search.cv_results_["std_test_score"].any()


def test_only_a_value_that_says_something_warns(blobs):
    model = make_pipeline(StandardScaler(), sm.MaxMarginSVC())
    assert sm.bound_rademacher(model.fit(NOISE, COINS)) < -1
    certificate = sm.certify(model, bounds=sm.bound_rademacher)
    assert certificate.vacuous
    assert "StandardScaler" in certificate.caveats[0][0]
    with pytest.warns(NotRigorousWarning, match="StandardScaler"):
        assert sm.bound_stable_compression(model.fit(*blobs())) > -1


def test_a_search_says_once_that_every_candidate_is_vacuous():
    search = sm.BoundSearch(sm.MaxMarginSVC(), {"C": [1, 10]}, bound=sm.bound_rademacher)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search.fit(NOISE, COINS)
    (warning,) = caught
    assert "vacuous for every candidate" in str(warning.message)
    assert warning.filename == __file__
    assert search.certificate_.vacuous


def test_a_search_says_that_its_bound_applies_to_no_candidate():
    search = sm.BoundSearch(sm.MaxMarginSVC(), {"C": [1, 10]}, bound=sm.bound_gibbs)
    with pytest.raises(BoundNotApplicableError, match=r"applies to no candidate.*no posterior"):
        search.fit(NOISE, COINS)


@pytest.mark.parametrize(
    ("scorers", "last_line"),
    [
        ([sm.bound_rademacher, sm.bound_gibbs], "Every bound that applies is vacuous for Max"),
        ([sm.bound_gibbs], "No bound asked for applies"),
        ([sm.bound_rademacher, sm.bound_test_set], "bound_test_set"),
    ],
)
def test_a_table_says_when_no_bound_says_anything(scorers, last_line):
    table = sm.compare_bounds(sm.MaxMarginSVC(gamma=0.1), NOISE, COINS, cv=2, bounds=scorers)
    assert last_line in str(table).splitlines()[-1]
