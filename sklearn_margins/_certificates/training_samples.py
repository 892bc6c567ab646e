"""The training samples, if a model has kept them or the caller gives them."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._core.margins import Margins
from .._core.signatures import are_same_rows, overlap, row_signatures
from .._estimators.base import fit_of, install_evidence, threads_of
from .._kernels import Kernel
from .._runtime.arrays import Data, Floats, count_rows, take_rows
from .._runtime.dask_collections import in_memory
from .subject import Subject

# So many samples are checked by their scores too, since one huge column can fill a signature.
_N_CHECKED = 256


def training_samples(subject: Subject, X: Data) -> Data | None:
    """The training set, if the model has kept it or if it is X."""
    model, provenance = subject.evidence[Margins].model, subject.provenance
    if model.kernel.has_formula and len(model.support) == provenance.n_given:
        return take_rows(model.samples, np.argsort(model.support))
    kept = provenance.samples
    return as_training_samples(subject, X) if kept is None else kept


def as_training_samples(subject: Subject, X: Data) -> Data | None:
    """X as the kernel met it in ``fit``, or None unless X is the training set, in its order."""
    margins, provenance = subject.evidence[Margins], subject.provenance
    X = in_memory(X, "A bound from the training samples")
    if X is None or not hasattr(X, "__len__") or count_rows(X) != provenance.n_given:
        return None
    samples = subject.transform(X)
    known, given = provenance.signatures, row_signatures(samples)[margins.labels >= 0]
    if provenance.is_stripped:
        if not _holds_support_vectors(given, margins.model):
            return None
    elif len(known) != len(given) or not are_same_rows(known, given).all():
        return None
    samples = for_kernel(margins.model.kernel, samples)
    return samples if margins.gives_scores(samples, len(given) // _N_CHECKED + 1) else None


def restore(subject: Subject, X_train: Data) -> bool:
    """Give the subject a copy of its stored model that knows its training samples again.

    Return False, and change nothing, if X_train is seen to be something else.
    """
    fit, evidence = fit_of(subject.model), subject.evidence
    if fit is None or fit.model is None or not evidence.awaits_samples:
        return True
    if (margins := evidence.get(Margins)) and margins.has_weights:
        if (samples := as_training_samples(subject, X_train)) is None:
            return False
        signatures = row_signatures(samples)[margins.labels >= 0]
        with threads_of(subject.model):
            evidence = replace(
                evidence, parts=tuple(part.restored(samples) for part in evidence.parts)
            )
    else:
        signatures = row_signatures(subject.transform(X_train))
        if not _holds_support_vectors(signatures, fit.model):
            return False
    subject.model = copy.copy(subject.model)
    install_evidence(
        subject.model, evidence.with_provenance(signatures=signatures, is_stripped=False)
    )
    return True


def support_signatures(model: Any) -> Floats:
    """Those of the samples that its functions hold. Under a precomputed kernel there are none."""
    return np.concatenate([[], *(row_signatures(X) for X in model.kept_samples if count_rows(X))])


def _holds_support_vectors(signatures: Floats, model: Any) -> bool:
    vectors = support_signatures(model)
    return not len(vectors) or overlap(signatures, vectors)[0] == 1


def for_kernel(kernel: Kernel, X: Data) -> Data:
    """Samples in the form in which ``fit`` hands them to the kernel."""
    if not kernel.is_callable:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, order="C", copy=sp.issparse(X))
        if sp.issparse(X):
            X.sum_duplicates()
    elif sp.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple) and isinstance(X[0], list | tuple | np.ndarray):
        is_table = len({len(sample) for sample in X}) == 1
        if is_table and (table := np.asarray(X)).dtype.kind in "biuf":
            X = table
    return X
