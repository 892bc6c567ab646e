"""What every kernel machine shares, whatever it predicts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from .. import _parameters as rules
from .._fitted.model import FittedModel
from .._kernels import Kernel, kernel_names
from .._runtime.arrays import Data, Floats, read_only
from .._runtime.memory import as_bytes
from .._runtime.threads import thread_pool
from .attributes import COPIES, fitted_copy
from .persistence import all_or_nothing
from .record_holder import RecordHolder
from .validation import read_samples

GAMMA = rules.one_of("scale", "auto") | rules.NON_NEGATIVE
# The table of kernels is read at each check, so a kernel is accepted as soon as it is entered.
KERNEL_NAME = rules.Rule(
    rules.one_of(*kernel_names()).description,
    lambda value: isinstance(value, str) and value in kernel_names(),
)
MACHINE_RULES = {
    "kernel": KERNEL_NAME | rules.CALLABLE,
    "degree": rules.integer(0),
    "gamma": GAMMA,
    "coef0": rules.real(),
    "normalize_kernel": rules.BOOLEAN,
    "fit_intercept": rules.BOOLEAN,
    "cache_size": rules.POSITIVE,
    "n_jobs": rules.N_JOBS,
    "random_state": rules.RANDOM_STATE,
    "verbose": rules.VERBOSE,
}


class KernelMachine(RecordHolder):
    """An estimator whose fitted form is f(x) = Σ αᵢ k(xᵢ, x) + b, for one function or several.

    A subclass fits inside ``_fitting``, and passes ``_adopt`` a record that holds the model.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = MACHINE_RULES

    @fitted_copy
    def support_(self) -> Any:
        """The positions of the support vectors among the training samples."""
        return self._model.support

    @fitted_copy
    def support_vectors_(self) -> Any:
        """The support vectors. It is empty for a precomputed or callable kernel."""
        return self._model.support_vectors

    @fitted_copy
    def dual_coef_(self) -> Any:
        """The signed coefficients of the support vectors, with a column for each."""
        return self._model.dual_coef

    @fitted_copy
    def intercept_(self) -> Any:
        """The constant term of each function."""
        return self._model.intercepts

    @property
    def coef_(self) -> Any:
        """The weight of each feature in each function, for a linear kernel. It is read-only."""
        if not self._model.kernel.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._model.expansion.coef
        if isinstance(coef, np.ndarray):
            return read_only(coef)
        coef = coef.copy()
        coef.data.flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kernel = Kernel(self.kernel)
        tags.input_tags.pairwise = kernel.is_precomputed
        tags.input_tags.sparse = not kernel.is_precomputed
        tags.input_tags.positive_only = kernel.needs_non_negative_features
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop(COPIES, None)
        return state

    @property
    def _model(self) -> FittedModel:
        """What was fitted, whatever ``set_params`` has done since. Raises NotFittedError before."""
        return self._record.model

    def _adopt(self, record: Any) -> None:
        super()._adopt(record)
        self.__dict__.pop(COPIES, None)
        self.gamma_ = record.model.kernel.gamma

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters, start the threads, and undo a fit that fails."""
        check_machine_parameters(self)
        with all_or_nothing(self), thread_pool(self.n_jobs):
            yield

    @contextmanager
    def _predicting(self, X: Data) -> Iterator[Data]:
        """Yield X, checked, inside the thread pool."""
        X = read_samples(self, X, self._model.kernel, reset=False)
        with thread_pool(self.n_jobs):
            yield X

    def _evaluate(self, X: Data, reduce: Callable[[Floats], Any]) -> Any:
        """Apply ``reduce`` to the matrix with a column of f(x) for each function."""
        with self._predicting(X) as samples:
            return self._model.evaluate(samples, as_bytes(self.cache_size), reduce)


def check_machine_parameters(machine: KernelMachine) -> None:
    rules.check_parameters(machine, machine._rules)  # noqa: SLF001  (a method would be public)
