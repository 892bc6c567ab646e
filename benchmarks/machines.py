"""Time NuSVC, SVR, NuSVR and OneClassSVM against scikit-learn's and scikit-learn-intelex's.

Each library fits each case in a process of its own, at the defaults but for what the table names,
with two threads and a cache of 2,000 MB. A ratio is the other library's time divided by ours. The
results are in docs/measurements/speed.md.
"""

import importlib
import importlib.util
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from . import _data
from ._report import print_header, print_machine, print_row, timed

THREADS = 2
OURS, SKLEARN, SKLEARNEX = "sklearn_margins.svm", "sklearn.svm", "sklearnex.svm"
MACHINES = ("NuSVC", "SVR", "NuSVR", "OneClassSVM")
BUNDLED = {"iris": load_iris, "wine": load_wine, "diabetes": load_diabetes}
# scikit-learn would take an hour over all of MNIST.
LARGE = tuple("mnist:15000" if name == "mnist" else name for name in _data.LARGE)
SIZES = ("diamonds:5000", "diamonds:10000", "diamonds:20000", "diamonds")


def cases(machine, size):
    if machine.endswith("SVR"):
        return (
            SIZES
            if size == "large"
            else ("diamonds:100", "diamonds:300", "diabetes", "diamonds:1000")
        )
    return LARGE if size == "large" else ("iris", "wine", *_data.SMALL)


def load(case, folder):
    if case in BUNDLED:
        X, y = BUNDLED[case](return_X_y=True)
        return scale(X), y, scale(X)
    name, _, n_train = case.partition(":")
    X, y, X_test, _ = _data.load(name, folder, int(n_train or 0) or None)
    # With 6 samples in one class, shuttle allows no useful ν. So it is one class against the rest.
    return X, y == np.bincount(y).argmax() if name == "shuttle" else y, X_test[:2000]


def parameters(machine, y):
    """The default ν of 0.5 is infeasible for unequal classes, and flags half of all samples."""
    if machine == "NuSVC":
        counts = np.unique(y, return_counts=True)[1]
        return {"nu": min(0.5, round(1.5 * counts.min() / (counts.min() + counts.max()), 2))}
    return {"nu": 0.1} if machine == "OneClassSVM" else {}


def measure(library, machine, case, folder, tol):
    """The seconds of a fit, and the values on new samples."""
    X, y, X_test = load(case, folder)
    params = parameters(machine, y) | {"cache_size": 2000, "tol": tol}
    model = getattr(importlib.import_module(library), machine)(**params)
    if machine == "NuSVC":
        model.set_params(decision_function_shape="ovo")
    with threadpool_limits(THREADS):
        for n_samples in (500, 2500) if library == OURS else (500,):  # compiles both solvers
            totals = X[:n_samples].sum(axis=1)
            type(model)().fit(X[:n_samples], totals > np.median(totals))
        seconds = timed(lambda: model.fit(X, y), 201, 2.0)[1]
    return seconds, getattr(model, "decision_function", model.predict)(X_test)


def table(machine, names, folder, tol, with_sklearnex):
    peers = [SKLEARN, SKLEARNEX] if with_sklearnex and machine != "OneClassSVM" else [SKLEARN]
    titles = [f"× {peer.partition('.')[0]}" for peer in peers]
    print_header(machine, "Fit, s", *titles, "Largest difference", "Largest value")
    ratios = []
    for case in names:
        runs = []
        for library in OURS, *peers:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs.append(process.submit(measure, library, machine, case, folder, tol).result())
        (seconds, values), expected = runs[0], runs[1][1]
        ratios.append([run[0] / seconds for run in runs[1:]])
        sizes = np.abs(values - expected).max(), np.abs(expected).max()
        print_row([case, seconds, *ratios[-1], *sizes])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row(["Geometric mean", "", *means, "", ""])


def main():
    arguments = _data.parser(__doc__)
    arguments.add_argument("--machines", nargs="+", default=MACHINES, choices=MACHINES)
    arguments.add_argument("--sizes", nargs="+", default=["large", "small"])
    arguments.add_argument("--sets", nargs="+", help="NAME or NAME:ROWS, in place of the usual")
    arguments.add_argument("--tol", type=float, default=1e-3)
    arguments.add_argument("--no-sklearnex", action="store_true")
    options = arguments.parse_args()
    with_sklearnex = not options.no_sklearnex and importlib.util.find_spec("sklearnex") is not None
    print_machine()
    for machine in options.machines:
        for names in [options.sets] if options.sets else [cases(machine, s) for s in options.sizes]:
            table(machine, names, options.data, options.tol, with_sklearnex)


if __name__ == "__main__":
    main()
