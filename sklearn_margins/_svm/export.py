"""A fitted SVM as one of scikit-learn's. All that we use of its libsvm state is here.

scikit-learn has no public way to build a fitted estimator, so this sets the private attributes that
its ``fit`` would. tests/svm/test_export.py compares them with those of a real fit.
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from .._core.kernel_checks import own_copy
from .._core.model import FittedModel
from .._kernels.columns import UsedColumns
from .._runtime.arrays import count_rows

_LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed", "callable")
_OR_ONNX = "To deploy this model without this package, convert it with sklearn_margins.onnx."
# libsvm sums a linear model's terms. Their rounding may reach this share of the decision values.
_MOST_ERROR = 1e-7


def to_libsvm(estimator: Any, model: FittedModel, kind: Any) -> Any:
    """The estimator has this model, and the fitted attributes of scikit-learn's class ``kind``."""
    _check_expressible(model, kind.__name__)
    twin = kind()
    twin.set_params(**_parameters(model, clone(estimator).get_params(deep=False), twin))
    if model.kernel.is_linear and not _terms_give_coef(model):
        model = _with_coef_as_vectors(model)
    shown = ("classes_", "class_weight_", "n_features_in_", "feature_names_in_", "offset_")
    vars(twin).update(
        {name: copy(getattr(estimator, name)) for name in shown if hasattr(estimator, name)},
        n_iter_=copy(estimator.n_iter_),
        _num_iter=np.array(estimator.n_iter_, np.int32, ndmin=1),
        fit_status_=estimator.fit_status_,
        **_vectors(model, estimator.shape_fit_),
        **_coefficients(model),
        **_probabilities(model, twin),
    )
    return twin


def _check_expressible(model: FittedModel, name: str) -> None:
    kernel, start = model.kernel, f"scikit-learn's {name} cannot express this model"
    if kernel.name not in _LIBSVM_KERNELS:
        raise ValueError(f"{start}: it has no {kernel.name} kernel. {_OR_ONNX}")
    if kernel.gammas is not None:
        raise ValueError(f"{start}: it has one gamma for all the features. {_OR_ONNX}")
    if kernel.is_normalized and not kernel.is_distance_based:
        raise ValueError(f"{start}: it cannot normalise a kernel. {_OR_ONNX}")
    if model.n_classes > 2 and not model.is_pairwise:
        raise ValueError(f"{start}: it is always one-vs-one, and never one-vs-rest. {_OR_ONNX}")


def _parameters(model: FittedModel, ours: dict[str, Any], twin: Any) -> dict[str, Any]:
    """The kernel is the fitted one, whatever ``set_params`` has done since."""
    kernel = own_copy(model.kernel)
    ours |= {"kernel": kernel.function, "degree": kernel.degree, "coef0": kernel.coef0}
    if kernel.uses_gamma:
        ours["gamma"] = kernel.gamma
    ours.pop("probability", None)  # The default is not False in every release.
    if getattr(model, "sigmoids", None):
        ours["probability"] = True
    return {name: ours[name] for name in twin.get_params() if name in ours}


def _vectors(model: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    kernel, n_support = model.kernel, len(model.support)
    vectors, support = model.support_vectors.copy(), model.support
    state: dict[str, Any] = {}
    if sp.issparse(vectors):
        vectors = sp.csr_matrix((vectors.data, vectors.indices, vectors.indptr), vectors.shape)
    if kernel.is_callable:  # The function is then called on these, and ``support_`` picks columns.
        state["_BaseLibSVM__Xfit"] = clone(model.samples, safe=False)
        support = np.arange(n_support) if model.columns is None else model.columns
        shape = (count_rows(model.samples), *shape[1:])
    if model.n_classes:
        counts = np.bincount(model.support_labels, minlength=model.n_classes)
    else:
        counts = np.array([n_support, n_support])
    return state | {
        "support_": support.astype(np.int32),
        "support_vectors_": vectors,
        "_n_support": counts.astype(np.int32),
        "_sparse": sp.issparse(vectors),
        "_gamma": kernel.gamma,
        "shape_fit_": shape,
    }


def _coefficients(model: FittedModel) -> dict[str, Any]:
    """With two classes, libsvm's own function is positive for the first."""
    dual_coef = np.array(model.dense_dual_coef, order="C")
    if sp.issparse(model.support_vectors):  # libsvm reads the stored values as a full table.
        n_rows, n_columns = dual_coef.shape
        columns, starts = np.tile(np.arange(n_columns), n_rows), n_columns * np.arange(n_rows + 1)
        dual_coef = sp.csr_matrix((dual_coef.ravel(), columns, starts), dual_coef.shape)
    sign = -1 if model.n_classes == 2 else 1
    return {
        "dual_coef_": dual_coef,
        "intercept_": model.intercepts.copy(),
        "_dual_coef_": sign * dual_coef,
        "_intercept_": sign * model.intercepts,
    }


def _probabilities(model: FittedModel, twin: Any) -> dict[str, Any]:
    has_some = twin.get_params().get("probability") is True
    A, B = getattr(model, "sigmoids", None) if has_some else (np.zeros(0), np.zeros(0))  # type: ignore[misc]
    return {"_probA": A.copy(), "_probB": B.copy(), "_effective_probability": has_some}


def _terms_give_coef(model: FittedModel) -> bool:
    """Whether the sum over the support vectors gives a linear model's values at those vectors."""
    vectors = model.samples
    if not vectors.shape[0]:
        return True
    exact, summed = model.expansion.coef, replace(model, coef=None).expansion.coef
    vectors, exact, summed = map(UsedColumns.of(vectors).narrow, (vectors, exact, summed))
    values, differences = (_dense(vectors @ w.T) for w in (exact, exact - summed))
    terms = np.abs(model.dense_dual_coef).max(axis=0) @ abs(vectors)
    rounding = np.finfo(float).eps * (abs(vectors) @ terms).max()
    # One outlying support vector must not excuse an error at all the others.
    spreads = np.maximum(np.median(np.abs(values - np.median(values, axis=0)), axis=0), 1.0)
    return bool((np.abs(differences) + rounding <= _MOST_ERROR * spreads).all())


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _with_coef_as_vectors(model: Any) -> FittedModel:
    """The same linear functions, each with its w as its only support vector."""
    n_functions = len(model.intercepts)
    numbers = np.arange(n_functions)
    model = replace(model, samples=model.expansion.coef, support=numbers)
    if not model.is_pairwise:
        labels = {"support_labels": np.ones(1, int)} if model.n_classes else {}
        return replace(model, dual_coef=np.ones((1, 1)), **labels)
    first, second = model.scheme.pairs.T
    dual_coef = np.zeros((model.scheme.n_slots, n_functions))
    dual_coef[second - 1, numbers] = 1.0
    return replace(model, dual_coef=dual_coef, support_labels=first)
