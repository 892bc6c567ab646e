"""What the classifiers that wrap another one and certify it have in common."""

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import check_array, get_tags, indexable

from .. import _parameters as rules
from .._certificates.certificate import from_inside
from .._core.validation import check_square, read_labels
from .._runtime.arrays import Data, Indices, take_rows
from .._runtime.dask_collections import together_in_memory
from .wrapper import Wrapper

CLASSIFIER = rules.Rule(
    "a scikit-learn classifier",
    lambda value: (
        not isinstance(value, type) and hasattr(value, "__sklearn_tags__") and is_classifier(value)
    ),
)


class CertifyingWrapper(MetaEstimatorMixin, Wrapper):
    """A wrapper with an ``estimator`` parameter and, once it is fitted, a ``certificate_``."""

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def _upgrade_format_1(self, state: dict[str, Any]) -> None:
        state["certificate_"] = from_inside(state["certificate_"])

    def _offers(self, method: str) -> bool:
        return method == "predict" or hasattr(
            getattr(self, self._inner_name, self.estimator), method
        )

    def _adopt(self, model: Any) -> None:
        """Keep the fitted classifier, and show what it knows of the data."""
        setattr(self, self._inner_name, model)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
            elif hasattr(self, name):
                delattr(self, name)


def read_labelled_rows(owner: str, X: Data, y: Any) -> tuple[Data, Any]:
    """X in a form whose samples can be taken, and y as a vector. The classifier checks X itself."""
    X, y = together_in_memory(owner, X, y)
    y = read_labels(owner, y)
    if X is None:
        raise ValueError(f"{owner} requires X to be passed, but X is None.")
    X, y = indexable(X, y)
    return X, y


def take(X: Data, rows: Indices, columns: Indices | None) -> Data:
    """Some samples of X. For a precomputed kernel, ``columns`` are the model's training samples."""
    if columns is None:
        return take_rows(X, rows)
    return X[np.ix_(rows, columns)]


def read_square(X: Data) -> Data:
    """A precomputed kernel between the training samples."""
    X = check_array(X, accept_sparse="csr")
    check_square(X)
    return X
