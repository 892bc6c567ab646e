"""What a set risk costs on real data: the width of intervals, and the samples that are declined.

It needs ``pip install mapie``. MAPIE gets the regressor that ``CertifiedRegressor`` fitted, and the
samples that it held out. Its promise holds on average over training sets, and ours with confidence
1 - δ, so at the same level it takes a smaller residual. "Same rank" sets its level so that it takes
the residual that we do.
"""

import numpy as np
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import SplitConformalRegressor
from scipy.stats import binom
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.model_selection import train_test_split

from sklearn_margins import (
    CertifiedClassifier,
    CertifiedDetector,
    CertifiedRegressor,
    MaxMarginSVC,
    svm,
)

from ._data import load, parser
from ._report import print_header, print_row

COVERAGE, DELTA, TARGET_ALARMS = 0.9, 0.05, 0.01


def resplit(split, seed):
    X, y = np.vstack([split.X, split.X_test]), np.r_[split.y, split.y_test]
    return train_test_split(X, y, test_size=len(split.y_test), random_state=seed)


def intervals(split, seed):
    """By method: the mean width, the coverage, and that of the worst fifth by prediction."""
    X, X_test, y, y_test = resplit(split, seed)
    options = {"coverage": COVERAGE, "delta": DELTA, "random_state": seed}
    ours = {
        title: CertifiedRegressor(HistGradientBoostingRegressor(), width=width, **options).fit(X, y)
        for title, width in (("Ours", "auto"), ("Ours, constant", "constant"))
    }
    found = {title: model.predict_interval(X_test) for title, model in ours.items()}
    fitted, rows = ours["Ours"].estimator_, ours["Ours"].held_out_rows_
    n_outside = binom.ppf(DELTA, len(rows), 1 - COVERAGE) - 1
    same_rank = (len(rows) - n_outside - 0.5) / (len(rows) + 1)
    for title, level, score in (
        ("MAPIE", COVERAGE, "absolute"),
        ("MAPIE, normalised", COVERAGE, ResidualNormalisedScore(random_state=seed)),
        ("MAPIE, same rank", same_rank, "absolute"),
    ):
        peer = SplitConformalRegressor(fitted, confidence_level=level, conformity_score=score)
        found[title] = peer.conformalize(X[rows], y[rows]).predict_interval(X_test)[1][:, :, 0]
    fifths = np.array_split(np.argsort(fitted.predict(X_test)), 5)
    figures = {}
    for title, (lower, upper) in ((title, ends.T) for title, ends in found.items()):
        is_inside = (lower <= y_test) & (y_test <= upper)
        worst = min(is_inside[fifth].mean() for fifth in fifths)
        figures[title] = np.mean(upper - lower), is_inside.mean(), worst
    return figures


def abstention(split, seed):
    """With a target of half the error that the SVM has when it is fitted on all the samples."""
    X, X_test, y, y_test = resplit(split, seed)
    machine = MaxMarginSVC(C=10)
    error = 1 - machine.fit(X, y).score(X_test, y_test)
    model = CertifiedClassifier(machine, DELTA, target=error / 2, random_state=seed).fit(X, y)
    answered = model.accepts(X_test)
    is_wrong = model.predict(X_test) != y_test
    return error, error / 2, is_wrong[answered].mean(), answered.mean(), model.tradeoff_.bound


def alarms(split, detector, seed):
    """The commonest class is ordinary, and all the others are outliers."""
    X, X_test, y, y_test = resplit(split, seed)
    ordinary = np.bincount(y).argmax()
    model = CertifiedDetector(detector, target=TARGET_ALARMS, delta=DELTA, random_state=seed)
    is_alarm = model.fit(X[y == ordinary]).predict(X_test) == -1
    return is_alarm[y_test == ordinary].mean(), is_alarm[y_test != ordinary].mean()


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=20)
    options = arguments.parse_args()
    seeds = range(options.repeats)

    print_header("Set", "Method", "Mean width", "Coverage", "Worst fifth", "Splits below the level")
    diamonds, concrete = (load(name, options.data) for name in ("diamonds", "concrete"))
    prices = diamonds._replace(y=np.exp(diamonds.y), y_test=np.exp(diamonds.y_test))
    sets = {"diamonds, log price": diamonds, "diamonds, price": prices, "concrete": concrete}
    for name, split in sets.items():
        runs = [intervals(split, seed) for seed in seeds]
        for title in runs[0]:
            figures = np.array([run[title] for run in runs])
            # An outlying cell gives MAPIE's normalised intervals a width of 1e35 in a few splits.
            width, shares = np.median(figures[:, 0]), figures[:, 1:].mean(axis=0)
            print_row([name, title, f"{width:.5g}", *shares, np.sum(figures[:, 1] < COVERAGE)])

    print_header("Set", "Error", "Target", "Error if answered", "Answered", "Proven", "Least")
    for name in ("letter", "magic"):
        split = load(name, options.data)
        figures = np.array([abstention(split, seed) for seed in seeds])
        print_row([name, *figures.mean(axis=0), figures[:, 3].min()])

    print_header("Set", "Detector", "False alarms", "Outliers found")
    split = load("shuttle", options.data)
    for detector in (svm.OneClassSVM(nu=TARGET_ALARMS), IsolationForest()):
        figures = np.array([alarms(split, detector, seed) for seed in seeds])
        print_row(["shuttle", type(detector).__name__, *figures.mean(axis=0)])


if __name__ == "__main__":
    main()
