"""Those training samples that a model has kept or that the caller gives, and their kernel."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._estimators.record_holder import install_record, record_of
from .._fitted.model import FittedModel
from .._fitted.record import FitRecord
from .._fitted.signatures import are_same_rows, overlap, row_signatures
from .._kernels import Gram, Kernel, training_gram
from .._runtime.arrays import Data, Floats, Indices, count_rows
from .._runtime.dask_collections import in_memory
from .._runtime.memory import as_bytes
from .subject import Subject

# So many samples are checked by their scores too, since one huge column can fill a signature.
_N_CHECKED = 256


@dataclass(frozen=True)
class UnitGram:
    """The kernel matrix as the margin bounds see it.

    The intercept is one more coordinate, and each sample is scaled to unit length.
    """

    gram: Gram

    @classmethod
    def of(cls, model: FittedModel, X: Data, cache_bytes: float = 0) -> "UnitGram":
        return cls(training_gram(model.kernel, X, cache_bytes).with_constant(model.fit_intercept))

    @cached_property
    def scales(self) -> Floats:
        """The factor for each sample. One that is zero in feature space stays zero."""
        return inverse_lengths(self.gram.diagonal())

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self.gram.block(rows, columns).astype(np.float64, copy=False)
        block *= self.scales[rows, None]
        block *= self.scales[columns]
        return block


@dataclass(frozen=True)
class KnownSamples:
    """Some or all of the training samples."""

    gram: UnitGram
    #: For each sample given to ``fit``, its place in ``gram``, or −1 if it is not known.
    places: Indices


def inverse_lengths(squares: Floats) -> Floats:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def training_samples(subject: Subject, X: Data) -> Data | None:
    """The training set, if the model has kept it or if it is X."""
    kept = subject.record.training_samples
    return as_training_samples(subject, X) if kept is None else kept


def as_training_samples(subject: Subject, X: Data) -> Data | None:
    """X as the kernel met it in ``fit``, or None unless X is the training set, in its order."""
    record, X = record_of(subject.model), in_memory(X, "A bound from the training samples")
    if X is None or not hasattr(X, "__len__") or count_rows(X) != len(record.labels):
        return None
    samples = subject.transform(X)
    known, given = record.provenance.signatures, row_signatures(samples)[record.labels >= 0]
    if record.provenance.is_stripped:
        if not _holds_support_vectors(given, record):
            return None
    elif len(known) != len(given) or not are_same_rows(known, given).all():
        return None
    samples, step = for_kernel(record.model.kernel, samples), len(given) // _N_CHECKED + 1
    is_same = record.gives_scores(samples, as_bytes(subject.model.cache_size), step)
    return samples if is_same else None


def restore(subject: Subject, X_train: Data) -> bool:
    """Give the subject a copy of its stored model that knows its training samples again.

    Return False, and change nothing, if X_train is seen to be something else.
    """
    record = subject.fit_record
    if record is None or not record.awaits_samples:
        return True
    if subject.has_record and subject.record.has_margins:
        if (samples := as_training_samples(subject, X_train)) is None:
            return False
        signatures = row_signatures(samples)[subject.record.labels >= 0]
        with subject.threads():
            record = subject.record.restored(samples, as_bytes(subject.model.cache_size))
    else:
        signatures = row_signatures(subject.transform(X_train))
        if not _holds_support_vectors(signatures, record):
            return False
    subject.model = copy.copy(subject.model)
    install_record(subject.model, record.with_provenance(signatures=signatures, is_stripped=False))
    return True


def support_signatures(record: FitRecord) -> Floats:
    """Those of the samples that its functions hold. Under a precomputed kernel there are none."""
    kept = [model.samples for model in record.models if model.samples is not None]
    return np.concatenate([[], *(row_signatures(each) for each in kept if count_rows(each))])


def _holds_support_vectors(signatures: Floats, record: FitRecord) -> bool:
    vectors = support_signatures(record)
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


def known_samples(subject: Subject, samples: Data | None) -> KnownSamples | None:
    """All the training samples if they are given, or else those that the model keeps, if any."""
    model, n_given = subject.record.model, len(subject.record.labels)
    rows: Indices = np.arange(n_given)
    if samples is None:
        samples = model.samples
        if samples is not None and model.columns is None:
            rows = model.support
        if samples is None or not len(rows) or count_rows(samples) != len(rows):
            return None
    places = np.full(n_given, -1)
    places[rows] = np.arange(len(rows))
    cache_bytes = as_bytes(subject.model.cache_size)
    return KnownSamples(UnitGram.of(model, samples, cache_bytes), places)
