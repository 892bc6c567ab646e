"""The samples that determine a support vector classifier, for the compression bounds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core.assembly import Assembly
from ..._core.compression import (
    BALANCED,
    OWN_KERNEL,
    Compression,
    Counts,
    count_learners,
    with_every_class,
    with_longest,
)
from ..._core.evidence import Caveat
from ..._core.margins import Margins
from ..._core.storage import stored_as
from ..._kernels import Gram
from ..._kernels.direct import direct_error
from ..._runtime.arrays import Data, Floats, Indices
from ..options import SvcOptions
from ..proof import NOT_SOLVED
from ..solver.precision import EPS
from .band import MOST_VALUES, Band
from .verdict import Prices, nu_masses, prove_classifier

NOT_PROVED = Caveat(
    "This model was stored before its compression set was proved.",
    "Pass its training samples to certify as X_train, or fit it again.",
)
_BY_BUDGET = Caveat(
    "slack_budget lets the samples choose C, and the compression set is proved only for a fixed C.",
    "Give C instead, or use a margin bound such as bound_pac_bayes.",
)
# Each takes some milliseconds to prove. A model with more is stored unproved, unless it was asked.
_MOST_PROBLEMS_FOR_STORING = 2000
# One longest sample is kept as a rule. If the fit is too rough for it, a power of two are, up to
# the first share of the samples. Each of at most 50 such counts takes the second share of δ.
_MOST_LONGEST, _RARE_SHARE = 0.1, 1e-8


@stored_as("svm compression")
@dataclass(eq=False, kw_only=True)
class SvmCompression(Compression):
    """The proof takes about as long as the fit, so it waits until it is first needed.

    For a ν form, the learner that is stable is the one for which each problem's Σα is a constant.
    """

    counts_copies_as_weights: bool = True
    margins: Margins
    prices: Prices
    class_weight: Floats
    has_slack_budget: bool
    #: The samples that the proof needs. A stored model has none.
    band: Band | None = None

    @classmethod
    def of(
        cls,
        assembly: Assembly,
        options: SvcOptions,
        margins: Margins,
        figures: Any,
        gram: Gram | None,
    ) -> Compression:
        """``figures`` are those of the solutions. ``gram`` is None if the solver needed none."""
        data, model, nu = assembly.data, margins.model, options.nu
        masses = nu_masses(nu, model.scheme, data.labels, data.weights) if nu else None
        n_learners = data.n_learners
        if nu and (len(data.classes) > 2 or np.ptp(data.class_weight)):
            # Σα depends on the classes' sizes. Those decide any balanced weights too.
            n_learners = count_learners(data.n_given, len(data.classes))
        compression = cls(
            n_samples=data.n_counted,
            known_counts=None,
            depends_on_n_samples=bool(nu),
            n_learners=n_learners,
            leave_one_out_caveats=(BALANCED,) if data.is_balanced else (),
            notes=() if model.kernel.has_formula else (OWN_KERNEL,),
            margins=margins,
            prices=Prices(figures["C"].copy(), masses),
            class_weight=data.class_weight,
            has_slack_budget=bool(options.slack_budget),  # A budget of 0 is a hard margin.
            band=_band(assembly, margins, figures["score_error"], gram),
        )
        # A user's matrix is too large to keep, and a user's function is called only when asked.
        return compression if model.kernel.has_formula else compression.counted()

    @property
    def awaits_samples(self) -> bool:
        return self.band is None

    def reduced(self) -> tuple[Compression, Indices]:
        if self.band is None:
            return super().reduced()
        margins = self.margins
        band, is_needed = self.band.narrowed(margins, 0), np.zeros(len(margins.labels), bool)
        is_needed[band.rows] = True
        is_needed = with_every_class(with_longest(is_needed, margins.diagonal), margins.labels)
        rows = np.flatnonzero(is_needed)
        margins = replace(
            margins,
            model=replace(margins.model, support=np.searchsorted(rows, margins.model.support)),
            labels=margins.labels[rows],
            scores=np.empty((len(rows), 0)),
            diagonal=margins.diagonal[rows],
        )
        band = replace(band, rows=np.searchsorted(rows, band.rows))
        return replace(self, margins=margins, band=band), rows

    def stripped(self) -> Compression:
        is_known = self.known_counts and NOT_PROVED not in self.known_counts.caveats
        if is_known or (self.band and not self._has_many_problems):
            return super().stripped()
        return replace(self, band=None, known_counts=None)

    def restored(self, samples: Data) -> Compression:
        labels = self.margins.labels
        if self.band or labels.min() < 0:
            return self
        band = Band(rows=np.arange(len(labels)), weights=self.class_weight[labels], samples=samples)
        return replace(self, margins=self.margins.restored(samples), band=band, known_counts=None)

    @property
    def _has_many_problems(self) -> bool:
        return self.margins.model.scheme.n_problems > _MOST_PROBLEMS_FOR_STORING

    def _prove(self) -> Counts:
        margins, band = self.margins, self.band
        model, labels, is_counted = margins.model, margins.labels, margins.is_counted
        is_kept = np.zeros(len(labels), bool)
        is_kept[model.support] = True
        may_err, n_longest = is_kept, 0 if model.kernel.is_bounded else 1
        caveats: tuple[Caveat, ...] = (_BY_BUDGET if self.has_slack_budget else NOT_PROVED,)
        # Many classes can make every sample a support vector, and then nothing is left to gain.
        has_all = not (band and band.clearance) and is_kept[is_counted].all()
        if band and not (self.has_slack_budget or (has_all and self._has_many_problems)):
            verdict, caveats = prove_classifier(margins, band, self.prices), (NOT_SOLVED,)
            if (n_needed := self._longest_needed(verdict.reach)) is not None:
                is_kept, may_err, caveats = verdict.is_kept, verdict.may_err, ()
                n_longest = n_needed
        if n_longest:
            is_kept = with_longest(is_kept, np.where(labels >= 0, margins.diagonal, -1), n_longest)
        is_kept = with_every_class(is_kept, labels)
        # A class's only sample is always an error when it is left out.
        may_err = may_err | (np.bincount(labels + 1)[labels + 1] == 1)
        return Counts(
            n_kept=int(np.count_nonzero(is_kept & is_counted)),
            n_left_out_errors=int(np.count_nonzero(may_err & is_counted)),
            caveats=() if has_all else caveats,  # A bound of 1 needs no proof.
            delta_share={0: 1.0, 1: 1 - 50 * _RARE_SHARE}.get(n_longest, _RARE_SHARE),
            members=np.flatnonzero(is_kept),
        )

    def _longest_needed(self, reach: float) -> int | None:
        """So many that the last is within reach, or None if the proof reaches too few samples."""
        margins = self.margins
        if margins.model.kernel.is_bounded:
            return 0 if reach >= 1 else None
        n_beyond = int(np.count_nonzero(np.sqrt(margins.diagonal[margins.labels >= 0]) >= reach))
        return 2 ** n_beyond.bit_length() if n_beyond <= _MOST_LONGEST * margins.n_samples else None


def _band(assembly: Assembly, margins: Margins, update_errors: Floats, gram: Gram | None) -> Band:
    data, model = assembly.data, margins.model
    if model.kernel.has_formula and len(model.support) == len(data.rows):  # It has them all.
        weights = data.weights[np.searchsorted(data.rows, model.support)]
        return Band(rows=model.support, weights=weights, samples=model.samples)
    # The errors of computing f afresh, and of stretching it, add to those of the solver's updates.
    share = direct_error(model.kernel, data.n_features)
    largest = margins.diagonal.max()
    if gram:
        share, largest = max(share, gram.relative_error()), max(largest, gram.diagonal().max())
    terms = 1 + np.abs(model.dense_dual_coef).sum() * largest
    errors = update_errors + (share + (len(data.rows) + 16) * EPS) * terms
    band = Band(rows=data.rows, weights=data.weights, samples=data.X, score_errors=errors)
    band = band.narrowed(margins, MOST_VALUES)
    # Under a user's kernel the proof does not wait, so there is no need for a copy.
    if band.clearance or not model.kernel.has_formula:
        return band
    kept = assembly.small_training_set
    return replace(band, samples=data.X.copy() if kept is None else kept)
