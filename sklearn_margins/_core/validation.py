"""From what the user passed as X and y, to checked arrays."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._kernels import Kernel
from .._runtime.arrays import Data, Floats, count_rows
from .._runtime.dask_collections import in_memory
from .._runtime.memory import require_memory

# Up to this many values, scikit-learn's checks take longer than looking at the values does.
_SMALL_ARRAY = 2**20


def read_samples(estimator: BaseEstimator, X: Data, kernel: Kernel, reset: bool) -> Data:
    """X as float64, dense or CSR. For a callable kernel it stays whatever it was.

    As in ``validate_data``, the estimator serves only to hold ``n_features_in_`` and
    ``feature_names_in_``, which are set if ``reset`` is true and are otherwise checked.
    """
    X = in_memory(X, type(estimator).__name__)
    if kernel.is_callable:
        return _read_for_callable(estimator, X, reset)
    if kernel.is_precomputed and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass K.toarray().")
    if _is_small_and_ready(X):
        known = vars(estimator)
        if known.get("n_features_in_") == X.shape[1] and "feature_names_in_" not in known:
            return X
        return validate_data(estimator, X, skip_check_array=True, reset=reset)
    if isinstance(X, np.ndarray) and not (X.dtype == np.float64 and X.flags.c_contiguous):
        require_memory(
            8 * X.size, "X as float64", "Use a random subset of the samples, or a sparse matrix."
        )
    X = validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, order="C", reset=reset)
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def read_labels(owner: str, y: Any) -> Any:
    """y as a vector of class labels."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu" and len(y):
        return y
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    return y


def read_targets(owner: str, y: Any, n_samples: int) -> Floats:
    """y as a vector of finite numbers, one for each sample."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    is_vector = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if not (is_vector and np.isfinite(y).all()):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
    if len(y) != n_samples:
        check_consistent_length(range(n_samples), y)
    return np.asarray(y, np.float64)


def check_square(K: Data) -> None:
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {K.shape[0]}x{K.shape[1]} "
            "matrix. Pass the kernel between the training samples and themselves."
        )


def _is_small_and_ready(X: Any) -> bool:
    """Whether scikit-learn's checks, which are slow beside a prediction, would pass X as it is."""
    if type(X) is np.ndarray:
        values, is_plain = X, X.flags.c_contiguous
    elif type(X) in (sp.csr_matrix, sp.csr_array):
        values, is_plain = X.data, X.has_canonical_format
    else:
        return False
    is_plain = is_plain and X.ndim == 2 and values.dtype == np.float64
    return bool(is_plain and 0 < values.size <= _SMALL_ARRAY and np.isfinite(values).all())


def _read_for_callable(estimator: BaseEstimator, X: Data, reset: bool) -> Data:
    """Only the function knows what it can take: NaN, say, may mean a missing value to it."""
    if sp.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple | np.ndarray):
        try:
            table = np.asarray(X)
            X = table if table.dtype.kind in "biuf" else X
            if not reset:  # sequences that happen to be equally long are not features
                return X
        except ValueError:  # sequences of unequal length stay a list
            pass
    if not count_rows(X):
        raise ValueError("X has no samples. Pass at least one.")
    shape: tuple[int, ...] = getattr(X, "shape", ())
    # Series may be padded to any width, so only a table of the fitted width has names to check.
    if len(shape) == 2 and (reset or shape[1] == getattr(estimator, "n_features_in_", None)):
        return validate_data(estimator, X, skip_check_array=True, reset=reset)
    if reset:
        vars(estimator).pop("n_features_in_", None)
        vars(estimator).pop("feature_names_in_", None)
    return X
