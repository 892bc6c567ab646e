"""What the certified estimators share: the start of a fit, and the record of what it has seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from ... import _parameters as rules
from ..._certificates.bound import DELTA_RULE
from ..._certificates.certificate import from_inside
from ..._certificates.held_out.group_names import group_signatures
from ..._certificates.outcomes import HoldOut, Outcomes
from ..._certificates.report import Report
from ..._certificates.scorers import warn_of_caveats
from ..._certificates.steps import frozen_notes
from ..._certificates.subject import FOREIGN_GAPS
from ..._core.compression import Compression
from ..._core.evidence import Caveat, Evidence, Fit, Part, Provenance
from ..._core.persistence import all_or_nothing
from ..._core.signatures import row_signatures
from ..._core.storage import fields_of
from ..._runtime.arrays import Data, Indices
from ..inputs import read_square
from ..learner import Refitter, route_to_fit, seeded_clone
from ..scoring import routing_is_enabled
from ..wrapper import MetaEstimator
from .hold_out import Split
from .target import Target, count_units

AUTO = "auto"
SHARE = rules.real(0, 1)
SHARED_RULES = {"delta": DELTA_RULE, "random_state": rules.RANDOM_STATE}
_USUAL_SHARE, _LARGEST_SHARE = 0.2, 0.5
_NO_POOL = "its held-out samples were stratified or grouped, or have set its threshold"


class Certified(MetaEstimator):
    """An estimator that keeps samples from the one inside, to prove its ``certificate_``."""

    _inner_name = "estimator_"
    _is_stripped = False
    #: Among how many candidates one of our searches chose this fit.
    _n_rivals = 1
    #: Fitted state that only some fits have, and that the next fit must therefore remove.
    _occasional_state: ClassVar[tuple[str, ...]] = ()
    # A certificate that ignored the groups would be false, so they need no request.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata ``fit`` takes itself, and which go on to the estimator inside.

        Returns
        -------
        MetadataRouter
        """
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(super().get_metadata_routing())
            .add(
                estimator=self.estimator,
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
        )

    @contextmanager
    def _fitting(
        self, X: Data, y: Any, groups: Any, params: dict[str, Any], random: np.random.RandomState
    ) -> Iterator[Refitter]:
        """The body fits the learner that this gives it, and adopts a certificate."""
        name, is_frozen = type(self).__name__, isinstance(self.estimator, FrozenEstimator)
        is_precomputed = get_tags(self.estimator).input_tags.pairwise and not is_frozen
        samples = read_square(X) if is_precomputed else X
        template = seeded_clone(self.estimator, random)
        fit_params = self._inner_params(groups, without_none(params))
        with all_or_nothing(self):
            for key in list(vars(self)):
                if key.endswith("_") or key in self._occasional_state:
                    delattr(self, key)
            self._pairwise = is_precomputed
            self._signatures, self._is_stripped = row_signatures(samples), False
            yield Refitter(name, template, samples, y, is_precomputed, fit_params)
            answer = self.certificate_
            caveats = (answer[0] if isinstance(answer, Report) else answer).caveats
            warn_of_caveats(f"{name}'s certificate", caveats, is_void=True)
            if is_precomputed:
                validate_data(self, X, skip_check_array=True)

    def _inner_params(self, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        """The keywords of the inner estimator's ``fit``."""
        params = params if groups is None else params | {"groups": groups}
        if params and routing_is_enabled():
            return dict(process_routing(self, "fit", **params)["estimator"]["fit"])
        return route_to_fit(self.estimator, params)

    def _adopt_certificate(self, answer: Any) -> None:
        is_report = isinstance(answer, Report)
        self.certificate_: Any = (
            Report(tuple(map(from_inside, answer))) if is_report else from_inside(answer)
        )

    def _adopt_hold_out(self, split: Split, outcomes: Outcomes, group_names: Any) -> None:
        """Call it once any threshold is set."""
        self._keep_inner(split.fit.model)
        self.training_rows_, self.held_out_rows_ = split.training, split.held_out
        # Stored state is arrays and built-in types.
        self._held_out: dict[str, Any] = fields_of(outcomes)
        self._held_out["caveats"] = [tuple(caveat) for caveat in outcomes.caveats]
        # Held-out samples that have set a threshold have shaped the model too.
        seen = slice(None) if self._has_threshold else split.training
        self._signatures = self._signatures[seen]
        names: Any = [] if group_names is None else np.ravel(group_names)[seen]
        self._group_signatures = group_signatures(names)

    @property
    def _has_threshold(self) -> bool:
        return True

    @property
    def _fitted(self) -> Fit | None:  # type: ignore[override]
        if self._inner_name not in vars(self):
            return None
        provenance = Provenance(
            notes=tuple(frozen_notes(self.estimator_.get_params().items())),
            n_rivals=self._n_rivals,
            signatures=self._signatures,
            is_stripped=self._is_stripped,
        )
        gaps = FOREIGN_GAPS | {Compression.title: _NO_POOL}
        return Fit(None, Evidence(provenance, self._evidence_parts(), gaps))

    def _evidence_parts(self) -> tuple[Part, ...]:
        return (self._hold_out(is_stratified=False),)

    def _hold_out(self, is_stratified: bool) -> HoldOut:
        caveats = tuple(Caveat(*caveat) for caveat in self._held_out["caveats"])
        outcomes = replace(Outcomes(**self._held_out), caveats=caveats)
        return HoldOut(outcomes, is_stratified, self._has_threshold, self._group_signatures)

    def _strip(self, state: dict[str, Any]) -> None:
        state.update(_signatures=np.empty(0), _is_stripped=True)
        if "_held_out" in state:
            state["_group_signatures"] = np.empty(0, np.int64)
            state["_held_out"] = fields_of(Outcomes(**self._held_out).stripped())

    def _for_inner(self, X: Data) -> Data:
        check_is_fitted(self, self._inner_name)
        if not self._pairwise:
            return X
        return validate_data(self, X, accept_sparse="csr", reset=False)[:, self.training_rows_]


def without_none(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def share_to_hold_out(share: Any, target: Target, n_samples: int, groups: Indices | None) -> float:
    """The value of ``holdout_share``. "auto" is a fifth, or what the target needs, up to half."""
    if share != AUTO:
        return float(share)
    needed = target.samples_needed(groups is not None) / count_units(n_samples, groups)
    return float(np.clip(needed, _USUAL_SHARE, _LARGEST_SHARE))
