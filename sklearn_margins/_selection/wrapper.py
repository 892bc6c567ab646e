"""What the estimators that predict with another, fitted estimator have in common."""

from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._certificates.certificate import from_inside
from .._estimators.base import Estimator, RequestsWeights
from .._runtime.arrays import Data
from .._runtime.dask_collections import together_in_memory


class MetaEstimator(MetaEstimatorMixin, RequestsWeights, Estimator):
    """It fits its ``estimator`` parameter, and keeps the result under the name ``_inner_name``."""

    _inner_name: ClassVar[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _keep_inner(self, model: Any) -> None:
        """Keep the fitted estimator, and show what it knows of the data."""
        setattr(self, self._inner_name, model)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
            elif hasattr(self, name):
                delattr(self, name)


class Wrapper(ClassifierMixin, RequestsWeights, Estimator):
    """It predicts with the fitted classifier that it keeps under the name ``_inner_name``."""

    _inner_name: ClassVar[str]

    @available_if(lambda self: self._offers("predict"))
    def predict(self, X: Data) -> Any:
        """Predict the class of each sample in X, with the fitted classifier inside."""
        return self._delegate("predict", X)

    @available_if(lambda self: self._offers("decision_function"))
    def decision_function(self, X: Data) -> Any:
        """Return the decision function of the fitted classifier inside, at the samples in X."""
        return self._delegate("decision_function", X)

    @available_if(lambda self: self._offers("predict_proba"))
    def predict_proba(self, X: Data) -> Any:
        """Return the class probabilities of the samples in X. No certificate covers these."""
        return self._delegate("predict_proba", X)

    @available_if(lambda self: self._offers("predict_log_proba"))
    def predict_log_proba(self, X: Data) -> Any:
        """Return the logarithms of the class probabilities of the samples in X."""
        return self._delegate("predict_log_proba", X)

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on X and y, weighted by ``sample_weight`` if that is given."""
        return float(super().score(*together_in_memory(type(self).__name__, X, y, sample_weight)))

    def _offers(self, method: str) -> bool:
        """Whether the classifier inside has this method or, before a fit, will have it."""
        raise NotImplementedError

    def _delegate(self, method: str, X: Data) -> Any:
        check_is_fitted(self, self._inner_name)
        return getattr(getattr(self, self._inner_name), method)(self._for_inner(X))

    def _for_inner(self, X: Data) -> Data:
        return X


class CertifyingWrapper(MetaEstimator, Wrapper):
    """A classifier with an ``estimator`` parameter and, once it is fitted, a ``certificate_``."""

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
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
