"""The covering bound that reads the eigenvalues of the training samples' kernel matrix."""

import numpy as np
import scipy.sparse as sp
from scipy import linalg
from sklearn.utils.extmath import row_norms

from ... import bounds
from ..._core.margins import Margins, ProblemMargins
from ..._core.model import FittedModel
from ..._runtime.arrays import Data, Floats, Indices
from .known_samples import inverse_lengths, known_samples
from .margins import over_problems
from .theorem import Finding, Request, Theorem

# The eigenvalues of a matrix of this order take a few seconds, which Ctrl-C cannot cut short.
_LARGEST_ORDER = 3000
# Each eigenvalue is raised by this share of their sum, which is more than its rounding error.
_ROUNDING = 1e-14
_WORST_CASE = (
    "The model has not kept its training samples, so the bound takes the worst eigenvalues that "
    "their number and the dimension allow. Pass them as X_train to tighten it."
)


def _has_short_features(training: Margins) -> bool:
    """Whether the eigenvalues are best found from the features, whatever the number of samples."""
    dimension = training.dimension or np.inf
    return training.model.kernel.is_linear and dimension <= min(_LARGEST_ORDER, training.n_samples)


def _obstacle(training: Margins) -> str | None:
    # The problems of one-vs-rest share their samples, and so their eigenvalues.
    problems = training.problems() if training.model.scheme.pairwise else training.problems()[:1]
    orders = [len(problem.rows) for problem in problems]
    if _has_short_features(training):
        orders = [training.dimension or 0] * len(orders)
    if sum(order**3 for order in orders) > _LARGEST_ORDER**3:
        return (
            f"the eigenvalues of its {training.n_samples} training samples would take too "
            f"long (the limit is the work for {_LARGEST_ORDER} samples, or for that many features "
            "with a linear kernel)"
        )
    return None


def _second_moments(model: FittedModel, X: Data) -> Floats:
    """ΦᵀΦ for a linear kernel's unit features Φ. It has the nonzero eigenvalues of ΦΦᵀ."""

    def unit(rows: Data) -> Data:
        return sp.diags(inverse_lengths(row_norms(rows, squared=True))) @ rows

    if model.kernel.is_normalized:
        X = unit(X)
    if model.fit_intercept:
        ones = np.ones((X.shape[0], 1))
        X = sp.hstack([X, ones], format="csr") if sp.issparse(X) else np.hstack([X, ones])
    X = unit(X)
    return (X.T @ X).toarray() if sp.issparse(X) else X.T @ X


def _spectra(training: Margins, samples: Data | None, row_sets: list[Indices]) -> list[Floats]:
    if samples is None:
        # For a given sum, Σ ln(1 + tλ) is greatest when the eigenvalues are equal.
        ranks = [min(training.dimension or len(rows), len(rows)) for rows in row_sets]
        return [np.full(n, len(rows) / n) for n, rows in zip(ranks, row_sets, strict=True)]
    if _has_short_features(training):
        matrices = (_second_moments(training.model, samples[rows]) for rows in row_sets)
    else:
        known = known_samples(training, samples)
        assert known is not None
        matrices = (known.gram.block(rows, rows) for rows in row_sets)
    spectra = [np.maximum(linalg.eigvalsh(matrix, overwrite_a=True), 0.0) for matrix in matrices]
    return [spectrum + _ROUNDING * spectrum.sum() for spectrum in spectra]


def _empirical_covering(training: Margins, request: Request) -> Finding:
    pairwise = training.model.is_pairwise
    row_sets = [problem.rows for problem in training.problems()[: None if pairwise else 1]]
    samples = request.training_samples()
    spectra = _spectra(training, samples, row_sets)

    def bound(problem: ProblemMargins, delta: float) -> Finding:
        margins = problem.normalized_margins()
        value = bounds.empirical_covering(
            margins, spectra[problem.number if pairwise else 0], delta=delta
        )
        return Finding(value, {"n_samples": len(margins), "mean_margin": float(margins.mean())})

    finding = over_problems(training, request.delta, bound)
    return finding._replace(notes=(*finding.notes, _WORST_CASE)) if samples is None else finding


EMPIRICAL_COVERING = Theorem("empirical covering numbers", Margins, _empirical_covering, _obstacle)
