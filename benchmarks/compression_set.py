"""Check that the SVM's compression bounds count every sample that the exact optimum depends on.

The solver stops within tol of the optimum, so the bounds also count samples near the margin. Each
trial draws a problem, a kernel and C. It compares the samples counted at the default tol=1e-3 with
those counted at tol=1e-9, which stands for the exact optimum. The results are in
docs/measurements/bounds.md.
"""

import argparse
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning

from sklearn_margins import MaxMarginSVC
from sklearn_margins._estimators.record_holder import record_of

from ._report import print_header, print_row

TOL, EXACT_TOL = 1e-3, 1e-9
NEAR_THE_MARGIN = 0.1


class Trial(NamedTuple):
    n_missed: int  #: samples of the exact optimum's set that the default fit's lacks
    size_ratio: float
    error: float  #: the largest difference in y·f near the margin, as a multiple of tol


def draw_problem(seed: int) -> tuple[Any, Any, dict[str, Any]]:
    """X, y and the parameters. Classes may be rare, and features unscaled or heavy-tailed."""
    random = np.random.default_rng(seed)
    n = int(random.choice([150, 300, 700, 1500]))
    if seed % 3 == 0:
        X, y = make_moons(n, noise=random.choice([0.05, 0.2]), random_state=seed)
    elif seed % 3 == 1:
        X, y = make_classification(
            n,
            int(random.choice([4, 10, 50])),
            flip_y=random.choice([0, 0.05]),
            class_sep=random.choice([1, 2, 3]),
            weights=[random.choice([0.5, 0.9])],
            random_state=seed,
        )
    else:
        y = random.integers(random.choice([2, 3]), size=n)
        X = random.standard_t(random.choice([2, 30]), size=(n, int(random.choice([1, 2, 6]))))
        X[:, 0] += y * random.choice([2, 6, 12])
    if random.random() < 0.25:
        X *= 10 ** random.uniform(-1, 1, X.shape[1])
    parameters = {
        "kernel": str(random.choice(["rbf", "rbf", "linear", "poly"])),
        "C": 10 ** random.uniform(-2, 3),
        "gamma": 10 ** random.uniform(-1.5, 0.7) / (X.shape[1] * X.var()),
        "coef0": 1,
    }
    return X, y, parameters


def run_trial(seed: int) -> Trial | None:
    """None if float64 cannot reach the smaller tol."""
    X, y, parameters = draw_problem(seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = [MaxMarginSVC(tol=tol, **parameters).fit(X, y) for tol in (TOL, EXACT_TOL)]
    if any(model.fit_status_ for model in models):
        return None
    usual, exact = (record_of(model) for model in models)
    errors = [
        np.abs(own.scores - best.scores)[np.abs(best.scores - 1) < NEAR_THE_MARGIN].max(initial=0)
        for own, best in zip(usual.problems(), exact.problems(), strict=True)
    ]
    own, best = usual.compression_set(), exact.compression_set()
    return Trial(len(np.setdiff1d(best, own)), len(own) / len(best), max(errors) / TOL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = [trial for seed in range(parser.parse_args().trials) if (trial := run_trial(seed))]
    n_missed, ratios, errors = np.transpose(trials)
    print(f"{np.count_nonzero(n_missed)} of {len(trials)} sets miss a sample of the exact one.")
    print(f"{np.count_nonzero(ratios < 1)} are smaller than it, which would lower a bound.")
    print_header("", "median", "90%", "99%", "largest")
    for title, values in (("size ÷ the exact set's", ratios), ("error in f ÷ tol", errors)):
        print_row([title, *map(float, np.quantile(values, [0.5, 0.9, 0.99, 1]))])


if __name__ == "__main__":
    main()
