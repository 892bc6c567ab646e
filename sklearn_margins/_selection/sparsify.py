"""Sparsity from margin: fewer support vectors, or fewer non-zero weights."""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from .. import _parameters as rules
from .._certificates.certificate import NOT_CHECKED
from .._certificates.subject import Subject
from .._certificates.training_samples import restore
from .._core.data import read_training_set
from .._core.evidence import Caveat
from .._core.margins import Margins
from .._core.setup import Setup, using_setup
from .._core.signatures import are_same_rows, row_signatures
from .._estimators.base import evidence_of, fit_of, install_evidence, install_fit
from .._estimators.kernel_machine import KernelClassifier
from .._estimators.perceptron import KernelPerceptronClassifier
from .._estimators.sparsify import GivenLinearClassifier
from .._kernels import Kernel
from .._kernels.columns import UsedColumns
from .._perceptron.run import AUTO_MISTAKES, PerceptronOptions
from .._perceptron.train import train
from .._runtime.arrays import Data, count_rows
from .._runtime.dask_collections import together_in_memory
from .._runtime.memory import require_memory
from .._runtime.notices import gathering_warnings
from .._runtime.threads import thread_pool
from .setup_checks import Seal

# 0.1 of 30 weights is 3.0000000000000004 in float64, and must not be rounded up to 4.
_SHARE_DIGITS = 9
_OTHER_ROWS = Caveat(
    "sparsify was not given the model's training samples. Those chosen because a model gets them "
    "right are not independent draws.",
    "Pass the very X and y that the model was fitted on, or use bound_test_set on held-out "
    "samples.",
)
_OTHER_ORDER = Caveat(
    "sparsify was not given the training samples in their order, so it cannot tell which are the "
    "setup samples.",
    "Pass the very X and y that the model was fitted on.",
)
_UNKNOWN_ROWS = (
    f"{NOT_CHECKED}: that sparsify was given all of the model's training samples. That model keeps "
    "no record of them, and the bound is void if any were left out."
)
_KEPT = Caveat(
    "sparsify chose this model, by its training samples, over a perceptron that was no sparser.",
    "Certify the model that was given to sparsify, without trying both.",
)
_PAIRED = Caveat(
    "sparsify took the classes in pairs after it failed to separate each from the rest.",
    "Give sparsify a one-vs-one model.",
)


def sparsify(model: Any, X: Data, y: Any, *, weight_share: float | None = None) -> Any:
    """Replace a model that makes no training error with a smaller one that makes none either.

    A wide margin shows that a small model exists. If the model's normalised margin is Γ, with the
    intercept counted as one more feature, then by Novikoff's theorem a perceptron with the same
    kernel stops within 1/Γ² updates. This function runs that perceptron, so the result has at most
    1/Γ² support vectors. With more than two classes, the limit is the sum over the binary problems.

    Parameters
    ----------
    model : fitted classifier
        One of this package's classifiers, ``SVC``, ``NuSVC``, or a linear classifier with ``coef_``
        and ``intercept_``. It may be inside a Pipeline or a search. It is not changed.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        All the samples that the model was fitted on. With any others, the bounds on the result are
        not rigorous.
    y : array-like of shape (n_samples,)
        The class of each sample.
    weight_share : float in (0, 1], default=None
        For a linear model, this asks for few features instead of few support vectors. In each
        binary problem, this share of the weights is kept, the largest first and rounded up,
        together with the intercept. That is sure to leave no error if ``normalized_margin_`` is
        above √(1 − weight_share).

    Returns
    -------
    classifier
        A fitted `KernelPerceptronClassifier`, or a copy of the model if that has no more support
        vectors. With ``weight_share``, a linear classifier with ``coef_`` and no support vectors.
        If the model was a Pipeline, so is the result. Whatever voided the model's bounds also voids
        the result's, and its bounds allow for the candidates of any search.

    Raises
    ------
    ValueError
        If the model errs on X, has no margin, or would err with so few weights.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_margins import MaxMarginSVC, sparsify
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> model = MaxMarginSVC(gamma=1e-3, C=100).fit(X, y)
    >>> sparse = sparsify(model, X, y)
    >>> len(sparse.support_) < len(model.support_) / 2, sparse.score(X, y)
    (True, 1.0)
    """
    rules.check_value("sparsify", "weight_share", weight_share, rules.NONE | rules.real(0, 1, "(]"))
    check_is_fitted(model)
    X, y = together_in_memory("sparsify", X, y)
    subject = Subject(model)
    restore(subject, X)
    settings, strategy = _describe(subject.model)
    if n_errors := _count_errors(model, X, y):
        raise ValueError(
            f"sparsify needs a model without errors on X, and this one makes {n_errors}. Start "
            "from one that separates all its training samples, such as MaxMarginSVC(C=np.inf) or a "
            "perceptron with noise=0. For overlapping classes, KernelPerceptronClassifier("
            "max_iter=1, prediction='averaged') keeps only the mistakes of one pass. Its "
            "warning that it has not converged is then to be expected."
        )
    rows, y = subject.transform(X), column_or_1d(y)
    setup = _setup_among(subject, rows, y)
    if weight_share is None:
        result, caveats = _keep_few_rows(subject.model, rows, y, settings, strategy, setup)
    else:
        result = _keep_largest_weights(
            subject.model, rows, y, weight_share, settings, strategy, setup
        )
        caveats = []
    if fit_of(result):
        _pass_on_provenance(subject, result, rows, y, [*caveats, *setup.caveats])
    return _in_place_of_classifier(model, result)


