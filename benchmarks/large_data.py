"""Measure the estimators with cells: against their rivals, as the data grow, and on a Dask cluster.

The results are in docs/measurements/large-data.md.
"""

import logging
import pickle
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sklearn_margins import (
    SVRCV,
    LocalClassifier,
    LocalRegressor,
    MaxMarginSVC,
    MaxMarginSVCCV,
    svm,
)

from ._data import load, parser
from ._report import PeakMemory, print_header, print_machine, print_row, timed

MEGABYTE = 2**20
VALUES_PER_FILE = 2_000_000
# The first samples are wide and clean, so that they outgrow a cluster's memory without taking
# hours. The others are those of the growth. Each kind has a share of flipped labels, and scales.
KINDS = {"wide": (0.01, (1.0,) * 3 + (0.02,) * 97), "noisy": (0.1, (1.0,) * 20)}


def generate(n_rows, seed=0, flip=0.1, scales=(1.0,) * 20):
    """Gaussian features, a curved boundary in the first three, and a share of flipped labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(scales)))
    X *= scales
    y = (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) > 0) ^ (rng.random(n_rows) < flip)
    return X, y


def generate_table(kind, seed):
    import pandas as pd

    flip, scales = KINDS[kind]
    X, y = generate(VALUES_PER_FILE // len(scales), seed, flip, scales)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def compile_first():
    X, y = generate(10_000)
    LocalClassifier().fit(X, y).predict(X)


def in_new_process(function, *arguments):
    """So that no memory that an earlier run has freed is at hand."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def rivals(name, folder, params, cell_sizes):
    X, y, X_test, y_test = load(name, folder)
    gamma = params.get("gamma", 1 / (X.shape[1] * X.var()))
    nystroem = Nystroem(gamma=gamma, n_components=500, random_state=0)
    models = {"Exact `MaxMarginSVC`": MaxMarginSVC(**params)}
    for size in cell_sizes:
        models[f"Cells of {size:,}"] = LocalClassifier(MaxMarginSVC(**params), size)
    models["Cells of 4,000, no overlap"] = LocalClassifier(MaxMarginSVC(**params), overlap=0)
    models["Nyström with `LinearSVC`"] = make_pipeline(nystroem, LinearSVC(C=params["C"]))
    models["Histogram boosting"] = HistGradientBoostingClassifier(random_state=0)
    print_header(name, "Fit, s", "× exact", "Predict, s", "× exact", "Test error %")
    exact = None
    for title, model in models.items():
        fit = timed(lambda model=model: model.fit(X, y), 3)[1]
        found, predict = timed(lambda model=model: model.predict(X_test), 3)
        exact = exact or (fit, predict)
        error = f"{100 * np.mean(found != y_test):.2f}"
        print_row([title, fit, exact[0] / fit, predict, exact[1] / predict, error])


def recipe(folder):
    X, y, X_test, y_test = load("flights", folder)
    models = {
        'Cells, with `kernel="auto"`': LocalClassifier(MaxMarginSVCCV(kernel="auto")),
        "Cells, Laplacian with `gamma=0.5`": LocalClassifier(
            MaxMarginSVC(kernel="laplacian", gamma=0.5)
        ),
        "Boosting": HistGradientBoostingClassifier(random_state=0),
        "Boosting, 1,000 rounds": HistGradientBoostingClassifier(max_iter=1000, random_state=0),
    }
    print_header("flights", "Fit, s", "Test error %")
    for title, model in models.items():
        seconds = timed(lambda model=model: model.fit(X, y), 2)[1]
        print_row([title, seconds, f"{100 - 100 * model.score(X_test, y_test):.2f}"])


def regression(folder):
    X, y, X_test, y_test = load("diamonds", folder)
    LocalRegressor().fit(X[:9000], y[:9000])
    models = {
        "Exact `SVR`": svm.SVR(),
        "`LocalRegressor`": LocalRegressor(),
        'Cells, with `kernel="auto"`': LocalRegressor(SVRCV(kernel="auto")),
        "Boosting": HistGradientBoostingRegressor(random_state=0),
    }
    print_header("diamonds", "Fit, s", "RMSE")
    for title, model in models.items():
        seconds = timed(lambda model=model: model.fit(X, y))[1]
        print_row([title, seconds, f"{root_mean_squared_error(y_test, model.predict(X_test)):.4f}"])

    print_header("Samples", "Fit, s", "Microseconds for each sample", "RMSE")
    X_test, y_test = noisy_targets(50_000, seed=1)
    for n_rows in (10**5, 3 * 10**5, 10**6):
        model, (X, y) = LocalRegressor(), noisy_targets(n_rows)
        seconds = timed(lambda model=model, X=X, y=y: model.fit(X, y))[1]
        error = root_mean_squared_error(y_test, model.predict(X_test))
        print_row([f"{n_rows:,}", seconds, 1e6 * seconds / n_rows, error])


