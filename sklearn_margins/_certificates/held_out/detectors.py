"""Read any library's outlier detector in scikit-learn's terms."""

from typing import Any

import numpy as np
from sklearn.utils import indexable

from ..._estimators.base import fit_of
from ..._runtime.arrays import Data, Floats, Mask, count_rows, take_rows
from ..._runtime.dask_collections import in_memory
from ..subject import Subject

# So many samples are scored together, and so many of them again, one at a time.
_BATCH, _N_PROBES = 64, 3
# The two scores may differ by these shares of their own size and of the batch's range.
_SHARE_OF_SIZE, _SHARE_OF_RANGE = 1e-5, 1e-4


def _follows_pyod(model: Any) -> bool:
    """PyOD's detectors label an outlier 1 and an ordinary sample 0, and score outliers highest."""
    return hasattr(model, "decision_scores_")


def find_alarms(subject: Subject, X: Data) -> Mask:
    if not hasattr(subject.estimator, "predict"):
        raise ValueError(
            f"This {type(subject.model).__name__} cannot label new samples. For "
            "LocalOutlierFactor, set novelty=True."
        )
    if fit_of(subject.model) is None and has_scores(subject.estimator):
        check_scores_stand_alone(subject.estimator, X)
    predictions = np.ravel(subject.estimator.predict(X))
    ordinary, outlier = (0, 1) if _follows_pyod(subject.model) else (1, -1)
    if not np.isin(predictions, (ordinary, outlier)).all():
        raise ValueError(
            f"The predict of this {type(subject.model).__name__} must give {ordinary} for an "
            f"ordinary sample and {outlier} for an outlier. Wrap it so that it does."
        )
    return np.asarray(predictions == outlier)


def are_ordinary(y: Any) -> bool:
    """Whether labels, if there are any, allow that all the samples are ordinary."""
    return y is None or (len(kinds := np.unique(np.asarray(y))) == 1 and kinds.tolist() != [-1])


def has_scores(detector: Any) -> bool:
    return hasattr(detector, "score_samples") or hasattr(detector, "decision_function")


def check_scores_stand_alone(detector: Any, X: Data) -> None:
    """Some detectors rank a sample among the others in its batch."""
    batch = take_rows(indexable(X)[0], slice(_BATCH))
    scores = normality(detector, batch)
    finite = scores[np.isfinite(scores)]
    allowed = _SHARE_OF_RANGE * np.ptp(finite) if len(finite) else 0.0
    for place in range(min(_N_PROBES, count_rows(batch))):
        (alone,) = normality(detector, take_rows(batch, slice(place, place + 1)))
        if not np.isclose(alone, scores[place], _SHARE_OF_SIZE, allowed):
            raise ValueError(
                f"The detector scores a sample {scores[place]:.6g} in a batch and {alone:.6g} "
                "alone, so it has no one rate of alarms. Use a detector that scores each sample by "
                "itself, and in the same way each time."
            )


def normality(detector: Any, X: Data) -> Floats:
    """A score for each sample, which is higher for more ordinary ones."""
    method = getattr(detector, "score_samples", None) or detector.decision_function
    scores = np.ravel(in_memory(method(X), "A certified detector"))
    if np.isnan(scores).any():
        raise ValueError("The detector's scores hold NaN. Check X for missing or huge values.")
    return -scores if _follows_pyod(Subject(detector).model) else scores
