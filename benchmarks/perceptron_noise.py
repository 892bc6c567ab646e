"""Compare the perceptron's ways of dealing with noisy data with each other, and with SVC.

Each figure is a test error in percent. For the perceptrons it is a mean over random orders of the
samples, and a star says that some fit warned. Every model has the default RBF kernel. The results
are in docs/measurements/accuracy.md.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.svm import SVC

from sklearn_margins import KernelPerceptronClassifier

from ._data import LARGE, SMALL, Split, load, parser
from ._report import print_header, print_row

RECIPES: dict[str, dict[str, Any]] = {
    "Default": {},
    "Averaged": {"prediction": "averaged"},
    "Noise 1": {"noise": 1.0},
    "Noise 0": {"noise": 0},
    "Noise 0, averaged, 10 epochs": {"noise": 0, "prediction": "averaged", "max_iter": 10},
    "Noise 0, voted, 10 epochs": {"noise": 0, "prediction": "voted", "max_iter": 10},
}


def mean_error(models: list[Any], data: Split) -> tuple[float, bool]:
    """The mean test error in percent, and whether any fit warned."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        scores = [model.fit(data.X, data.y).score(data.X_test, data.y_test) for model in models]
    return 100 * (1 - float(np.mean(scores))), bool(caught)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, help="train on at most so many rows")
    arguments.add_argument("--orders", type=int, default=3, help="how many orders to average")
    options = arguments.parse_args()

    print_header("Data", *RECIPES, "SVC")
    table = []
    for name in LARGE + SMALL:
        data = load(name, options.data, options.rows)
        columns = [
            [KernelPerceptronClassifier(random_state=s, **recipe) for s in range(options.orders)]
            for recipe in RECIPES.values()
        ]
        results = [mean_error(models, data) for models in [*columns, [SVC()]]]
        table.append([error for error, _ in results])
        print_row([name, *(f"{error:.1f}" + r"\*" * warned for error, warned in results)])
    print_row(["**Mean**", *(f"{error:.1f}" for error in np.mean(table, axis=0))])


if __name__ == "__main__":
    main()
