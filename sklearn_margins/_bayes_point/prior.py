"""The kernel of a Bayes point's prior, with the number that ``gamma`` stands for."""

import numpy as np
import scipy.sparse as sp

from .._core.data import TrainingSet
from .._kernels import Gram, Kernel, resolve_gamma, training_gram
from .._runtime.arrays import Data, Floats
from .._runtime.linalg import is_positive_semidefinite
from .ep.posterior import indefinite_kernel
from .matrix import check_size, whole_matrix
from .noise.search import climb
from .options import BayesPointOptions
from .outliers import ceiling
from .solvers import Observations

# gamma="scale" leaves out outlying samples if they multiply the variance of X by more than this.
# A smaller factor is one that heavy tails can give, and there the value stays SVC's.
_MOST_INFLATION = 100
# gamma="evidence" tries gamma="scale" times 2 to these.
_GAMMA_EXPONENTS = range(-16, 17)


def choose_kernel(
    options: BayesPointOptions, data: TrainingSet, training: Observations | None, at_once: int
) -> Kernel:
    """``training``, if any, gives the evidence of ``data``, ``at_once`` problems at a time."""
    gamma = "scale" if options.gamma == "evidence" else options.gamma
    kernel = data.resolve(options.unresolved_kernel, gamma)
    if kernel.positive_definite is False:
        raise indefinite_kernel()
    if not kernel.uses_gamma or gamma != "scale":
        return kernel
    scaled_gamma = _scale_without_outliers(kernel, data)

    def kernel_at(exponent: int) -> Kernel:
        return kernel._replace(gamma=scaled_gamma * 2.0**exponent)

    if options.gamma != "evidence" or training is None:
        return kernel_at(0)

    def log_evidence(exponent: int) -> float:
        trial = kernel_at(exponent)
        return training.log_evidence(trial, prior_gram(trial, data, options), at_once)

    return kernel_at(climb(log_evidence, 0, _GAMMA_EXPONENTS))


def prior_gram(kernel: Kernel, data: TrainingSet, options: BayesPointOptions) -> Gram:
    """The prior covariance of f at the training samples, without the intercept."""
    gram = training_gram(kernel, data.X, options.cache_bytes, covariance=True)
    check_size(gram.diagonal())
    return gram


def check_definite(gram: Gram) -> None:
    """Refuse a user's kernel that cannot be a covariance."""
    if not is_positive_semidefinite(whole_matrix(gram)):
        raise indefinite_kernel()


def _scale_without_outliers(kernel: Kernel, data: TrainingSet) -> float:
    """One cell can shrink the "scale" gamma until all the other samples look the same."""
    gamma = kernel.gamma
    weights = np.ones(len(data.rows)) if data.sample_weight is None else data.sample_weight
    highest, lowest = (_as_vector(ends) for ends in (data.X.max(axis=1), data.X.min(axis=1)))
    middle = np.median(highest + lowest) / 2
    with np.errstate(over="ignore"):
        squared_extents = np.maximum(highest - middle, middle - lowest) ** 2
    near = squared_extents <= ceiling(squared_extents, weights)
    if near.all() or highest[near].max() == lowest[near].min():
        return gamma
    if (np.bincount(data.labels, weights * np.where(near, 1, -1)) < 0).any():
        return gamma  # a class that lies far away is not a slip, and needs the wide kernel
    without = resolve_gamma("scale", data.X[np.flatnonzero(near)], weights[near], kernel)
    return without if without > _MOST_INFLATION * gamma else gamma


def _as_vector(values: Data) -> Floats:
    return np.ravel(values.toarray() if sp.issparse(values) else values)
