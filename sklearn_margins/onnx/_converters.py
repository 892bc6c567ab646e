"""The outputs of each kind of estimator, in the form that skl2onnx gives scikit-learn's."""

import math
from typing import Any

import numpy as np
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.multiclass import OneVsRestClassifier

from .._core.model import FittedClassifier
from .._estimators.base import model_of
from .._selection.certified.class_threshold import Threshold
from . import _classes as classes
from ._functions import check_convertible, function_values
from ._graph import DOUBLE, OLDEST_OPSET, Graph, Value


class Adapter(ClassifierMixin, BaseEstimator):
    """What a parser hands skl2onnx in place of a classifier, with all that its converter needs."""

    #: Whether the second output becomes a dict for each sample, which ONNX has only in float32.
    feeds_zipmap = False
    #: Whether ``decision_function`` has a column for each pair of classes.
    scores_pairs: bool
    has_probabilities: bool


class Classifier(Adapter):
    """One of our classifiers, with any threshold that a ``CertifiedClassifier`` has given it."""

    def __init__(self, estimator: Any, threshold: Threshold | None = None) -> None:
        self.estimator, self.threshold = estimator, threshold
        self.model: FittedClassifier = model_of(estimator)
        self.classes_ = estimator.classes_
        self.has_probabilities = self.model.has_probabilities
        shape = getattr(estimator, "decision_function_shape", None)
        self.scores_pairs = shape == "ovo" and self.model.scheme.pairwise


class OneVsRest(Adapter):
    """A ``OneVsRestClassifier`` of our classifiers. Each reads its own span of the inputs.

    skl2onnx's converter takes any score for a probability, and so cuts it at 1/2. Where there are
    probabilities, it takes the labels from those, and scikit-learn from the decision values.
    """

    def __init__(self, wrapper: Any, parts: list[Classifier], spans: list[slice]) -> None:
        self.wrapper, self.parts, self.spans = wrapper, parts, spans
        self.classes_, self.scores_pairs = wrapper.classes_, False
        self.has_probabilities = all(part.has_probabilities for part in parts)


def _adapter_of(operator: Any) -> Any:
    """An ensemble converts its parts without parsing them, so those come as they are."""
    given = operator.raw_operator
    if isinstance(given, OneVsRestClassifier):
        parts = list(map(Classifier, given.estimators_))
        return OneVsRest(given, parts, [slice(None)] * len(parts))
    return given if isinstance(given, Adapter) else Classifier(given)


def shape_classifier(operator: Any) -> None:
    classifier, n_samples = _adapter_of(operator), _count_samples(operator)
    has_numbers = classifier.classes_.dtype.kind in "biuf"
    operator.outputs[0].type = (Int64TensorType if has_numbers else StringTensorType)([n_samples])
    n_columns = None if classifier.scores_pairs else len(classifier.classes_)
    operator.outputs[1].type = _float_type(operator)([n_samples, n_columns])


def convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    """The outputs are the label, and the probabilities or else the decision values."""
    classifier = _adapter_of(operator)
    model = classifier.model
    values = _values(_new_graph(scope, container), operator.inputs, classifier.estimator)
    shifted = values
    if (threshold := classifier.threshold) is None:
        break_ties = bool(getattr(classifier.estimator, "break_ties", False))
        winners = classes.winners(model, values, break_ties)
    else:
        shifted = values - (threshold.value if threshold.position else -threshold.value)
        winners = classes.binary_winners(shifted, zero_is_positive=not threshold.position)

    if classifier.has_probabilities and not _wants_raw_scores(scope, operator, container):
        scores = classes.probabilities(model, values)
    else:
        scores = values if classifier.scores_pairs else classes.class_scores(model, shifted)
    _finish(operator, container, _labels(classifier, winners), scores)


def shape_one_vs_rest(operator: Any) -> None:
    shape_classifier(operator)
    if _adapter_of(operator).wrapper.multilabel_:
        operator.outputs[0].type = Int64TensorType(operator.outputs[1].type.shape)


def convert_one_vs_rest(scope: Any, operator: Any, container: Any) -> None:
    classifier, graph = _adapter_of(operator), _new_graph(scope, container)
    parts, is_multilabel = classifier.parts, classifier.wrapper.multilabel_
    columns = [
        _values(graph, operator.inputs[span], part.estimator)
        for part, span in zip(parts, classifier.spans, strict=True)
    ]
    scores = (-columns[0]).beside(*columns) if len(parts) == 1 else columns[0].beside(*columns[1:])
    labels = scores.is_above(0.0) if is_multilabel else _labels(classifier, scores.argmax())

    if classifier.has_probabilities and not _wants_raw_scores(scope, operator, container):
        scores, *others = map(classes.probabilities, [part.model for part in parts], columns)
        if others:
            scores = scores.take([1]).beside(*(each.take([1]) for each in others))
        if not is_multilabel:
            scores = scores / scores.sum()
    _finish(operator, container, labels, scores)


def _wants_raw_scores(scope: Any, operator: Any, container: Any) -> bool:
    given = operator.raw_operator
    return bool((scope.get_options(given) | container.get_options(given)).get("raw_scores"))


def _labels(classifier: Any, winners: Value) -> Value:
    labels = classifier.classes_
    labels = labels.astype(np.int64 if labels.dtype.kind in "biuf" else object)
    return winners.graph.apply("Gather", labels, winners)


def shape_regressor(operator: Any) -> None:
    operator.outputs[0].type = _float_type(operator)([_count_samples(operator), 1])


def convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    values = _values(_new_graph(scope, container), operator.inputs, operator.raw_operator)
    _finish(operator, container, values)


def shape_detector(operator: Any) -> None:
    operator.outputs[0].type = Int64TensorType([_count_samples(operator), 1])
    operator.outputs[1].type = _float_type(operator)([_count_samples(operator), 1])


def convert_detector(scope: Any, operator: Any, container: Any) -> None:
    values = _values(_new_graph(scope, container), operator.inputs, operator.raw_operator)
    _finish(operator, container, values.is_above(0.0) * 2.0 - 1.0, values)


def _new_graph(scope: Any, container: Any) -> Graph:
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(f"This model needs a target_opset of at least {OLDEST_OPSET}.")
    n_bytes = sum(8 * math.prod(constant.dims) for constant in container.initializers)
    return Graph(scope.get_unique_variable_name, container.target_opset, n_bytes)


def _values(graph: Graph, inputs: list[Any], estimator: Any) -> Value:
    model = model_of(estimator)
    check_convertible(model)
    first, *others = (Value(graph, each.full_name).apply("Cast", to=DOUBLE) for each in inputs)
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
    feeds_zipmap = getattr(operator.raw_operator, "feeds_zipmap", False)
    return DoubleTensorType if is_double and not feeds_zipmap else FloatTensorType
