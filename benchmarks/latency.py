"""Time the waits that a user notices apart from an ordinary fit.

These are compiling on the first fit, fitting with probability=True, solving hard linear problems,
and stopping after Ctrl-C. The results are in docs/measurements/speed.md.
"""

import _thread
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from sklearn_margins import BayesPointClassifier, KernelPerceptronClassifier, MaxMarginSVC

from . import _data
from ._report import print_header, print_machine, print_row, timed

FIRST_FIT = """
import time
from sklearn.datasets import load_digits
X, y = load_digits(return_X_y=True)
start = time.perf_counter()
from sklearn_margins import MaxMarginSVC
MaxMarginSVC().fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def first_fits() -> None:
    print_header("import, first fit and first prediction on digits", "s")
    with tempfile.TemporaryDirectory() as cache:
        for title in ("after installing", "in a later process"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            print_row(
                [
                    title,
                    float(
                        subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment)
                    ),
                ]
            )


def wait_after_ctrl_c(call: Callable[[], Any], delay: float) -> float:
    timer, start = threading.Timer(delay, _thread.interrupt_main), time.perf_counter()
    try:
        timer.start()
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay
    timer.cancel()
    return 0.0


def interruptions() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    X, y = make_classification(150_000, 100, flip_y=0.3, random_state=0)
    fitted = MaxMarginSVC().fit(X[:10_000], y[:10_000])
    calls = {
        "SVM fit": partial(MaxMarginSVC().fit, X, y),
        "SVM fit, linear": partial(MaxMarginSVC(kernel="linear").fit, X, y),
        "SVM fit, huge C": partial(MaxMarginSVC(C=1e8).fit, X[:6000, :6], y[:6000]),
        "predict": partial(fitted.predict, X),
        "perceptron fit": partial(KernelPerceptronClassifier(noise=1).fit, X, y),
        "Bayes point fit, EP": partial(BayesPointClassifier(solver="ep").fit, X[:6000], y[:6000]),
        "Bayes point fit, core": partial(BayesPointClassifier().fit, X, y),
    }
    print_header("Ctrl-C during", "longest wait s")
    for title, call in calls.items():
        wait_after_ctrl_c(call, 2.0)  # compile
        print_row([title, max(wait_after_ctrl_c(call, delay) for delay in (0.1, 0.7, 1.9))])


def probabilities(folder: Path | None) -> None:
    print_header("probability=True", "× plain fit", "log loss", "SVC's log loss")
    for name in ("dna", "spam", "twonorm", "pima"):
        X, y, X_test, y_test = _data.load(name, folder)
        plain, full = (
            timed(partial(MaxMarginSVC(probability=p).fit, X, y), 7)[1] for p in (False, True)
        )
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            losses = [
                np.mean(
                    [
                        log_loss(
                            y_test,
                            kind(probability=True, random_state=seed)
                            .fit(X, y)
                            .predict_proba(X_test),
                        )
                        for seed in range(3)
                    ]
                )
                for kind in (MaxMarginSVC, SVC)
            ]
        print_row([name, full / plain, *(f"{loss:.4f}" for loss in losses)])


def hard_problems(folder: Path | None) -> None:
    problems = {
        "spam, unscaled": _data.load("spam", folder, scale=False)[:2],
        "200,000 × 50, noisy": make_classification(200_000, 50, flip_y=0.1, random_state=0),
    }
    print_header("linear kernel, C=1", "fit s", "duality gap ÷ objective")
    for title, (X, y) in problems.items():
        model, seconds = timed(partial(MaxMarginSVC(kernel="linear").fit, X, y), 3, 5)
        print_row([title, seconds, model.duality_gap_ / model.objective_])


def main() -> None:
    folder = _data.parser(__doc__).parse_args().data
    print_machine()
    first_fits()
    probabilities(folder)
    hard_problems(folder)
    interruptions()


if __name__ == "__main__":
    main()
