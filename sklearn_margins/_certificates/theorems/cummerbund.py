"""The margin bound for data known to lie in a polar cap, and the checks of that knowledge."""

import math

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from ... import bounds
from ..._core.evidence import Caveat
from ..._core.margins import Margins, ProblemMargins, safe_ratio
from ..._runtime.arrays import Data, Floats
from .margins import if_no_positive_margin, least_margin, over_problems
from .theorem import DELTA, Finding, Request, Theorem

_ROUNDING = 1e-9
_WIDEN = "Give a pole and a half_angle, known in advance, that cover all the data in feature space."
_ROW_OUTSIDE = Caveat("Some samples lie outside the polar cap.", _WIDEN)
_CAP_OUTSIDE = Caveat("The cap of directions around w leaves the band around the equator.", _WIDEN)
_ONE_LABEL = Caveat("Some class has no training sample.", "Use bound_pac_bayes_margin.")


class _Pole:
    """Cosines with the pole, in feature space with the intercept's coordinate.

    With the linear kernel the pole is a vector there. A polynomial kernel's coordinates have no
    agreed order, so its pole is the image of a sample of X.
    """

    def __init__(self, training: Margins, pole: tuple[float, ...]) -> None:
        self.model, self.kernel = training.model, training.model.kernel
        self.constant = float(self.model.fit_intercept)
        self.linear = self.kernel.is_linear
        n_features = training.n_features
        n_wanted = n_features + int(self.linear and self.constant)
        if len(pole) != n_wanted:
            raise ValueError(
                f"pole has {len(pole)} entries, and this model needs {n_wanted}: one for each "
                "feature, and with a linear kernel one more for the intercept, if it has one."
            )
        self.row = np.array(pole[:n_features])
        self.last = pole[-1] if n_wanted > n_features else self.constant
        own = self.row @ self.row
        self.square = float(self.kernel.of_products(own))
        if self.kernel.is_normalized and not self.linear:
            self.length = math.sqrt((self.square > 0) + self.last**2)
        else:
            self.length = math.sqrt(self.square + self.last**2)
        if not self.length:
            raise ValueError("The pole is zero in feature space. Give it a direction.")

    def with_rows(self, X: Data) -> Floats:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=0)
        products = self.kernel.of_products(X @ self.row)
        squares = self.kernel.of_products(row_norms(X, squared=True))
        if self.kernel.is_normalized:
            products = safe_ratio(products, np.sqrt(squares * (1 if self.linear else self.square)))
            squares = (squares > 0).astype(np.float64)
        lengths = np.sqrt(squares + self.constant) * self.length
        return safe_ratio(products + self.constant * self.last, lengths)

    def with_weights(self, norms: Floats) -> Floats:
        """One for each binary problem."""
        model = self.model
        if self.linear:
            products = model.expansion.coef @ self.row + model.intercepts * self.last
        else:
            products = model.evaluate(self.row[None], 0, lambda values: values[0])
        return safe_ratio(products, norms * self.length)


def _obstacle(training: Margins) -> str | None:
    if obstacle := if_no_positive_margin(training):
        return obstacle
    if (training.dimension or 0) < 2:
        return "its feature space is not known to have finitely many dimensions, two or more"
    return None


def _cummerbund(training: Margins, request: Request) -> Finding:
    angle = request.options["half_angle"]
    pole, dimension = _Pole(training, request.options["pole"]), training.dimension or 0
    seen = [training.model.support_vectors]
    if (given := request.given_samples()) is not None:
        seen.append(given)
    caveats = [] if training.model.present.all() else [_ONE_LABEL]
    if any((pole.with_rows(rows) < math.cos(angle) - _ROUNDING).any() for rows in seen):
        caveats.append(_ROW_OUTSIDE)
    norms = np.array(
        [math.hypot(each.weight_norm, each.intercept or 0) for each in training.problems()]
    )
    latitudes = np.arcsin(np.minimum(np.abs(pole.with_weights(norms)), 1.0))

    def bound(problem: ProblemMargins, delta: float) -> Finding:
        m, margin = len(problem.rows), least_margin(problem)
        # The proof needs only this, whatever the samples that the model has not kept.
        inside = latitudes[problem.number] + math.asin(margin) <= angle + _ROUNDING
        margin, sharp = min(margin, math.sin(angle)), request.options["sharp"]
        return Finding(
            bounds.cummerbund(m, margin, dimension, angle, delta=delta, sharp=sharp),
            {
                "n_samples": m,
                "normalized_margin": margin,
                "n_dimensions": dimension,
                "half_angle": angle,
            },
            tuple(caveats) if inside else (*caveats, _CAP_OUTSIDE),
        )

    finding = over_problems(training, request.delta, bound)
    note = "It assumes that the pole and the half-angle were fixed before the samples were seen."
    return finding._replace(notes=(*finding.notes, note))


CUMMERBUND = Theorem(
    "cummerbund",
    Margins,
    _cummerbund,
    _obstacle,
    options={"delta": DELTA, "sharp": False, "pole": None, "half_angle": None},
    required=("pole", "half_angle"),
)
