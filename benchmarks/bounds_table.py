"""Measure how tight the bounds are.

The three classifiers are fitted on each data set, and every bound that applies is printed in its
sharp form, beside the test error. A perceptron that tells MNIST's digit 0 from the rest is then
certified. The results are in docs/measurements/bounds.md.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import sklearn_margins as sm
from sklearn_margins.exceptions import BoundNotApplicableError

from ._data import LARGE, SMALL, load, parser
from ._report import print_header, print_row

# The cummerbund is left out: no pole is known in advance for these sets.
BOUNDS = {
    "Test set": sm.bound_test_set,
    "Stable": sm.bound_stable_compression,
    "Compr.": sm.bound_compression,
    "Sparsity": sm.bound_margin_sparsity,
    "PAC-Bayes": sm.bound_pac_bayes,
    "PB with X": sm.bound_pac_bayes,
    "Radem.": sm.bound_rademacher,
    "PB margin": sm.bound_pac_bayes_margin,
    "Covering": sm.bound_covering,
    "Empirical": sm.bound_empirical_covering,
    "Gibbs": sm.bound_gibbs,
    "Egalit.": sm.bound_egalitarian,
    "LOO": sm.bound_leave_one_out,
}
# These columns are given the training samples, and the others the test samples.
WITH_TRAINING_SAMPLES = ("PB with X", "Empirical")
BAYES_POINT_ROWS = 1000


def load_rigorously(name, folder, n_train):
    """Standardise on a tenth of the training rows and then drop them, so that no bound is void."""
    if name == "mnist":
        return load(name, folder, n_train)
    X, y, X_test, y_test = load(name, folder, scale=False)
    apart, rest = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 10])
    centre, spread, rest = X[apart].mean(axis=0), X[apart].std(axis=0), rest[:n_train]
    spread[spread == 0] = 1
    return (X[rest] - centre) / spread, y[rest], (X_test - centre) / spread, y_test


def cell(function, *arguments):
    try:
        value = function(*arguments)
    except BoundNotApplicableError:
        return ""
    return f"{100 * value:.1f}" if value < 1 else "≥100"


def sharp(scorer, model, X, y):
    return -scorer.with_options(sharp=True)(model, X, y)


def transductive(model, X, X_test):
    return sm.certify(model, X_train=X, X_unlabeled=X_test).bound


def print_set(name, folder, n_train):
    X, y, X_test, y_test = load_rigorously(name, folder, n_train)
    gamma = 0.02 if name == "mnist" else 1 / X.shape[1]
    models = {
        "SVM": (sm.MaxMarginSVC(C=10, gamma=gamma, cache_size=1000), len(y)),
        "perceptron": (
            sm.KernelPerceptronClassifier(gamma=gamma, noise=0, max_iter=50, random_state=0),
            len(y),
        ),
        "Bayes point": (sm.BayesPointClassifier(gamma=gamma), min(len(y), BAYES_POINT_ROWS)),
    }
    for title, (model, n_rows) in models.items():
        train, test = (X[:n_rows], y[:n_rows]), (X_test, y_test)
        model.fit(*train)
        error = f"{-100 * sm.neg_error(model, X_test, y_test):.1f}"
        cells = [
            cell(sharp, scorer, model, *(train if column in WITH_TRAINING_SAMPLES else test))
            for column, scorer in BOUNDS.items()
        ]
        cells.append(cell(transductive, model, train[0], X_test))
        print_row([name, title, n_rows, error, *cells])


def print_mnist_zero(folder):
    X, y, X_test, y_test = load("mnist", folder)
    model = sm.KernelPerceptronClassifier(
        kernel="poly", degree=4, gamma=1, coef0=1, fit_intercept=False, noise=0, shuffle=False
    ).fit(X, y == 0)
    print(
        f"\nMNIST, 0 against the rest: test error {-sm.neg_error(model, X_test, y_test == 0):.2%}"
    )
    print(f"Classical compression bound {-sm.bound_compression(model):.2%}")
    print(sm.certify(model))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="*", default=LARGE + SMALL)
    arguments.add_argument("--rows", type=int, help="the most training rows")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the bounds cover a preset limit on epochs
    print_header("Set", "Model", "m", "Test error", *BOUNDS, "Transd.")
    for name in options.sets:
        print_set(name, options.data, options.rows)
    if "mnist" in options.sets:
        print_mnist_zero(options.data)


if __name__ == "__main__":
    main()
