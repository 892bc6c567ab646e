"""Prove a support vector classifier's compression set, from the samples near its margin."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._core.margins import Margins
from ..._core.multiclass import Scheme
from ..._core.storage import stored_as
from ..._kernels import Gram, Layout, precise_gram, training_gram
from ..._runtime.arrays import Data, Floats, Indices, Mask
from ..._runtime.memory import MEGABYTE, share_cache
from ..._runtime.threads import parallel_map
from ..proof import Evaluator, prove
from ..proof.leave_one_out import may_err_if_left_out
from ..solver import DualProblem
from ..solver.precision import EPS, TINY
from .band import Band
from .binary import classification_problem

# A proof solves again for a few thousand coefficients at most, and this cache is ample for that.
_AMPLE_BYTES = 25 * MEGABYTE


@stored_as("prices")
class Prices(NamedTuple):
    """What the dual problems are made from, beside the samples and their weights."""

    #: For each binary problem, the factor on the weights.
    Cs: Floats
    #: For a ν form, each problem's Σα if its C were 1.
    masses: Floats | None = None


def nu_masses(nu: float, scheme: Scheme, labels: Indices, weights: Floats) -> Floats:
    """Each pair's Σα for a C of 1. The sums are exactly rounded, so that no order shows in them."""
    ends = np.bincount(labels, minlength=scheme.n_classes).cumsum().tolist()
    by_class = weights[labels.argsort()].tolist()
    totals = np.array([math.fsum(by_class[start:end]) for start, end in pairwise([0, *ends])])
    pairs = totals[scheme.pairs]
    # Each class supplies half, so at the largest ν rounding must not make it too much.
    return np.minimum(nu * pairs.sum(axis=1), 2 * np.nextafter(pairs.min(axis=1), 0))


class Verdict(NamedTuple):
    """Each mask has an entry for each sample given to ``fit``."""

    #: The samples that some optimum may have on or inside its margin.
    is_kept: Mask
    #: Those of them that may be misclassified when they are left out.
    may_err: Mask
    #: Up to this √k(x, x), the fitted f is within 1 of an exact one, and errs only in its margin.
    reach: float


def prove_classifier(margins: Margins, band: Band, prices: Prices) -> Verdict:
    """It reads the model, the labels and k(x, x) of the ``margins``, and not their scores."""
    model, labels = margins.model, margins.labels
    cache_bytes, at_once = share_cache(margins.cache_bytes, _AMPLE_BYTES, model.scheme.n_problems)
    prover = _Prover(margins, band, prices, cache_bytes)
    is_kept, may_err = np.zeros((2, len(labels)), bool)
    results = parallel_map(prover.prove, range(model.scheme.n_problems), at_once)
    for kept, erring, _ in results:
        is_kept[kept], may_err[erring] = True, True
    return Verdict(is_kept, may_err, min(reach for *_, reach in results))


class _Prover:
    def __init__(self, margins: Margins, band: Band, prices: Prices, cache_bytes: float) -> None:
        model, labels, diagonal = margins.model, margins.labels, margins.diagonal
        self.model, self.band, self.prices, self.cache_bytes = model, band, prices, cache_bytes
        self.labels, self.longest = labels[band.rows], math.sqrt(diagonal.max())
        self.gram, self.layout = self._gram(margins.cache_bytes)
        places = np.zeros(len(labels), np.int64)
        places[band.rows] = np.arange(len(band.rows))
        self.coefficients = np.zeros((len(band.rows), model.scheme.n_slots))
        self.coefficients[places[model.support]] = model.dense_dual_coef.T
        self.coef: Data = self.layout and self.layout.columns.narrow(model.expansion.coef)

    def prove(self, number: int) -> tuple[Indices, Indices, float]:
        """The positions of the problem's kept samples and possible errors, and its reach."""
        places, signs, slots = own = self.model.scheme.problem(number, self.labels)
        rows = self.band.rows[places]
        if own.only_sign is not None:
            return rows, rows, math.inf
        problem, unit = self._problem(number, signs, self.band.weights[places])
        evaluator = Evaluator(self.gram.restrict(places), problem.targets)
        fitted = np.clip(unit * self.coefficients[places, slots], problem.lower, problem.upper)
        start = evaluator.at(fitted)
        proof = prove(evaluator, problem, start, self.cache_bytes)

        # The fitted f is within distance·‖x‖ + offset of the exact one, but for its intercept.
        intercept, offset = unit * float(self.model.intercepts[number]), 0.0
        if self.layout is None or proof.iterate.w is None:
            distance = evaluator.distance(start, proof.iterate) + evaluator.evaluation_error(fitted)
            distance += proof.radius
        else:
            w, origin = unit * _as_vector(self.coef[[number]]), self.layout.origin
            rounding = (len(w) + 4) * EPS * float(np.linalg.norm(w))
            distance = float(np.linalg.norm(w - proof.iterate.w)) + rounding + proof.radius
            intercept += float(w @ origin)
            offset = distance * float(np.linalg.norm(origin))
        if not math.isfinite(distance):
            return rows, rows, 0.0
        room = unit - offset - proof.shortfall(intercept)
        reach = room / max(distance, TINY) if room > 0 else 0.0
        if clearance := self.band.clearance:
            least, least_relative = (float(each[number]) for each in clearance)
            offset += proof.excess(intercept)
            if not (least > 0 and offset / least + distance / least_relative < unit):
                reach = 0.0  # Samples outside the band may matter too.

        may_err = proof.is_kept
        if problem.mass is None:
            # ‖φ(x) − φ(z)‖² is k(x, x) + k(z, z) − 2k(x, z). A kernel of a distance is positive.
            diameter = self.longest * math.sqrt(2 if self.model.kernel.is_distance_based else 4)
            may_err = may_err & may_err_if_left_out(problem, proof, diameter)
        return rows[proof.is_kept], rows[may_err], reach

    def _problem(self, number: int, signs: Floats, weights: Floats) -> tuple[DualProblem, float]:
        """The dual, and its margin. A ν form is scaled by a power of two, which rounds nothing."""
        C, masses = float(self.prices.Cs[number]), self.prices.masses
        if masses is None:
            with np.errstate(over="ignore"):
                return classification_problem(signs, C * weights, self.model.fit_intercept), 1.0
        factor = math.ldexp(1.0, math.frexp(C)[1])
        problem, unit = classification_problem(signs, factor * weights, True), factor / C
        return problem._replace(targets=unit * signs, mass=factor * masses[number]), unit

    def _gram(self, cache_bytes: float) -> tuple[Gram, Layout | None]:
        model, band, kernel, X = self.model, self.band, self.model.kernel, self.band.samples
        if band.clearance:
            parts = [model.samples, X]
            X = sp.vstack(parts, "csr") if sp.issparse(X) else np.vstack(parts)
        if not kernel.is_linear:
            return precise_gram(kernel, X, cache_bytes), None
        layout = Layout.choose(X, centre=model.fit_intercept and not kernel.is_normalized)
        return training_gram(kernel, X, cache_bytes, layout.arrange(X)), layout


def _as_vector(row: Data) -> Floats:
    return np.ravel(row.toarray() if sp.issparse(row) else row)
