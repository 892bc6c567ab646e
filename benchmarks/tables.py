"""``kernel="auto"`` on tables, beside boosting and a tuned RBF SVM.

Each split draws at most 5,000 training samples and 8,000 test samples at random, and standardises
the features. The figures are errors in percent, or for a regression the RMSE.
"""

import numpy as np
from scipy.stats import gmean, loguniform
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_margins import SVRCV, MaxMarginSVCCV

from ._data import Split, load, parser
from ._report import print_header, print_machine, print_row, timed

CLASSIFICATIONS = ("magic", "spam", "pima", "heart", "churn", "flights")
REGRESSIONS = ("diamonds", "concrete")
MOST_TRAINING, MOST_TEST, N_NOISE = 5000, 8000, 40
BOOSTING_SPACE = {
    "learning_rate": loguniform(0.02, 0.3),
    "max_leaf_nodes": [4, 8, 16, 32, 64],
    "min_samples_leaf": [5, 10, 20, 40],
    "max_iter": [100, 300],
    "l2_regularization": [0, 1, 10],
}


def draw(whole, seed, n_noise=0):
    rng = np.random.default_rng(seed)
    X, y = np.vstack([whole.X, whole.X_test]), np.r_[whole.y, whole.y_test]
    n_training = min(MOST_TRAINING, len(whole.y))
    rows = rng.permutation(len(y))[: n_training + MOST_TEST]
    X, y = np.hstack([X[rows], rng.normal(size=(len(rows), n_noise))]), y[rows]
    X = StandardScaler().fit(X[:n_training]).transform(X)
    return Split(X[:n_training], y[:n_training], X[n_training:], y[n_training:])


def measure(model, split, is_regression):
    """The error, and the seconds of the fit."""
    _, seconds = timed(lambda: model.fit(split.X, split.y))
    predictions = model.predict(split.X_test)
    if is_regression:
        return root_mean_squared_error(split.y_test, predictions), seconds
    return 100 * np.mean(predictions != split.y_test), seconds


def rivals(split, is_regression):
    boosting = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    grid = {"C": np.logspace(-1, 3, 5), "gamma": 4.0 ** np.arange(-2, 3) / split.X.shape[1]}
    return {
        "auto": (SVRCV if is_regression else MaxMarginSVCCV)(kernel="auto", n_jobs=2),
        "boosting": boosting(random_state=0),
        "tuned boosting": RandomizedSearchCV(
            boosting(random_state=0), BOOSTING_SPACE, n_iter=15, cv=3, n_jobs=2, random_state=0
        ),
        # scikit-learn's SVR would take hours, and SVRCV's grid gives the same models.
        "tuned RBF": SVRCV(n_jobs=2) if is_regression else GridSearchCV(SVC(), grid, n_jobs=2),
    }


def compare(names, folder, seeds):
    """Sets × rivals × (error, seconds), as means over the splits."""
    table = []
    for name in names:
        whole, is_regression, runs = load(name, folder, scale=False), name in REGRESSIONS, []
        for split in (draw(whole, seed) for seed in seeds):
            models = rivals(split, is_regression).values()
            runs.append([measure(model, split, is_regression) for model in models])
        table.append(np.mean(runs, axis=0))
        errors, seconds = table[-1].T
        print_row([name, *(f"{error:.4g}" for error in errors), *seconds, seconds[0] / seconds[3]])
    return np.array(table)


def with_noise(folder, seeds):
    whole = load("magic", folder, scale=False)
    n_real = whole.X.shape[1]
    print_header("Split", "auto", "boosting", "Ranks of the real features")
    for seed in seeds:
        split = draw(whole, seed, N_NOISE)
        models = [MaxMarginSVCCV(kernel="auto"), HistGradientBoostingClassifier(random_state=0)]
        errors = [f"{measure(model, split, False)[0]:.4g}" for model in models]
        ranks = np.argsort(np.argsort(-models[0].feature_importances_))[:n_real] + 1
        print_row([seed, *errors, ranks.tolist()])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--splits", type=int, default=5)
    options = arguments.parse_args()
    seeds = range(options.splits)
    print_machine()
    warm_up = draw(load("magic", options.data), 0)
    for is_regression in (False, True):
        for model in rivals(warm_up, is_regression).values():
            model.fit(warm_up.X[:800], warm_up.y[:800])

    titles = list(rivals(warm_up, False))
    print_header("Set", *titles, *(f"{title} (s)" for title in titles), "auto / tuned RBF (time)")
    errors, seconds = compare(CLASSIFICATIONS, options.data, seeds).transpose(2, 0, 1)
    means = (f"{mean:.4g}" for mean in errors.mean(axis=0))
    print_row(["Mean", *means, *[""] * len(titles), gmean(seconds[:, 0] / seconds[:, 3])])
    errors = compare(REGRESSIONS, options.data, seeds)[:, :, 0]
    print_row(["Mean, relative to boosting", *(errors / errors[:, [1]]).mean(axis=0)])
    with_noise(options.data, seeds)


if __name__ == "__main__":
    main()