def _setup_among(subject: Subject, X: Data, y: Any) -> Setup:
    """The model's setup samples. It knows them by position, so X must be in its old order."""
    if not subject.n_setup:
        return Setup()
    provenance, given = subject.provenance, row_signatures(X)
    known = provenance.signatures
    is_in_order = (
        len(known) == len(given)
        and np.array_equal(provenance.classes[subject.evidence[Margins].labels], y)
        and are_same_rows(known, given).all()
    )
    return Setup(provenance.setup_rows) if is_in_order else Setup(caveats=(_OTHER_ORDER,))


def _keep_few_rows(
    model: Any, X: Data, y: Any, settings: dict[str, Any], strategy: str, setup: Setup
) -> tuple[Any, list[Caveat]]:
    # A run that outlasts the model's support shows that the model is itself within Γ⁻².
    size = len(model.support_) if len(getattr(model, "support_", ())) else math.inf
    n_updates = max(len(getattr(model, "support_", y)), AUTO_MISTAKES)
    perceptron = KernelPerceptronClassifier(
        **settings, noise=0, order="worst_first", max_iter=-(-n_updates // len(y)), random_state=0
    )
    options, caveats = PerceptronOptions.of(perceptron), []
    # A perceptron that does not converge is simply not used.
    with thread_pool(perceptron.n_jobs), using_setup(perceptron, setup), gathering_warnings():
        data = read_training_set(perceptron, options, X, y)
        install_fit(perceptron, train(data, options, strategy))
        # The largest score can be right although no class is separable from all the rest.
        # The differences of the scores then separate each pair.
        if strategy == "ovr" and len(data.classes) > 2 and not np.all(perceptron.converged_):
            install_fit(perceptron, train(data, options, "ovo"))
            caveats = [_PAIRED]
    if not np.all(perceptron.converged_) or len(perceptron.support_) >= size:
        return copy.deepcopy(model), [_KEPT]
    return perceptron, caveats


def _pass_on_provenance(
    subject: Subject, result: KernelClassifier, X: Data, y: Any, caveats: list[Caveat]
) -> None:
    """Tell the result what its bounds must know of the model that it was made from."""
    # As plain caveats, since the result alone is no longer behind any scaler.
    caveats, notes = [Caveat(*each) for each in (*subject.caveats, *caveats)], list(subject.notes)
    gap = subject.provenance.signature_gap
    is_training_set = _are_training_rows(subject.model, X, y)
    if is_training_set is None:
        notes.append(_UNKNOWN_ROWS)
    elif not is_training_set:
        caveats.append(_OTHER_ROWS)
    if not is_training_set:
        gap = "the model given to sparsify may have learnt from other samples"
    own = evidence_of(result)
    evidence = own.with_provenance(
        samples=None,  # the result is meant to be small
        notes=tuple(notes),
        n_candidates=subject.n_candidates,
        n_rivals=1,
        gamma_share=min(subject.provenance.gamma_share, own.provenance.gamma_share),
        signature_gap=gap,
    )
    install_evidence(result, evidence.with_caveats(*caveats))


def _are_training_rows(model: Any, X: Data, y: Any) -> bool | None:
    """Whether these are all of them, with their labels. None if the model cannot tell."""
    given = row_signatures(X)
    if (fit := fit_of(model)) and (margins := fit.evidence.get(Margins)):
        known, labels = fit.evidence.provenance.signatures, margins.labels
        if not len(known) == len(labels) == len(given):
            return False
        own_labels = np.searchsorted(model.classes_, y)
        order, own_order = np.lexsort((known, labels)), np.lexsort((given, own_labels))
        same_labels = np.array_equal(labels[order], own_labels[own_order])
        return same_labels and bool(are_same_rows(known[order], given[own_order]).all())
    if not isinstance(model, SVC | NuSVC):
        return None
    # Every sample that an SVC gets wrong is a support vector, so one dropped or relabelled shows.
    if model.shape_fit_[0] != count_rows(X):
        return False
    if not np.array_equal(y[model.support_], np.repeat(model.classes_, model.n_support_)):
        return False
    if not model.support_vectors_.shape[0]:  # a precomputed or callable kernel
        return True
    return bool(are_same_rows(row_signatures(model.support_vectors_), given[model.support_]).all())


def _in_place_of_classifier(estimator: Any, result: Any) -> Any:
    """Copies of the Pipelines around a classifier, around ``result``. Searches are left out."""
    if isinstance(estimator, FrozenEstimator):
        return _in_place_of_classifier(estimator.estimator, result)
    if hasattr(estimator, "best_estimator_"):
        return _in_place_of_classifier(estimator.best_estimator_, result)
    if not isinstance(estimator, Pipeline):
        return result
    pipeline, (*steps, (name, last)) = copy.copy(estimator), estimator.steps
    pipeline.steps = [*copy.deepcopy(steps), (name, _in_place_of_classifier(last, result))]
    if isinstance(seal := vars(pipeline).get("_probes"), Seal) and seal.is_intact(estimator.steps):
        vars(pipeline)["_probes"] = Seal.of(pipeline.steps)
    return pipeline


def _describe(model: Any) -> tuple[dict[str, Any], str]:
    """The perceptron's parameters for the model's feature space, and its multiclass strategy."""
    settings = {"fit_intercept": bool(getattr(model, "fit_intercept", True))}
    if (fit := fit_of(model)) and (margins := fit.evidence.get(Margins)):
        fitted = margins.model
        kernel, strategy = fitted.kernel, fitted.scheme.strategy
        settings = {
            "fit_intercept": fitted.fit_intercept,
            "cache_size": model.cache_size,
            "n_jobs": model.n_jobs,
        }
    elif isinstance(model, SVC | NuSVC):
        kernel, strategy = Kernel(model.kernel, model.gamma, model.degree, model.coef0), "ovo"
    elif hasattr(model, "coef_") and hasattr(model, "classes_"):
        kernel, strategy = Kernel("linear"), "ovr"
    else:
        raise ValueError(
            f"sparsify needs a kernel or linear classifier, and got {type(model).__name__}. Pass "
            "one of this package's, SVC, NuSVC or one with coef_, alone or in a Pipeline or a "
            "search with refit=True."
        )
    if kernel.positive_definite is False:
        raise ValueError(
            f"This {kernel.name} kernel is not positive semi-definite, so the model has no margin "
            "to turn into sparsity. Use another kernel."
        )
    names = ("kernel", "gamma", "degree", "coef0", "normalize_kernel")
    values = kernel.function, kernel.shown_gamma, kernel.degree, kernel.coef0, kernel.normalize
    return settings | dict(zip(names, values, strict=True)), strategy


def _count_errors(model: Any, X: Data, y: Any) -> int:
    predicted, labels = model.predict(X), column_or_1d(y)
    if len(predicted) != len(labels):
        raise ValueError(
            f"X has {len(predicted)} samples and y has {len(labels)}. Pass one label each."
        )
    if len(np.unique(labels)) < len(model.classes_):
        raise ValueError(
            "y lacks some of the model's classes. Pass the samples that it was fitted on."
        )
    return int(np.count_nonzero(predicted != labels))


def _keep_largest_weights(
    model: Any, X: Data, y: Any, share: float, settings: dict[str, Any], strategy: str, setup: Setup
) -> GivenLinearClassifier:
    if not hasattr(model, "coef_"):
        raise ValueError(
            "weight_share needs a linear model, with coef_. Use kernel='linear', or leave "
            "weight_share out to get few support vectors."
        )
    coef = sp.csr_array(model.coef_) if sp.issparse(model.coef_) else np.atleast_2d(model.coef_)
    n_kept = math.ceil(round(share * coef.shape[1], _SHARE_DIGITS))
    coef = _largest_in_each_row(coef, n_kept)
    result = GivenLinearClassifier(
        coef,
        model.intercept_ + np.zeros(coef.shape[0]),
        multi_class=strategy,
        normalize_kernel=settings["normalize_kernel"],
        fit_intercept=settings["fit_intercept"],
    )
    with using_setup(result, setup):
        result.fit(X, y)
    if n_errors := _count_errors(result, X, y):
        raise ValueError(
            f"With its {n_kept} largest weights of {coef.shape[1]}, the model makes {n_errors} "
            "errors on X. Raise weight_share: any value above 1 − Γ² is enough, for a model of "
            "normalised margin Γ."
        )
    return result


def _largest_in_each_row(coef: Any, n_kept: int) -> Any:
    """A copy with the other weights set to 0. It is dense, unless most of its columns are empty."""
    columns = UsedColumns.of(coef)
    coef = columns.narrow(coef)
    # Sorting holds the copy, its absolute values, their negation and the order.
    require_memory(4 * 8 * math.prod(coef.shape), "A dense coef_", "Leave weight_share out.")
    coef = np.array(coef.toarray() if sp.issparse(coef) else coef, np.float64)
    dropped = np.argsort(-np.abs(coef), axis=1, kind="stable")[:, n_kept:]
    np.put_along_axis(coef, dropped, 0.0, axis=1)
    return coef if columns.kept is None else sp.csr_matrix(columns.widen(sp.csr_array(coef)))
