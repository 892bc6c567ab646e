"""What the support vector classifiers share, whether they are given C or ν."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from .. import _parameters as rules
from .._fitted.svm_record import SvmRecord
from .._runtime.arrays import Data, Floats
from .attributes import fitted_copy
from .classifier import CLASSIFIER_RULES, KernelClassifier, per_problem
from .libsvm_export import ExportsToSklearn
from .options import PROBABILITY_UNSET, wants_probabilities
from .svc_fit import SvcFit
from .svm_training import SOLVER_RULES
from .training_set import TrainingSet

SHARED_RULES = (
    CLASSIFIER_RULES
    | SOLVER_RULES
    | {
        "probability": rules.BOOLEAN | rules.one_of(PROBABILITY_UNSET),
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
    }
)


def _offers_probabilities(model: "SupportVectorClassifier") -> bool:
    if not wants_probabilities(model.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SupportVectorClassifier(ExportsToSklearn, KernelClassifier):
    """A subclass's ``fit`` passes the result of ``fit_svc`` to ``_adopt_fit``."""

    _record: SvmRecord

    def decision_function(self, X: Data) -> Floats:
        """Evaluate the fitted functions at the samples in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_problems)
            With two classes, one value for each sample, which is positive for ``classes_[1]``. With
            more, ``decision_function_shape`` chooses between a score for each class and a value for
            each pair. A pair's value is positive for its first class.
        """
        if self.decision_function_shape == "ovo" and self._model.scheme.pairwise:
            return self._evaluate(X, lambda values: values)
        return super().decision_function(X)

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
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        winners = self._winners(X, self.break_ties)
        return self.classes_.take(winners)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Data) -> Floats:
        """Estimate the probability of each class. This needs ``probability=True``.

        As with ``SVC``, the most probable class can differ from the one that ``predict`` gives,
        near the boundary or when a class is rare.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, with the columns in the order of ``classes_``.
        """
        if self._model.sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._evaluate(X, self._model.sigmoid_probabilities)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithms of the probabilities that ``predict_proba`` gives.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, with the columns in the order of ``classes_``.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @fitted_copy
    def probA_(self) -> Floats:
        """The slope of each problem's sigmoid, as in SVC. It is empty without ``probability``."""
        return self._model.sigmoids.A if self._model.sigmoids else np.zeros(0)

    @fitted_copy
    def probB_(self) -> Floats:
        """The offset of each problem's sigmoid, as in SVC. It is empty without ``probability``."""
        return self._model.sigmoids.B if self._model.sigmoids else np.zeros(0)

    @property
    def slack_(self) -> Floats:
        """The slack max(0, 1 − y f(x)) of each training sample, in the layout of ``margins_``."""
        return self._record.by_problem(np.maximum(1 - self._record.scores, 0.0))

    @property
    def slack_case_(self) -> Floats:
        """Where each training sample lies, in the layout of ``margins_``.

        The value is 0 on or outside the margin (to within ``tol``), 1 inside the margin but on the
        correct side, and 2 for a misclassified sample.
        """
        slack = self.slack_
        cases = np.select([slack > 1, slack > self._record.tol], [2.0, 1.0], 0.0)
        return np.where(np.isnan(slack), np.nan, cases)

    def _adopt_fit(self, fit: SvcFit, data: TrainingSet) -> None:
        record, model = fit.record, fit.record.model
        self._adopt(record)
        counts = np.bincount(model.support_labels, minlength=model.scheme.n_classes)
        self.n_support_ = counts.astype(np.int32)
        self.shape_fit_ = data.shape_given(model.kernel)
        self.n_iter_ = np.minimum(fit.n_steps, np.iinfo(np.int32).max).astype(np.int32)
        self.fit_status_ = 0 if record.converged else 1
        self.weight_norm_ = per_problem(record.weight_norms)
        self.objective_ = per_problem(fit.objectives)
        self.duality_gap_ = per_problem(fit.duality_gaps)
        self.C_ = per_problem(record.prices.Cs)
