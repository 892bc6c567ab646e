"""A fitted function, f(x) = Σ αᵢ k(xᵢ, x) + b, at new points."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from .._runtime.arrays import Data, Floats, count_rows, spans, take_rows
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map, thread_count
from .columns import UsedColumns
from .costs import SETTING_UP_SOURCE, WORTH_FLOAT32, WORTH_SKIPPING, direct_entry
from .direct import DirectFormula, add_direct_sums, as_columns, is_direct
from .factory import gram_between, normalizing_scales
from .families import OVERFLOW_REMEDY
from .gram import Gram
from .samples import Samples
from .source import unit_scales
from .weights import RowWeights

# A chunk of new samples takes an eighth of the cache, so that several threads can each hold one.
_CHUNKS_IN_CACHE = 8
# Its length is a whole number of panels, and short enough to leave work for every thread.
_CHUNK_STEP, _LONGEST_CHUNK = 64, 4096
# If one panel would not fit in the cache, it may be as short as a vector of the processor.
_SHORTEST_CHUNK = 8
# The numbers that are allowed for a sparse sample while it is projected on w.
_SPARSE_SAMPLE_FLOATS = 64


def map_chunks(
    basis: Samples,
    X: Data,
    function: Callable[[Gram], Any],
    cache_bytes: float,
    floats_per_row: int = 1,
) -> Any:
    """Stack ``function(gram)`` over chunks of X, where gram is basis × chunk.

    ``function`` returns an array with a row for each of the gram's columns, and holds about
    ``floats_per_row`` numbers for each while it runs.
    """
    if basis.chosen is not None:
        floats_per_row += len(basis) + (X.shape[1] if basis.X is None else count_rows(basis.X))
    elif basis.kernel.has_formula:
        stays_sparse = sp.issparse(X) and basis.layout.compressed
        floats_per_row += 2 * (X.nnz // X.shape[0] if stays_sparse else X.shape[1])
    return _stack(lambda part: function(gram_between(basis, part)), X, cache_bytes, floats_per_row)


class Expansion:
    """Several functions over one basis xᵢ. With a linear kernel, ``coef`` may give each w."""

    def __init__(
        self, basis: Samples, weights: RowWeights, intercepts: Floats, coef: Any = None
    ) -> None:
        self.basis, self.weights, self.intercepts, self._coef = basis, weights, intercepts, coef

    @cached_property
    def coef(self) -> Any:
        """w for each function of a linear kernel; sparse if the basis is."""
        if self._coef is not None:
            return self._coef
        basis = self.basis
        weights = (
            self.weights.scaled(normalizing_scales(basis))
            if basis.kernel.is_normalized
            else self.weights
        )
        parts = weights.values, weights.outputs, weights.starts
        by_output = sp.csr_array(parts, shape=(len(basis), weights.n_outputs)).T
        if not sp.issparse(basis.X):
            return by_output @ basis.X
        columns = UsedColumns.of(basis.X)
        coef = sp.csr_array(by_output @ columns.narrow(basis.X))
        return type(basis.X)(columns.widen(coef))

    @cached_property
    def without_intercepts(self) -> "Expansion":
        return Expansion(self.basis, self.weights, np.zeros(len(self.intercepts)), self._coef)

    @cached_property
    def _projection(self) -> tuple[UsedColumns, Any]:
        """The columns in which some w is not zero, and those columns × functions."""
        columns = UsedColumns.of(self.coef)
        directions = columns.narrow(self.coef).T
        return columns, directions.tocsr() if sp.issparse(directions) else directions

    def evaluate(
        self, X: Data, cache_bytes: float, reduce: Callable[[Floats], Any] = lambda values: values
    ) -> Any:
        """``reduce`` of the samples × functions matrix of values, which is never held whole."""

        def finish(values: Floats) -> Any:
            if not np.isfinite(values).all():
                raise ValueError(f"The decision function overflows on X. {OVERFLOW_REMEDY}")
            return reduce(values + self.intercepts)

        if self._is_quicker_directly(X):
            return finish(self._evaluate_directly(X))
        floats_per_row = 3 * self.weights.n_outputs
        if self._projects:
            floats_per_row += _SPARSE_SAMPLE_FLOATS if sp.issparse(X) else X.shape[1]
            return _stack(
                lambda chunk: finish(self._project(chunk)), X, cache_bytes, floats_per_row
            )
        return map_chunks(
            self.basis,
            X,
            lambda gram: finish(gram.combine(None, self.weights).T),
            cache_bytes,
            floats_per_row,
        )

    def gains_by_float32(self, X: Data) -> bool:
        """Whether ``estimate`` is worth its second look at some of these samples."""
        kernel = self.basis.kernel
        if kernel.family.rounding is None or kernel.is_normalized:
            return False
        width = X.nnz // X.shape[0] if sp.issparse(X) else X.shape[1]
        return X.shape[0] > 1 and X.shape[0] * len(self.basis) * direct_entry(width) > WORTH_FLOAT32

    def estimate(self, X: Data, cache_bytes: float, reduce: Callable[[Floats, Floats], Any]) -> Any:
        """``reduce`` of the values as float32 gives them, in half the time, and of their errors.

        The terms' errors are added at their worst, because those of repeated samples are equal.
        """

        def of_chunk(gram: Gram) -> Any:
            gram = gram.in_float32() or gram
            by_row, by_column = gram.rounding()
            terms = self.weights.scaled(by_row)
            by_output = np.bincount(terms.outputs, np.abs(terms.values), terms.n_outputs)
            values = gram.combine(None, self.weights).T + self.intercepts
            return reduce(values, np.outer(by_column, by_output))

        return map_chunks(self.basis, X, of_chunk, cache_bytes, 6 * self.weights.n_outputs)

    @cached_property
    def _projects(self) -> bool:
        """Whether to use each w of a linear kernel. Many pairs of classes may share few samples."""
        has_few_samples = self._coef is None and 0 < len(self.basis) < self.weights.n_outputs
        return self.basis.kernel.is_linear and not has_few_samples

    @cached_property
    def _columns(self) -> Floats | None:
        """The basis as ``direct_row`` takes it, if that can compute the kernel."""
        points = self.basis.scaled
        return as_columns(points) if is_direct(self.basis.kernel, points) else None

    def _is_quicker_directly(self, X: Data) -> bool:
        kernel = self.basis.kernel
        if not kernel.has_formula or self._projects or not isinstance(X, np.ndarray):
            return False
        for_each = len(self.basis) * direct_entry(X.shape[1]) + len(self.weights.values)
        is_small = len(X) * for_each < SETTING_UP_SOURCE
        if len(X) == 1:  # It fills no panel, so a source gains only by the zeros that it skips.
            is_small |= (
                len(self.basis) * X.shape[1] < WORTH_SKIPPING or not self.basis.layout.compressed
            )
        return is_small and self._columns is not None and is_direct(kernel, X)

    def _evaluate_directly(self, X: Floats) -> Floats:
        values, formula = (
            np.zeros((len(X), self.weights.n_outputs)),
            DirectFormula.of(self.basis.kernel),
        )
        assert self._columns is not None
        new = as_columns(self.basis.kernel.scaled(X))
        add_direct_sums(formula, new, self._columns, *self.weights[:3], values)
        return values

    def _project(self, X: Data) -> Floats:
        columns, directions = self._projection
        with np.errstate(all="ignore"):
            values = columns.narrow(X) @ directions
            values = values.toarray() if sp.issparse(values) else np.asarray(values)
            if self.basis.kernel.is_normalized:
                squares = row_norms(X, squared=True)
                # A length that overflows would give a scale of zero, and hide the overflow.
                values *= np.where(np.isinf(squares), np.nan, unit_scales(squares))[:, None]
        return values


def _stack(
    function: Callable[[Data], Any], X: Data, cache_bytes: float, floats_per_row: int
) -> Any:
    """Apply ``function`` to chunks of samples, whose size does not depend on the thread count."""
    n_rows, row_bytes = count_rows(X), 8 * floats_per_row
    fitting = cache_bytes / _CHUNKS_IN_CACHE // row_bytes
    step = int(min(max(fitting // _CHUNK_STEP, 1) * _CHUNK_STEP, _LONGEST_CHUNK))
    if step * row_bytes > cache_bytes:  # With hundreds of classes, a sample has that many values.
        step = int(max(fitting, _SHORTEST_CHUNK))
    if n_rows <= step:
        return function(X)
    first = function(take_rows(X, slice(0, step)))
    shape = (n_rows, *first.shape[1:])
    require_memory(np.prod(shape) * first.itemsize, "The result", "Pass X in smaller batches.")
    out = np.empty(shape, first.dtype)
    out[:step] = first

    def fill(span: slice) -> None:
        out[span] = function(take_rows(X, span))

    at_once = int(np.clip(cache_bytes // (step * row_bytes), 1, thread_count()))
    parallel_map(fill, spans(n_rows, step)[1:], at_once)
    return out
