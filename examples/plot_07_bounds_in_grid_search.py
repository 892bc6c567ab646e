"""
Bounds in GridSearchCV
======================

Cross-validation estimates a classifier's error on new samples, whereas a *bound* is a proven upper
limit on that error. Every bound in this package is a scorer, so it goes wherever scikit-learn takes
``scoring=``. This lesson puts the estimate and the bounds side by side.
"""

# %%
# A bound assumes that the samples were drawn independently. The default folds are stratified, which
# breaks that assumption, so we pass shuffled ones. We give ``gamma`` as numbers, since a bound has
# to pay for a value that is computed from the samples, as ``"scale"`` is.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

from sklearn_margins import (
    BoundCurveDisplay,
    MarginBoundaryDisplay,
    MaxMarginSVC,
    bound_compression,
    bound_pac_bayes,
    bound_stable_compression,
    certify,
    make_bounded_pipeline,
    neg_error,
)

population = make_moons(20_000, noise=0.17, random_state=0)
X, y = resample(*population, n_samples=600, random_state=0)

gammas = [0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
folds = KFold(5, shuffle=True, random_state=0)
scoring = {"error": neg_error, "stable": bound_stable_compression, "pac_bayes": bound_pac_bayes}
search = GridSearchCV(
    MaxMarginSVC(C=30),
    {"gamma": gammas},
    scoring=scoring,
    refit="stable",
    cv=folds,
    error_score="raise",
).fit(X, y)

# Scores are negated, so that greater is better.
table = {name: -search.cv_results_[f"mean_test_{name}"] for name in scoring}
print(pd.DataFrame(table, index=pd.Index(gammas, name="gamma")).round(3))

# %%
# Against a parameter
# -------------------
# The two compression bounds grow with the number of support vectors. A kernel that is too wide
# needs many, because it makes many errors. One that is too narrow needs many, because it memorises
# the samples. The lowest bound lies in between, where the error is low too.

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
MarginBoundaryDisplay.from_estimator(search.best_estimator_, X, y, ax=left)
left.set_title(f"The SVM with the least bound: gamma = {search.best_params_['gamma']}")

bounds = [bound_compression, bound_pac_bayes, bound_stable_compression]
BoundCurveDisplay.from_estimator(
    search.estimator,
    X,
    y,
    param_name="gamma",
    param_range=gammas,
    bounds=bounds,
    cv=folds,
    ax=right,
)
_ = right.set_title("Proven bounds beside cross-validated error")

# %%
# A fold's bound covers only that fold's model. Neither the mean of those bounds nor ``best_score_``
# covers the model that was refitted on all the samples. :func:`~sklearn_margins.certify` does cover
# it, and allows for its having been chosen among eight candidates.

print(certify(search))
print(f"Its error on the whole population is {-neg_error(search, *population):.2%}")

# %%
# Behind a scaler
# ---------------
# A scaler learns more numbers from the samples than a bound can pay for. So build the model with
# :func:`~sklearn_margins.make_bounded_pipeline` in place of ``make_pipeline``. It fits the scaler
# and ``gamma="scale"`` to a fifth of the samples, which the bounds then do not count.

pipeline = make_bounded_pipeline(StandardScaler(), MaxMarginSVC())
grid = {"maxmarginsvc__C": [1, 10, 100]}
scaled = GridSearchCV(pipeline, grid, scoring=bound_stable_compression, cv=folds).fit(X, y)
print(certify(scaled))

# %%
# Against the number of samples
# -----------------------------
# The bounds keep falling as samples are added, long after the error has levelled off.

X, y = resample(*population, n_samples=3000, random_state=1)
BoundCurveDisplay.from_estimator(
    MaxMarginSVC(C=30, gamma=1), X, y, train_sizes=[30, 60, 150, 400, 1000, 2400], bounds=bounds
)
plt.show()
