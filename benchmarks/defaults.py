"""Fit the perceptron and the Bayes point beside SVC, all at their defaults, on the large sets.

The results are in docs/measurements/speed.md and docs/measurements/accuracy.md.
"""

import statistics
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from sklearn_margins import BayesPointClassifier, KernelPerceptronClassifier

from ._data import LARGE, Split, load, parser
from ._report import best_time, print_header, print_machine, print_row

# Enough samples to compile most of what a large fit uses.
WARM_UP = 5000


def measure(model: Any, data: Split) -> tuple[float, float]:
    """The least seconds to fit, and the test error in %."""
    if not isinstance(model, SVC):
        model.fit(data.X[:WARM_UP], data.y[:WARM_UP])
    seconds = best_time(partial(model.fit, data.X, data.y), 2.0)
    return seconds, 100 * float(np.mean(model.predict(data.X_test) != data.y_test))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=LARGE, default=LARGE)
    options = arguments.parse_args()
    print_machine()
    own = "fit s", "× SVC", "error %"
    print_header(
        "Data",
        "SVC's fit s",
        "error %",
        *(f"{name} {title}" for name in ("perceptron", "Bayes point") for title in own),
        "log loss",
    )
    ratios: list[list[float]] = [[], []]
    for name in options.sets:
        data, bayes_point = load(name, options.data), BayesPointClassifier()
        cells = list(measure(SVC(), data))
        for model, own_ratios in zip(
            (KernelPerceptronClassifier(random_state=0), bayes_point), ratios, strict=True
        ):
            seconds, error = measure(model, data)
            own_ratios.append(cells[0] / seconds)
            cells += seconds, own_ratios[-1], error
        print_row([name, *cells, log_loss(data.y_test, bayes_point.predict_proba(data.X_test))])
    perceptron, bayes = map(statistics.geometric_mean, ratios)
    print(f"\nIn the geometric mean, the ratios are {perceptron:.2g} and {bayes:.2g}.")


if __name__ == "__main__":
    main()
