"""Check the proved compression sets of the five SVMs against exact optima, and on real data.

Each trial draws a small problem, finds its optimum to forty digits, and compares the samples that
this optimum depends on with the proved set of a fit at each tol. With --data, it also compares the
proved count on the large sets with the samples on or inside the margin of a very fine fit. The
results are in docs/measurements/bounds.md.
"""

import sys
import warnings
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification, make_moons

from sklearn_margins import MaxMarginSVC, svm
from sklearn_margins._core.compression import Compression, Counts
from sklearn_margins._core.margins import Margins
from sklearn_margins._estimators.base import evidence_of, threads_of

from . import _data
from ._exact import Dual, exact, needed_samples
from ._report import print_header, print_row, timed

KINDS = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM)
TOLS = (0.1, 1e-3, 1e-7)
FINE_TOL, ON_THE_MARGIN = 1e-9, 1e-7


class Trial(NamedTuple):
    is_proved: bool
    n_missed: int  #: samples that the exact optimum depends on, and the proved set lacks
    n_outside: int  #: other samples that the fitted model gets wrong, or leaves out of its region
    n_needless: int  #: samples in the set that the exact optimum does not depend on


def draw_problem(seed: int) -> tuple[Any, Any, Any]:
    """X, y and an estimator. Features may be tied, unscaled or heavy-tailed, and a class rare."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    n = int(random.choice([20, 40, 80, 160]))
    if (shape := random.integers(3)) == 0:
        X, y = make_moons(n, noise=random.choice([0.05, 0.2]), random_state=seed)
    elif shape == 1:
        weights, separation = [random.choice([0.5, 0.8])], random.choice([1, 3])
        X, y = make_classification(n, 5, weights=weights, class_sep=separation, random_state=seed)
    else:
        y = random.permutation(n) % 2
        X = random.standard_t(random.choice([2, 30]), size=(n, int(random.choice([1, 2, 6]))))
        X[:, 0] += y * random.choice([2, 6, 12])
    if random.random() < 0.25:
        X *= 10 ** random.uniform(-1, 1, X.shape[1])
    if kind in (svm.SVR, svm.NuSVR):
        y = np.sin(X[:, 0]) + y + random.choice([0.02, 0.3]) * random.normal(size=n)
    if random.random() < 0.3:
        X, y = X.round(1 if X.std() < 2 else 0), y.round(1)
    parameters = {
        "kernel": str(random.choice(["rbf", "rbf", "linear", "poly"])),
        "gamma": 10 ** random.uniform(-1.5, 0.5) / (X.shape[1] * X.var()),
        "coef0": 1,
        "C": 10 ** random.uniform(-2, 2.5),
        "nu": float(random.choice([0.1, 0.25, 0.3 * random.random() + 0.02])),
        "epsilon": float(random.choice([0.1, 0.5])),
    }
    model = kind()
    return X, y, model.set_params(**{k: v for k, v in parameters.items() if k in vars(model)})


def dual_of(model: Any, y: Any) -> tuple[Dual, Any]:
    """The textbook dual of a fitted model, and its coefficients as a guess at the solution."""
    n, guess = len(y), np.zeros(len(y))
    guess[model.support_] = model.dual_coef_[0]
    samples, signs = np.arange(n), 2.0 * y - 1
    if isinstance(model, svm.OneClassSVM):
        zeros = np.zeros(n, int)
        return Dual(
            samples, exact(0.0 * zeros), exact(zeros + 1.0), zeros, [Decimal(model.nu * n)]
        ), guess
    if isinstance(model, svm.SVC):
        return Dual(samples, exact(signs), exact(model.C * signs), 0 * y, [Decimal(0)]), guess
    if isinstance(model, svm.NuSVC):
        half, guess = Decimal(model.nu * n / 2), guess / model.C_
        return Dual(samples, exact(0 * signs), exact(signs), y, [-half, half]), guess
    samples, sides, y = np.tile(samples, 2), np.repeat([1.0, -1.0], n), exact(np.tile(y, 2))
    limits, guess = exact(model.C * sides), np.tile(guess, 2)
    if isinstance(model, svm.SVR):
        return Dual(
            samples, y - exact(model.epsilon * sides), limits, 0 * samples, [Decimal(0)]
        ), guess
    half = Decimal(model.nu * float(np.full(n, model.C).sum()) / 2)
    return Dual(samples, y, limits, 1 * (sides > 0), [-half, half]), guess


def proved_set(model: Any, X: Any, y: Any) -> Any:
    """Fit the model. Return its compression set, or None if it says that it has not proved one."""
    counts = counts_of(model.fit(X, y))
    return None if counts.caveats else counts.members


def counts_of(model: Any) -> Counts:
    with threads_of(model):
        return evidence_of(model)[Compression].counts


def is_missed(model: Any, X: Any, y: Any) -> Any:
    if hasattr(model, "predict_interval"):
        lower, upper = model.predict_interval(X).T
        return (y < lower) | (y > upper)
    return model.predict(X) != (1 if isinstance(model, svm.OneClassSVM) else y)


def run_trials(seed: int) -> list[Trial]:
    """One for each of ``TOLS``, or none if the problem is infeasible or its optimum unverified."""
    X, y, model = draw_problem(seed)
    with warnings.catch_warnings(action="ignore"):
        try:
            fine = clone(model).set_params(tol=TOLS[-1]).fit(X, y)
        except ValueError:  # nu is too large for the rarer class
            return []
        if (needed := needed_samples(X, model.get_params(), *dual_of(fine, y))) is None:
            return []
        trials = []
        for tol in TOLS:
            if (kept := proved_set(model.set_params(tol=tol), X, y)) is None:
                trials.append(Trial(False, 0, 0, 0))
                continue
            n_outside = len(np.setdiff1d(np.flatnonzero(is_missed(model, X, y)), needed))
            n_missed = len(np.setdiff1d(needed, kept))
            trials.append(Trial(True, n_missed, n_outside, len(kept) - len(needed)))
    return trials


def small_problems(n_trials: int) -> bool:
    """Print the table, and return whether every proved set was right."""
    print_header("Machine", "tol", "Problems", "Proved", "Miss a sample", "At most one too many")
    n_wrong = 0
    for first, kind in enumerate(KINDS):
        runs = [run for seed in range(first, n_trials, len(KINDS)) if (run := run_trials(seed))]
        for tol, trials in zip(TOLS, zip(*runs, strict=True), strict=True):
            needless = np.array([trial.n_needless for trial in trials if trial.is_proved])
            wrong = sum(bool(trial.n_missed or trial.n_outside) for trial in trials)
            row = [len(trials), len(needless), wrong, int((needless <= 1).sum())]
            print_row([kind.__name__, tol, *row])
            n_wrong += wrong
    return not n_wrong


def large_sets(folder: Any) -> None:
    print_header("Data", "Samples", "On or inside the margin", "Proved count", "Fit, s", "Proof, s")
    for name in _data.LARGE:
        X, y, *_ = _data.load(name, folder)
        model = MaxMarginSVC(C=10, gamma=0.02 if name == "mnist" else 1 / X.shape[1])
        fine = evidence_of(clone(model).set_params(tol=FINE_TOL).fit(X, y))[Margins]
        n_inside = int((fine.scores < 1 + ON_THE_MARGIN).any(axis=1).sum())
        _, fit_time = timed(lambda model=model, X=X, y=y: model.fit(X, y))
        counts, proof_time = timed(lambda model=model: counts_of(model))
        count = "unproved" if counts.caveats else counts.n_kept
        print_row([name, len(y), n_inside, count, fit_time, proof_time])


def main() -> None:
    parser = _data.parser(__doc__)
    parser.add_argument("--trials", type=int, default=1500)
    arguments = parser.parse_args()
    is_right = not arguments.trials or small_problems(arguments.trials)
    if arguments.data:
        large_sets(arguments.data)
    sys.exit(0 if is_right else "A proved set misses a sample.")


if __name__ == "__main__":
    main()