def noisy_targets(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * rng.normal(size=n_rows)


def grow_to(n_rows):
    compile_first()
    X, y = generate(n_rows)
    with PeakMemory() as peak:
        model, seconds = timed(lambda: LocalClassifier().fit(X, y))
    X_test, y_test = generate(100_000, seed=1)
    data, size = X.nbytes / MEGABYTE, len(pickle.dumps(model, 5)) / MEGABYTE
    allowed = MaxMarginSVC().cache_size + size + 2 * data
    sizes = [round(megabytes) for megabytes in (data, size, peak.megabytes, allowed)]
    return seconds, *sizes, 100 - 100 * model.score(X_test, y_test)


def growth(sizes):
    columns = "Data, MB", "Model, MB", "Memory, MB", "Allowed, MB", "Test error %"
    print_header("Samples", "Exponent", "Fit, s", *columns)
    last = None
    for n_rows in sizes:
        figures = in_new_process(grow_to, n_rows)
        exponent = np.log(figures[0] / last[1]) / np.log(n_rows / last[0]) if last else ""
        print_row([f"{n_rows:,}", exponent, *figures])
        last = n_rows, figures[0]


def fit_on_cluster(kind, folder, n_workers, limit, kill_after=None):
    import dask.dataframe as dd
    from distributed import Client

    compile_first()
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["silence_logs"] = logging.ERROR
    with Client(n_workers=n_workers, memory_limit=limit * MEGABYTE, **options) as client:
        client.run(compile_first)
        before = client.run(lambda: psutil.Process().pid)
        if kill_after:
            threading.Timer(kill_after, psutil.Process(min(before.values())).kill).start()
        table, start = dd.read_parquet(folder), time.perf_counter()
        with PeakMemory() as peak:
            model = LocalClassifier(MaxMarginSVC(C=10)).fit(table.drop(columns="y"), table["y"])
        seconds = time.perf_counter() - start
        n_lost = len(before.items() - client.run(lambda: psutil.Process().pid).items())
    X_test = generate_table(kind, 10**6).drop(columns="y")
    size = len(pickle.dumps(model, 5)) / MEGABYTE
    return (n_lost, seconds, round(peak.megabytes), round(size)), model.decision_function(X_test)


def cluster(kind, n_rows, limit):
    n_values = n_rows * len(KINDS[kind][1])
    print(f"\n{n_rows:,} {kind} samples take {8 * n_values / MEGABYTE:.0f} MB.")
    columns = "Workers lost", "Fit, s", "Client's memory, MB", "Model, MB", "Same model"
    print_header("Workers", "Limit of each, MB", *columns)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(n_values // VALUES_PER_FILE):
            generate_table(kind, number).to_parquet(Path(folder, f"{number:05}.parquet"))
        expected, seconds = None, 0
        for n_workers, is_killed in (1, False), (2, False), (2, True):
            kill_after = seconds / 2 if is_killed else None
            figures, values = in_new_process(
                fit_on_cluster, kind, folder, n_workers, limit, kill_after
            )
            expected, seconds = values if expected is None else expected, figures[1]
            print_row([n_workers, limit, *figures, np.array_equal(values, expected)])


def main():
    arguments = parser(__doc__)
    parts = ["flights", "mnist", "recipe", "regression", "growth", *KINDS]
    arguments.add_argument("parts", nargs="+", choices=parts)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    arguments.add_argument("--wide-rows", type=int, default=5_400_000)
    arguments.add_argument("--noisy-rows", type=int, default=2_000_000)
    arguments.add_argument("--worker-megabytes", type=int, default=1000)
    options = arguments.parse_args()
    print_machine()
    compile_first()
    if "flights" in options.parts:
        rivals("flights", options.data, {"C": 1, "gamma": 0.5}, [2000, 4000, 8000])
    if "mnist" in options.parts:
        rivals("mnist", options.data, {"C": 10}, [4000, 16_000])
    if "recipe" in options.parts:
        recipe(options.data)
    if "regression" in options.parts:
        regression(options.data)
    if "growth" in options.parts:
        growth(options.sizes)
    if "wide" in options.parts:
        cluster("wide", options.wide_rows, options.worker_megabytes)
    if "noisy" in options.parts:
        cluster("noisy", options.noisy_rows, options.worker_megabytes)


if __name__ == "__main__":
    main()
