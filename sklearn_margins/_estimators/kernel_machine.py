"""What the estimators with one kernel expansion share, and what the classifiers among them do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from .. import _parameters as rules
from .._core.descriptors import COPIES, fitted_copy
from .._core.evidence import Fit
from .._core.margins import Margins
from .._core.model import FittedClassifier, FittedModel
from .._core.multiclass import per_problem
from .._core.persistence import all_or_nothing
from .._core.validation import read_samples
from .._kernels import Kernel, kernel_names
from .._migrations.format_1 import upgrade_classifier
from .._runtime.arrays import Data, Floats, Indices, read_only
from .._runtime.dask_collections import together_in_memory
from .._runtime.memory import as_bytes
from .base import Estimator, RequestsWeights, Traits


def _are_gammas(value: Any) -> bool:
    values = np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
    if values.dtype == object:
        return values.ndim == 1 and all(map(rules.NON_NEGATIVE.allows, values))
    is_vector = values.ndim == 1 and values.dtype.kind in "biuf"
    return bool(is_vector and np.isfinite(values).all() and (values >= 0).all())


GAMMA_VALUE = rules.NON_NEGATIVE | rules.Rule("an array of one for each feature", _are_gammas)
GAMMA = rules.one_of("scale", "auto") | GAMMA_VALUE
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


class KernelMachine(RequestsWeights, Estimator):
    """An estimator whose fitted form is f(x) = Σ αᵢ k(xᵢ, x) + b, for one function or several.

    Inside ``_fitting``, a subclass's ``fit`` reads its data, and adopts what its ``train`` returns.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = MACHINE_RULES
    _traits = Traits(takes_setup=True)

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
        return self._require_fit().model

    @property
    def _gamma(self) -> Any:
        """Private in scikit-learn's SVMs too, but programs read the resolved gamma from it."""
        return self.gamma_

    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        self.__dict__.pop(COPIES, None)
        self.gamma_ = fit.model.kernel.shown_gamma

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters, start the threads, and undo a fit that fails."""
        check_machine_parameters(self)
        with all_or_nothing(self), self._threads():
            yield

    @contextmanager
    def _predicting(self, X: Data) -> Iterator[Data]:
        """Yield X, checked, inside the thread pool."""
        X = read_samples(self, X, self._model.kernel, reset=False)
        with self._threads():
            yield X

    def _evaluate(self, X: Data, reduce: Callable[[Floats], Any]) -> Any:
        """Apply ``reduce`` to the matrix with a column of f(x) for each function."""
        with self._predicting(X) as samples:
            return self._model.evaluate(samples, as_bytes(self.cache_size), reduce)


def check_machine_parameters(machine: KernelMachine, owner: str | None = None) -> None:
    """A machine need not have every parameter for which it inherits a rule."""
    own = vars(machine)
    for name, rule in machine._rules.items():  # noqa: SLF001  (a method would be public)
        if name in own:
            rules.check_value(owner or type(machine).__name__, name, own[name], rule)


CLASSIFIER_RULES = MACHINE_RULES | {"class_weight": rules.CLASS_WEIGHT}
_TABLES_OF_SAMPLES_BY_PROBLEMS = ("margins_", "unnormalized_margins_", "slack_", "slack_case_")


class KernelClassifier(ClassifierMixin, KernelMachine):
    """A kernel machine with a function for each binary problem."""

    _rules: ClassVar[dict[str, rules.Rule]] = CLASSIFIER_RULES

    def decision_function(self, X: Data) -> Floats:
        """Evaluate the fitted functions at the samples in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one value for each sample, which is positive for ``classes_[1]``.
            With more, a score for each class.
        """
        return self._evaluate(X, self._model.class_scores)

    def predict(self, X: Data) -> Any:
        """Predict the class of each sample in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. With ``kernel="precomputed"``, their kernel values against the training
            samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels, taken from ``classes_``.
        """
        winners = self._winners(X)
        return self.classes_.take(winners)

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on X and y, weighted by ``sample_weight`` if that is given."""
        return float(super().score(*together_in_memory(type(self).__name__, X, y, sample_weight)))

    @property
    def margins_(self) -> Floats:
        """The normalised margin of each training sample, y f(x) / (‖w‖ √k(x, x)).

        With more than two classes there is a column for each binary problem, and samples outside
        a problem have NaN. All have NaN if the kernel is not positive semi-definite.
        """
        return self._margins.by_problem(self._margins.table(normalized=True))

    @property
    def unnormalized_margins_(self) -> Floats:
        """Each training sample's distance from the boundary in feature space, y f(x) / ‖w‖.

        It is negative on the wrong side. The layout is that of ``margins_``.
        """
        return self._margins.by_problem(self._margins.table(normalized=False))

    @property
    def margin_(self) -> Any:
        """The least of ``unnormalized_margins_``, for each binary problem."""
        return per_problem(self._margins.least(normalized=False))

    @property
    def normalized_margin_(self) -> Any:
        """The least of ``margins_``, for each binary problem."""
        return per_problem(self._margins.least(normalized=True))

    def __dir__(self) -> list[str]:
        """A notebook evaluates all that is listed, and samples × pairs of classes is too large."""
        is_pairwise = self._fitted is not None and self._model.scheme.pairwise
        hidden = _TABLES_OF_SAMPLES_BY_PROBLEMS if is_pairwise else ()
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        if not (self._fitted and self._model.is_pairwise):
            return super()._traits
        return super()._traits._replace(pair_values=self._pair_values)

    def _pair_values(self, X: Data) -> Floats:
        return self._evaluate(X, lambda values: values)

    def _upgrade_format_1(self, state: dict[str, Any]) -> None:
        upgrade_classifier(state)

    @property
    def _model(self) -> FittedClassifier:
        return self._require_fit().model

    @property
    def _margins(self) -> Margins:
        return self._require_fit().evidence[Margins]

    def _winners(self, X: Data, break_ties: bool = False) -> Indices:
        with self._predicting(X) as samples:
            return self._model.predict(samples, as_bytes(self.cache_size), break_ties)
