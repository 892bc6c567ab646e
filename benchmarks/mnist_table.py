"""Reproduce the published table of the perceptron and the SVM on MNIST.

Each digit is fitted against the rest, with the kernel (x·z + 1)⁴ on pixels divided by 255. The
perceptron takes the samples in the order of the file. Errors and bounds are in percent, and each
bound is on one digit's problem, at δ = 0.05. The results are in docs/measurements/accuracy.md.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sklearn_margins import KernelPerceptronClassifier, MaxMarginSVC, bounds

from ._data import Split, load, parser
from ._report import print_header, print_machine, print_row, timed

KERNEL: dict[str, Any] = {"kernel": "poly", "degree": 4, "gamma": 1.0, "coef0": 1.0}
PUBLISHED_ROWS = 60_000

# Errors and sizes are Freund and Schapire's. Digit 3's perceptron is in print with 1152
# support vectors, but its bound is that of 1512.
PUBLISHED_PERCEPTRON = {
    "Test error": (0.2, 0.2, 0.4, 0.4, 0.4, 0.4, 0.4, 0.5, 0.6, 0.7),
    "Support vectors": (740, 643, 1168, 1512, 1078, 1277, 823, 1103, 1856, 1920),
    "Mistakes": (844, 843, 1345, 1811, 1222, 1497, 960, 1323, 2326, 2367),
    "Classical bound": (6.7, 6.0, 9.8, 12.0, 9.2, 10.5, 7.4, 9.4, 14.3, 14.6),
}
PUBLISHED_SVM = {
    "Test error": (0.2, 0.1, 0.4, 0.4, 0.4, 0.5, 0.3, 0.4, 0.5, 0.6),
    "Support vectors": (1379, 989, 1958, 1900, 1224, 2024, 1527, 2064, 2332, 2765),
    "Classical bound": (11.2, 8.6, 14.9, 14.5, 10.2, 15.3, 12.2, 15.5, 17.1, 19.6),
}


def models() -> dict[str, tuple[Any, dict[str, Any]]]:
    shared: dict[str, Any] = KERNEL | {"fit_intercept": False, "noise": 0, "shuffle": False}
    return {
        "Unnormalised perceptron": (
            KernelPerceptronClassifier(normalize_updates=False, **shared),
            PUBLISHED_PERCEPTRON,
        ),
        "Normalised perceptron": (KernelPerceptronClassifier(**shared), PUBLISHED_PERCEPTRON),
        # The kernel's values are so large that no multiplier reaches C=1: the margin is hard.
        "SVM": (MaxMarginSVC(multi_class="ovr", **KERNEL), PUBLISHED_SVM),
        "SVM, normalised kernel": (
            MaxMarginSVC(C=np.inf, multi_class="ovr", normalize_kernel=True, **KERNEL),
            PUBLISHED_SVM,
        ),
    }


def percent(values: Iterable[float]) -> list[str]:
    return [f"{100 * value:.2f}" for value in values]


def figures(model: Any, data: Split) -> dict[str, Any]:
    """A row of the table for each name."""
    m, signs = len(data.y), _signs(data.y_test)
    kept = np.zeros((m, len(model.classes_)), bool)
    kept[model.support_] = model.dual_coef_.T != 0
    wrong = model.margins_ <= 0
    sizes, n_errors = kept.sum(axis=0).tolist(), (wrong & ~kept).sum(axis=0).tolist()
    rows = {
        "Test error": percent(np.mean(signs * model.decision_function(data.X_test) <= 0, axis=0)),
        "Support vectors": sizes,
    }
    if isinstance(model, MaxMarginSVC):
        stable = kept | (model.decision_function(data.X) * _signs(data.y) <= 1 + model.tol)
    else:
        stable, rows["Mistakes"] = kept | wrong, model.n_mistakes_
    for name, sharp in {"Classical bound": False, "Sharp bound": True}.items():
        rows[name] = percent(
            bounds.compression(m, d, k, sharp=sharp) for d, k in zip(sizes, n_errors, strict=True)
        )
    rows["Stable bound"] = percent(bounds.stable_compression(m, int(d)) for d in stable.sum(axis=0))
    return rows


def _signs(digits: Any) -> Any:
    return np.where(digits[:, None] == np.arange(10), 1, -1)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, help="train on the first so many rows only")
    options = arguments.parse_args()
    data = load("mnist", options.data, options.rows)
    print_machine()

    summary = []
    for name, (model, published) in models().items():
        model.fit(data.X[:6000], data.y[:6000])  # compile before the clock starts
        _, seconds = timed(lambda model=model: model.fit(data.X, data.y), repeats=3)
        print_header(name, *map(str, range(10)))
        for title, ours in figures(model, data).items():
            if title in published:
                print_row([f"{title}, published", *map(str, published[title])])
            print_row([title, *ours])
        from_sizes = (bounds.compression(PUBLISHED_ROWS, d) for d in published["Support vectors"])
        print_row(["Classical bound from the published sizes", *percent(from_sizes)])
        error = 1 - model.score(data.X_test, data.y_test)
        summary.append([name, *percent([error]), len(model.support_), seconds])

    print_header(f"{len(data.y):,} rows", "Ten-class error", "Support vectors", "Fit (s)")
    for row in summary:
        print_row(row)


if __name__ == "__main__":
    main()
