"""Read any library's outlier detector in scikit-learn's terms."""

from typing import Any

import numpy as np

from ..._runtime.arrays import Data, Floats, Mask
from ..._runtime.dask_collections import in_memory
from ..subject import Subject


def follows_pyod(model: Any) -> bool:
    """PyOD's detectors label an outlier 1 and an ordinary sample 0, and score outliers highest."""
    return hasattr(model, "decision_scores_")


def find_alarms(subject: Subject, X: Data) -> Mask:
    predictions = np.ravel(subject.estimator.predict(X))
    ordinary, outlier = (0, 1) if follows_pyod(subject.model) else (1, -1)
    if not np.isin(predictions, (ordinary, outlier)).all():
        raise ValueError(
            f"The predict of this {type(subject.model).__name__} must give {ordinary} for an "
            f"ordinary sample and {outlier} for an outlier. Wrap it so that it does."
        )
    return np.asarray(predictions == outlier)


def normality(detector: Any, X: Data) -> Floats:
    """A score for each sample, which is higher for more ordinary ones."""
    method = getattr(detector, "score_samples", None) or detector.decision_function
    scores = np.ravel(in_memory(method(X), "A certified detector"))
    if np.isnan(scores).any():
        raise ValueError("The detector's scores hold NaN. Check X for missing or huge values.")
    return -scores if follows_pyod(Subject(detector).model) else scores
