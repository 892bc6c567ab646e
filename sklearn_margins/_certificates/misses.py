"""The errors of a regressor or a one-class SVM: the held-out samples outside its region."""

from typing import Any

import numpy as np

from .._estimators.validation import read_targets
from .._fitted.region_record import TubeRecord
from .._runtime.arrays import Data, Mask
from .subject import Subject


def find_misses(subject: Subject, X: Data, y: Any) -> Mask:
    """Which targets lie outside the tube, or which samples raise an alarm."""
    region = subject.region
    if X is None or (y is None and isinstance(region, TubeRecord)):
        raise ValueError("This needs held-out rows. Pass X and, for a regressor, y.")
    predictions = subject.estimator.predict(X)
    if isinstance(region, TubeRecord):
        y = read_targets("A bound on a tube", y, len(predictions))
        return (y < predictions - region.epsilon) | (y > predictions + region.epsilon)
    if y is not None and len(np.unique(y)) > 1:
        raise ValueError(
            "A false alarm is one on an ordinary sample, and y says that these samples are of "
            "several kinds. Pass only the ordinary ones as X, and leave y out, or ask for a metric "
            "such as 'recall' with pos_label=-1."
        )
    return np.asarray(predictions == -1)
