"""Measure the Bayes point machine's accuracy and speed.

By default it is compared with SVC and GaussianProcessClassifier on five small data sets. Its fit
on a core is also compared with that on the whole matrix, on parts of the large sets. With
--large, it is fitted alone on whole large sets. The results are in docs/measurements/accuracy.md
and docs/measurements/speed.md.
"""

import resource
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_margins import BayesPointClassifier, MaxMarginSVC
from sklearn_margins.exceptions import NotSeparableError

from ._data import LARGE, SMALL, Split, load, parser
from ._report import print_header, print_machine, print_row, timed

NAMES = (*SMALL, "banana")
N_SPLITS, MOST_ROWS = 10, 1000
QUARTIC = {"kernel": "poly", "degree": 4, "gamma": 1.0, "coef0": 1.0}


def splits(name: str, folder: Path | None) -> Iterator[Split]:
    """60% to train and 40% to test, of at most 1,000 rows, standardised on the training part."""
    data = load(name, folder, scale=False)
    X = np.vstack([data.X, data.X_test])[:MOST_ROWS]
    y = np.concatenate([data.y, data.y_test])[:MOST_ROWS]
    for train, test in ShuffleSplit(N_SPLITS, test_size=0.4, random_state=0).split(X):
        scaler = StandardScaler().fit(X[train])
        yield Split(scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test])


def tuned_svc(widths: list[float]) -> Callable[[Split], Any]:
    """Five-fold cross-validation chooses C, and gamma among these multiples of its default."""

    def fit(data: Split) -> Any:
        grid = {"C": [0.1, 1, 10, 100], "gamma": np.array(widths) / data.X.shape[1] / data.X.var()}
        return GridSearchCV(SVC(), grid, cv=5).fit(data.X, data.y)

    return fit


def gaussian_process(data: Split) -> Any:
    """Its amplitude and length scale are optimised, starting from SVC's default width."""
    kernel = ConstantKernel() * RBF(np.sqrt(data.X.shape[1] / 2))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessClassifier(kernel).fit(data.X, data.y)


def fitter(model: Any) -> Callable[[Split], Any]:
    return lambda data: model.fit(data.X, data.y)


def measure(fit: Callable[[Split], Any], data: Split) -> tuple[float, float]:
    """The test error in %, and the log loss. NaN for what the model cannot give."""
    try:
        model = fit(data)
    except NotSeparableError:
        return np.nan, np.nan
    error = 100 * np.mean(model.predict(data.X_test) != data.y_test)
    if not hasattr(model, "predict_proba"):
        return error, np.nan
    known = np.isin(data.y_test, model.classes_)  # A subset may lack a rare class.
    probabilities = model.predict_proba(data.X_test[known])
    return error, log_loss(data.y_test[known], probabilities, labels=model.classes_)


def accuracy(folder: Path | None) -> None:
    fits = {
        "Bayes point": fitter(BayesPointClassifier()),
        'Bayes point, gamma="evidence"': fitter(BayesPointClassifier(gamma="evidence")),
        "SVC": fitter(SVC()),
        "SVC, C tuned": tuned_svc([1]),
        "SVC, C and gamma tuned": tuned_svc([0.25, 1, 4]),
        "Gaussian process": gaussian_process,
    }
    print_header("Test error % (log loss)", *NAMES, "mean")
    for title, fit in fits.items():
        means = [np.mean([measure(fit, data) for data in splits(n, folder)], 0) for n in NAMES]
        cells = [
            f"{error:.2f}" + ("" if np.isnan(loss) else f" ({loss:.3f})")
            for error, loss in [*means, np.mean(means, axis=0)]
        ]
        print_row([title, *cells])


