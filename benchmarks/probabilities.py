"""Compare the log loss of MaxMarginSVC(probability=True) with SVC's, on generated data.

The cases vary the kernel, C, the number of classes, how far apart they are and how rare one is.
The first table lists those in which we do worst, and the second has many small classes. The
results are in docs/measurements/accuracy.md.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from sklearn_margins import MaxMarginSVC

from ._data import Split
from ._report import print_header, print_machine, print_row

KERNELS = ("rbf", "linear")
CLASS_COUNTS = (2, 3, 10)
RAREST_SHARES = (None, 0.05, 0.01)  # None: all classes are equally common
CS = (0.01, 0.1, 1, 10, 100)
SEPARATIONS = (0.4, 1.0)
ALLOWED_EXCESS = 0.005
N_TEST = 3000
#: The number of classes, the training samples in each, and how far apart their centres are.
SMALL_CLASSES = ((20, 5, 0.5), (40, 10, 0.25), (40, 10, 0.4), (60, 10, 0.4), (60, 6, 0.7))


class Case(NamedTuple):
    kernel: str
    n_classes: int
    rarest_share: float | None
    C: float
    separation: float


def generate(case: Case, n_train: int, seed: int) -> Split:
    """Gaussian classes in five dimensions, of which the last class may be rare."""
    random = np.random.default_rng(seed)
    shares = np.full(case.n_classes, 1 / case.n_classes)
    if case.rarest_share:
        shares[:-1], shares[-1] = (1 - case.rarest_share) / (case.n_classes - 1), case.rarest_share
    y = random.choice(case.n_classes, n_train + N_TEST, p=shares)
    y[: case.n_classes] = np.arange(case.n_classes)
    centres = case.separation * random.normal(size=(case.n_classes, 5))
    X = centres[y] + random.normal(size=(len(y), 5))
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def generate_small_classes(n_classes: int, size: int, separation: float, seed: int) -> Split:
    """Gaussian classes in 100 dimensions, with ``size`` training samples each."""
    random, n_train = np.random.default_rng(seed), n_classes * size
    y = np.arange(n_train + N_TEST) % n_classes
    X = separation * random.normal(size=(n_classes, 100))[y] + random.normal(size=(len(y), 100))
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def log_losses(kind: Any, case: Case, data: Split, n_seeds: int) -> np.ndarray:
    """The test log loss for each seed of the folds."""
    losses = []
    for seed in range(n_seeds):
        model = kind(kernel=case.kernel, C=case.C, probability=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            probabilities = model.fit(data.X, data.y).predict_proba(data.X_test)
        losses.append(log_loss(data.y_test, probabilities, labels=model.classes_))
    return np.array(losses)


def excess(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How much worse our mean is than SVC's, beyond the spread between SVC's own seeds."""
    return float(ours.mean() - theirs.mean() - np.ptp(theirs))


def sweep(n_train: int, n_seeds: int, seed: int) -> Iterator[tuple[Case, np.ndarray, np.ndarray]]:
    cases = product(KERNELS, CLASS_COUNTS, RAREST_SHARES, CS, SEPARATIONS)
    for number, case in enumerate(map(Case._make, cases)):
        data = generate(case, n_train, 1000 * seed + number)
        ours, theirs = (log_losses(kind, case, data, n_seeds) for kind in (MaxMarginSVC, SVC))
        yield case, ours, theirs


def compare_on_small_classes(n_seeds: int, seed: int) -> None:
    print_header("classes", "samples in each", "separation", "log loss", "SVC's")
    for n_classes, size, separation in SMALL_CLASSES:
        data = generate_small_classes(n_classes, size, separation, seed)
        case = Case("rbf", n_classes, None, 10, separation)
        losses = (log_losses(kind, case, data, n_seeds).mean() for kind in (MaxMarginSVC, SVC))
        print_row([n_classes, size, separation, *(f"{loss:.2f}" for loss in losses)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000, help="training samples in each case")
    parser.add_argument("--seeds", type=int, default=3, help="seeds of the folds in each case")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the data")
    arguments = parser.parse_args()
    print_machine()
    results = list(sweep(arguments.samples, arguments.seeds, arguments.seed))
    results.sort(key=lambda result: -excess(*result[1:]))

    print_header(*Case._fields, "log loss", "SVC's", "SVC's spread", "excess")
    for case, ours, theirs in results[:8]:
        figures = ours.mean(), theirs.mean(), np.ptp(theirs), excess(ours, theirs)
        print_row([*case, *(f"{figure:.4f}" for figure in figures)])
    n_worse = sum(excess(ours, theirs) > ALLOWED_EXCESS for _, ours, theirs in results)
    difference = np.mean([ours.mean() - theirs.mean() for _, ours, theirs in results])
    print(f"\nThese are the worst of {len(results)} cases.", end=" ")
    print(f"{n_worse} exceed {ALLOWED_EXCESS}. The mean difference is {difference:+.4f}.")
    compare_on_small_classes(arguments.seeds, arguments.seed)


if __name__ == "__main__":
    main()
