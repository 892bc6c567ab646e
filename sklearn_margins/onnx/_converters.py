"""The outputs of each kind of estimator, in the form that skl2onnx gives scikit-learn's."""

from typing import Any

import numpy as np
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import BaseEstimator, ClassifierMixin

from .._estimators.bayes_point import BayesPointClassifier
from .._estimators.record_holder import record_of
from .._fitted.classifier import FittedClassifier
from .._selection.hold_out import Threshold
from . import _classes as classes
from ._functions import check_convertible, function_values
from ._graph import DOUBLE, OLDEST_OPSET, Graph, Value


class Classifier(ClassifierMixin, BaseEstimator):
    """One of our classifiers, with any threshold that a ``CertifiedClassifier`` has given it."""

    def __init__(self, estimator: Any, threshold: Threshold | None = None) -> None:
        self.estimator, self.threshold = estimator, threshold

    @classmethod
    def of(cls, given: Any) -> "Classifier":
        return given if isinstance(given, cls) else cls(given)

    @property
    def classes_(self) -> Any:
        return self.estimator.classes_

    @property
    def model(self) -> FittedClassifier:
        return record_of(self.estimator).model

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.estimator, BayesPointClassifier) or self.model.sigmoids is not None

    @property
    def scores_pairs(self) -> bool:
        """Whether ``decision_function`` has a column for each pair of classes."""
        shape = getattr(self.estimator, "decision_function_shape", None)
        return shape == "ovo" and self.model.scheme.pairwise


def shape_classifier(operator: Any) -> None:
    classifier, n_samples = Classifier.of(operator.raw_operator), _count_samples(operator)
    has_numbers = classifier.classes_.dtype.kind in "biuf"
    operator.outputs[0].type = (Int64TensorType if has_numbers else StringTensorType)([n_samples])
    n_columns = None if classifier.scores_pairs else len(classifier.classes_)
    operator.outputs[1].type = _float_type(operator)([n_samples, n_columns])


def convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    """The outputs are the label, and the probabilities or else the decision values."""
    classifier = Classifier.of(operator.raw_operator)
    model, values = classifier.model, _values(scope, operator, container, classifier.estimator)
    shifted = values
    if (threshold := classifier.threshold) is None:
        break_ties = bool(getattr(classifier.estimator, "break_ties", False))
        winners = classes.winners(model, values, break_ties)
    else:
        shifted = values - (threshold.value if threshold.position else -threshold.value)
        winners = classes.binary_winners(shifted, zero_is_positive=not threshold.position)

    options = scope.get_options(operator.raw_operator) | container.get_options(
        operator.raw_operator
    )
    if classifier.has_probabilities and not options.get("raw_scores"):
        if model.sigmoids is None:
            scores = classes.softmax_probabilities(model, values)
        else:
            scores = classes.sigmoid_probabilities(model, values)
    else:
        scores = values if classifier.scores_pairs else classes.class_scores(model, shifted)
    labels = classifier.classes_
    labels = labels.astype(np.int64 if labels.dtype.kind in "biuf" else object)
    _finish(operator, container, values.graph.apply("Gather", labels, winners), scores)


def shape_regressor(operator: Any) -> None:
    operator.outputs[0].type = _float_type(operator)([_count_samples(operator), 1])


def convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    _finish(operator, container, _values(scope, operator, container, operator.raw_operator))


def shape_detector(operator: Any) -> None:
    operator.outputs[0].type = Int64TensorType([_count_samples(operator), 1])
    operator.outputs[1].type = _float_type(operator)([_count_samples(operator), 1])


def convert_detector(scope: Any, operator: Any, container: Any) -> None:
    values = _values(scope, operator, container, operator.raw_operator)
    _finish(operator, container, values.is_above(0.0) * 2.0 - 1.0, values)


def _values(scope: Any, operator: Any, container: Any, estimator: Any) -> Value:
    model = record_of(estimator).model
    check_convertible(model)
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(f"This model needs a target_opset of at least {OLDEST_OPSET}.")
    graph = Graph(scope.get_unique_variable_name, container.target_opset)
    first, *others = (
        Value(graph, each.full_name).apply("Cast", to=DOUBLE) for each in operator.inputs
    )
    return function_values(model, first.beside(*others) if others else first)


def _finish(operator: Any, container: Any, *results: Value) -> None:
    for result, output in zip(results, operator.outputs, strict=True):
        if isinstance(output.type, StringTensorType):
            result.apply("Identity", output=output.full_name)
        else:
            element = output.type.to_onnx_type().tensor_type.elem_type
            result.apply("Cast", output=output.full_name, to=element)
    results[0].graph.write_to(container)


def _count_samples(operator: Any) -> int | None:
    return operator.inputs[0].get_first_dimension()


def _float_type(operator: Any) -> type:
    is_double = isinstance(operator.inputs[0].type, DoubleTensorType)
    return DoubleTensorType if is_double else FloatTensorType
