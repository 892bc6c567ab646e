"""What the support vector machines with a single function and no classes share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _parameters as rules
from .._fitted.region_record import RegionRecord
from .._runtime.arrays import Data, Floats, count_rows
from .._runtime.notices import warn
from .libsvm_export import ExportsToSklearn
from .machine import MACHINE_RULES, KernelMachine
from .options import SvmOptions
from .region_fit import RegionFit, RegionFitter
from .svm_training import SOLVER_RULES
from .weighted_samples import WeightedSamples, read_matrix, read_weights

# The options that are not parameters here.
_FIXED = {"fit_intercept": True, "random_state": None}
REGION_RULES = SOLVER_RULES | {
    name: rule for name, rule in MACHINE_RULES.items() if name not in _FIXED
}


class RegionMachine(ExportsToSklearn, KernelMachine):
    """A subclass's ``fit`` opens ``_fitting``, runs a ``_fitter``, and calls ``_adopt_fit``."""

    _rules: ClassVar[dict[str, rules.Rule]] = REGION_RULES
    _record: RegionRecord

    def _fitter(self, X: Data, sample_weight: Any) -> RegionFitter:
        options = SvmOptions.of(vars(self) | _FIXED)
        kernel = options.unresolved_kernel
        X = read_matrix(self, kernel, X)
        sample_weight = read_weights(sample_weight, count_rows(X))
        weights = np.ones(count_rows(X)) if sample_weight is None else sample_weight
        data = WeightedSamples.select(self, kernel, X, weights, sample_weight)
        return RegionFitter(options, data, type(self).__name__)

    def _adopt_fit(self, fit: RegionFit) -> None:
        self._adopt(fit.record)
        self.n_support_ = np.array([len(fit.record.model.support)], np.int32)
        self.shape_fit_, self.n_iter_ = fit.shape, int(fit.n_steps)
        self.fit_status_ = 1 if fit.warning else 0
        if fit.warning:
            warn(fit.warning, ConvergenceWarning, stacklevel=3)
        if fit.advice:
            warn(fit.advice, stacklevel=3)

    def _values(self, X: Data) -> Floats:
        return self._evaluate(X, lambda values: values[:, 0])
