"""What the three classifiers share: one way in, one fitted form, one decision function."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from .. import _parameters as rules
from .._fitted.classifier import FittedClassifier
from .._fitted.record import TrainingRecord
from .._runtime.arrays import Data, Floats, Indices
from .._runtime.dask_collections import together_in_memory
from .._runtime.memory import as_bytes
from .format_1 import upgrade_classifier
from .machine import MACHINE_RULES, KernelMachine

CLASSIFIER_RULES = MACHINE_RULES | {"class_weight": rules.CLASS_WEIGHT}
_TABLES_OF_SAMPLES_BY_PROBLEMS = ("margins_", "unnormalized_margins_", "slack_", "slack_case_")


class KernelClassifier(ClassifierMixin, KernelMachine):
    """A kernel machine with a function for each binary problem.

    A subclass's ``fit`` opens ``_fitting``, reads a training set, hands it to a function that
    returns a ``TrainingRecord``, and passes that to ``_adopt``.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = CLASSIFIER_RULES
    _record: TrainingRecord

    def decision_function(self, X: Data) -> Floats:
        """Evaluate the fitted functions at the samples in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one value for each sample, which is positive for ``classes_[1]``.
            With more, a score for each class.
        """
        return self._evaluate(X, self._model.class_scores)

    def predict(self, X: Data) -> Any:
        """Predict the class of each sample in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels, taken from ``classes_``.
        """
        winners = self._winners(X)
        return self.classes_.take(winners)

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on X and y, weighted by ``sample_weight`` if that is given."""
        return float(super().score(*together_in_memory(type(self).__name__, X, y, sample_weight)))

    @property
    def margins_(self) -> Floats:
        """The normalised margin of each training sample, y f(x) / (‖w‖ √k(x, x)).

        With more than two classes there is a column for each binary problem, and samples outside
        a problem have NaN. All have NaN if the kernel is not positive semi-definite.
        """
        return self._record.by_problem(self._record.margins(normalized=True))

    @property
    def unnormalized_margins_(self) -> Floats:
        """Each training sample's distance from the boundary in feature space, y f(x) / ‖w‖.

        It is negative on the wrong side. The layout is that of ``margins_``.
        """
        return self._record.by_problem(self._record.margins(normalized=False))

    @property
    def margin_(self) -> Any:
        """The least of ``unnormalized_margins_``, for each binary problem."""
        return per_problem(self._record.least_margins(normalized=False))

    @property
    def normalized_margin_(self) -> Any:
        """The least of ``margins_``, for each binary problem."""
        return per_problem(self._record.least_margins(normalized=True))

    def __dir__(self) -> list[str]:
        """A notebook evaluates all that is listed, and samples × pairs of classes is too large."""
        is_pairwise = self._is_fitted and self._model.scheme.pairwise
        hidden = _TABLES_OF_SAMPLES_BY_PROBLEMS if is_pairwise else ()
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    def _upgrade_format_1(self, state: dict[str, Any]) -> None:
        upgrade_classifier(state)

    @property
    def _model(self) -> FittedClassifier:
        return self._record.model

    def _adopt(self, record: Any) -> None:
        super()._adopt(record)
        self.classes_ = record.classes.copy()
        self.class_weight_ = record.class_weight.copy()

    def _winners(self, X: Data, break_ties: bool = False) -> Indices:
        with self._predicting(X) as samples:
            return self._model.predict(samples, as_bytes(self.cache_size), break_ties)


def per_problem(values: Any) -> Any:
    """A number if there is one binary problem, as with two classes, and otherwise an array."""
    values = np.array(values)
    return values[0].item() if len(values) == 1 else values
