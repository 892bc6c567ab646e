"""Count a model's errors on held-out samples, whatever counts as an error of that model."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import zero_one_loss

from ..._runtime.arrays import Data, count_rows
from ..._runtime.dask_collections import gather_rows
from ..certificate import ALARMS, CLASSIFIER
from ..subject import Subject
from .detectors import are_ordinary
from .observe import find_misses, gather, predict_labels


def error_rate(estimator: Any, X: Data, y: Any) -> float:
    n_errors, n_samples = count_errors(Subject(estimator), X, y)
    return n_errors / n_samples


def count_errors(subject: Subject, X: Data, y: Any) -> tuple[int, int]:
    """The number of errors on these samples, and the number of samples."""
    X, y = gather(subject, X, y)
    if subject.about != CLASSIFIER:
        misses = find_misses(subject, X, y)
        return int(np.count_nonzero(misses)), len(misses)
    if X is None or y is None:
        raise ValueError("This needs held-out samples. Pass both X and y.")
    predictions, y = gather_rows(partial(predict_labels, subject.estimator), X, y)
    return int(zero_one_loss(y, predictions, normalize=False)), count_rows(y)


def shows_errors(subject: Subject, X: Data, y: Any) -> bool:
    """Whether errors can be counted. Among samples of several kinds, an alarm need not be false."""
    if subject.about == ALARMS:
        return X is not None and are_ordinary(y)
    return X is not None and y is not None