def hard_margin(folder: Path | None) -> None:
    """Over the splits that both can separate in float64."""
    fits = fitter(BayesPointClassifier(noise=0)), fitter(MaxMarginSVC(C=np.inf))
    print_header("Test error %", "splits", "hard Bayes point", "hard-margin SVM", "difference")
    for name in NAMES:
        errors = np.array(
            [[measure(fit, data)[0] for fit in fits] for data in splits(name, folder)]
        )
        errors = errors[~np.isnan(errors).any(axis=1)]
        if len(errors) < 2:
            print_row([name, len(errors), "", "", ""])
            continue
        gaps = errors[:, 0] - errors[:, 1]
        gap = f"{gaps.mean():+.2f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.2f}"
        print_row([name, len(errors), *(f"{mean:.2f}" for mean in errors.mean(axis=0)), gap])


def timing(folder: Path | None) -> None:
    fits = fitter(BayesPointClassifier()), gaussian_process

    def seconds(fit: Callable[[Split], Any], name: str) -> float:
        all_data = list(splits(name, folder))
        return timed(lambda: [fit(data).predict_proba(data.X_test) for data in all_data])[1]

    seconds(fits[0], "sonar")  # compiles
    print_header(
        "Seconds to fit and predict ten splits", "Bayes point", "Gaussian process", "ratio"
    )
    totals = np.zeros(2)
    for name in NAMES:
        ours, theirs = (seconds(fit, name) for fit in fits)
        totals += ours, theirs
        print_row([name, ours, theirs, ours / theirs])
    print_row(["all", *totals, totals[0] / totals[1]])
    digits = load_digits(return_X_y=True)
    print(
        f"\nA fit to digits takes {timed(lambda: BayesPointClassifier().fit(*digits), 3)[1]:.2g} s."
    )


def core(folder: Path | None) -> None:
    """On the fewest samples for which the default takes a core. Smaller sets are skipped."""
    print_header(
        "Data",
        "samples",
        "rank correlation of latent_std",
        "its median ratio",
        "error % (log loss), core",
        "whole matrix",
        "× faster",
    )
    for name in LARGE:
        data = load(name, folder)
        n_classes = len(np.unique(data.y))
        n_samples = int(1.05 * 4000 / (n_classes if n_classes > 2 else 1) ** (1 / 3))
        some = np.random.default_rng(0).permutation(len(data.y))[:n_samples]
        data = Split(data.X[some], data.y[some], data.X_test[:2000], data.y_test[:2000])
        models = BayesPointClassifier(), BayesPointClassifier(solver="ep")
        times = [timed(partial(fitter(model), data), 3, 3.0)[1] for model in models]
        if hasattr(models[0], "sample_posterior"):
            continue
        rough, exact = (
            model.latent_std(data.X_test).reshape(len(data.y_test), -1) for model in models
        )
        correlation = np.mean([spearmanr(a, b)[0] for a, b in zip(rough.T, exact.T, strict=True)])
        scores = ["{:.2f} ({:.3f})".format(*measure(lambda _, m=m: m, data)) for m in models]
        ratio = np.median(rough / exact)
        print_row([name, len(some), correlation, ratio, *scores, times[1] / times[0]])


def large(folder: Path | None, names: list[str], kernel: dict[str, Any]) -> None:
    """The default fit. The peak is the process's so far, data included."""
    print_header("Data", "rows", "solver", "test error %", "log loss", "fit, s", "peak, GB")
    for name in names:
        data, model = load(name, folder), BayesPointClassifier(random_state=0, **kernel)
        seconds = timed(lambda: model.fit(data.X, data.y))[1]  # noqa: B023
        error, loss = measure(lambda _: model, data)  # noqa: B023
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 2**30 if sys.platform == "darwin" else 2**20
        print_row([name, len(data.y), model.solver_, error, loss, seconds, peak])


def main() -> None:
    parts = {"accuracy": accuracy, "hard": hard_margin, "timing": timing, "core": core}
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=parts, help="run one part of the comparison")
    arguments.add_argument("--large", nargs="+", choices=LARGE, help="fit these sets instead")
    arguments.add_argument("--quartic", action="store_true", help="with --large: (x·z + 1)⁴")
    options = arguments.parse_args()
    print_machine()
    if options.large:
        large(options.data, options.large, QUARTIC if options.quartic else {})
        return
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.data)


if __name__ == "__main__":
    main()
