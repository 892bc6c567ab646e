"""What a finished fit must notice about its kernel."""

import copy

import numpy as np
from sklearn.gaussian_process.kernels import WhiteKernel

from .._kernels import Gram, Kernel
from .._runtime.arrays import Floats, Indices
from .._runtime.linalg import is_positive_semidefinite
from .._runtime.notices import warn

# A user's kernel is tested for definiteness on about this many support vectors.
_N_TESTED = 256
# Once the terms of f add up to this, the order of the sum shows in its tenth digit.
_LARGE_TERMS = 1e6


def has_large_terms(dual_coef: Floats, diagonal: Floats) -> bool:
    """Whether the terms of f are so large that the order of their sum matters."""
    return bool(np.abs(dual_coef).sum() * diagonal.max() > _LARGE_TERMS)


def own_copy(kernel: Kernel) -> Kernel:
    """So that a later change to a kernel object, by ``set_params`` say, leaves the model alone."""
    if not kernel.is_callable:
        return kernel
    try:
        return kernel._replace(function=copy.deepcopy(kernel.function))
    except (TypeError, RuntimeError, copy.Error):  # it holds a lock, a connection or a device
        return kernel


def warn_of_kernel(kernel: Kernel, asymmetry: float) -> None:
    if asymmetry:
        warn(
            f"The kernel matrix is not quite symmetric: K[i, j] and K[j, i] differ by up to "
            f"{asymmetry:.3g}. It was symmetrised: the fit uses (K + K.T) / 2."
        )
    parts = kernel.function.get_params().values() if hasattr(kernel.function, "get_params") else ()
    if any(isinstance(part, WhiteKernel) for part in (kernel.function, *parts)):
        warn(
            "WhiteKernel has no effect here, since it is zero between two sets of samples. Use the "
            "noise parameter of the perceptron or the Bayes point, or the SVM's C."
        )


def looks_definite(gram: Gram, support: Indices) -> bool:
    """Test a user's kernel on some support vectors. That can refute it, and never prove it."""
    diagonal = gram.diagonal()
    tested = np.append(support[:: len(support) // _N_TESTED + 1], diagonal.argmin())
    return is_positive_semidefinite(gram.block(tested, tested))
