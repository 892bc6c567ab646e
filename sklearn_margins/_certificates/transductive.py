"""The bound on the errors among given unlabelled samples, by truncating the kernel's spectrum."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy import linalg, optimize, special, stats
from sklearn.utils.extmath import row_norms

from .. import bounds
from .._core.evidence import Caveat
from .._core.margins import Margins
from .._core.model import FittedModel
from .._core.signatures import row_signatures
from .._estimators.base import threads_of
from .._runtime.arrays import Data, Floats, count_rows, spans
from .._runtime.threads import checkpoint
from ..exceptions import BoundNotApplicableError
from .bound import not_applicable, refusal_of_groups
from .certificate import UNLABELED, Certificate
from .held_out.leaks import FALSE_ALARM, look_for_training_rows
from .subject import Subject
from .theorems.known_samples import UnitGram, inverse_lengths
from .theorems.theorem import Finding
from .training_samples import for_kernel

# δ is shared among these numbers of eigenvectors, so the list is part of the theorem.
DIMENSIONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
# Beyond so many samples, the eigenvectors are those of a subset, extended to the rest by Nyström's
# formula. The theorem allows that, and the leading ones hardly change.
_MOST_LANDMARKS = 1024
_CHUNK = 2048
# Eigenvalues below this share of the largest are lost in rounding.
_LEAST_EIGENVALUE = 1e-10
# The refit needs to be good, not optimal. A light penalty keeps it finite on separable samples.
_MOST_STEPS, _PENALTY = 50, 0.1
# The two sets of samples are compared along so many leading eigenvectors, to so many digits.
_N_COMPARED, _TIED_DIGITS = 16, 6
_TITLE = "truncated eigenvalues"
_NOT_NEW = Caveat(
    "More of the unlabelled samples are training samples than chance explains.",
    "Pass only new samples as X_unlabeled.",
)
_NOT_ALIKE = Caveat(
    "The unlabelled samples differ from the training samples by more than chance explains.",
    "Pass samples that were drawn and prepared as the training samples were, with none repeated "
    "or left out. For samples from another source, label some and certify on those.",
)
_DRAWN_ALIKE = (
    "It assumes that the unlabelled samples were drawn as the training samples were, and were not "
    "selected, for example by the classifier's confidence."
)


def check_transduction_applies(subject: Subject) -> None:
    what = "The transductive bound does not apply"
    if subject.is_grouped:
        raise refusal_of_groups("The transductive bound")
    if obstacle := subject.evidence.obstacle(Margins):
        raise not_applicable(subject, what, obstacle)
    model = subject.evidence[Margins].model
    if model.n_classes != 2:
        raise not_applicable(subject, what, "it has more than two classes")
    if not model.kernel.has_formula:
        raise BoundNotApplicableError(
            f"{what} to a precomputed or callable kernel, because it must compute the kernel among "
            "the unlabelled samples. Use a built-in kernel, or certify without X_unlabeled."
        )


def certify_unlabeled(
    subject: Subject, samples: Data, X_unlabeled: Data, delta: float
) -> Certificate:
    """``samples`` are the training samples as the kernel met them."""
    training = subject.evidence[Margins]
    model, rows = training.model, np.flatnonzero(training.is_counted)
    is_positive = np.ravel(subject.estimator.predict(X_unlabeled)) == subject.model.classes_[1]
    signs = 2.0 * np.concatenate([training.labels[rows], is_positive]) - 1
    m, u = len(rows), count_rows(X_unlabeled)
    own_delta, paid = subject.share_of(delta)
    parts = samples[rows], for_kernel(model.kernel, subject.transform(X_unlabeled))
    is_sparse = any(map(sp.issparse, parts))
    both = sp.vstack(list(map(sp.csr_array, parts)), "csr") if is_sparse else np.vstack(parts)

    trials = []
    with threads_of(subject.model):
        coordinates = leading_coordinates(model, both)
        for n, margins in _linear_fits(coordinates, signs):
            differing = int(np.count_nonzero(margins[m:] <= 0))
            value = bounds.transductive(
                margins[:m],
                n,
                u,
                n_disagreements=differing,
                grid_size=len(DIMENSIONS),
                delta=own_delta,
            )
            trials.append((value, n, differing))
    value, n_dimensions, differing = min(trials)

    facts = {"n_samples": m, "n_unlabeled": u, "n_dimensions": n_dimensions}
    facts |= {"n_disagreements": differing} | paid
    caveats = list(subject.caveats)
    if look_for_training_rows(subject, X_unlabeled).found:
        caveats.append(_NOT_NEW)
    if _are_spread_differently(coordinates, m) or _repeat_differently(row_signatures(both), m):
        caveats.append(_NOT_ALIKE)
    finding = Finding(value, facts, tuple(caveats), (_DRAWN_ALIKE, *subject.notes))
    return finding.certificate(_TITLE, delta, UNLABELED, {"transductive": finding.limit})


def _are_spread_differently(coordinates: Floats, m: int) -> bool:
    """Kolmogorov and Smirnov's test, between the first m samples and the others.

    The coordinates ignore which samples are which, so the test keeps its level.
    """
    leading = coordinates[:, :_N_COMPARED]
    # Copies of one sample may round differently, and must still count as ties.
    leading = (leading / (np.abs(leading).max(axis=0) + _LEAST_EIGENVALUE)).round(_TIED_DIGITS)
    chances = [
        stats.ks_2samp(values[:m], values[m:], method="asymp").pvalue for values in leading.T
    ]
    return bool(min(chances) < FALSE_ALARM / len(chances))


def _repeat_differently(signatures: Floats, m: int) -> bool:
    """Whether the first m samples repeat more often than the others, or less often."""
    rng, n = np.random.default_rng(0), min(m, len(signatures) - m)
    parts = signatures[:m], signatures[m:]
    repeats = [n - len(np.unique(rng.choice(part, n, replace=False))) for part in parts]
    return any(repeats) and stats.binomtest(repeats[0], sum(repeats)).pvalue < FALSE_ALARM


def leading_coordinates(model: FittedModel, X: Data) -> Floats:
    """Each sample's whitened coordinates on the kernel's leading eigenvectors.

    They must not depend on which samples are labelled, and so not on the order of X. An order of
    the samples' own therefore picks the landmarks, and settles ties among the eigenvalues.
    """
    order = np.argsort(row_signatures(X), kind="stable")
    gram, n = UnitGram.of(model, X[order]), len(order)
    landmarks = np.linspace(0, n - 1, min(n, _MOST_LANDMARKS)).round().astype(np.intp)
    eigenvalues, vectors = linalg.eigh(gram.block(landmarks, landmarks))
    leading = np.flatnonzero(eigenvalues > _LEAST_EIGENVALUE * eigenvalues[-1])[::-1]
    leading = leading[: DIMENSIONS[-1]]
    projection = vectors[:, leading] / eigenvalues[leading]
    coordinates = np.zeros((n, max(len(leading), 1)))
    for span in spans(n, _CHUNK):
        checkpoint()
        block = gram.block(np.arange(span.start, span.stop), landmarks)
        coordinates[order[span], : len(leading)] = block @ projection
    return coordinates


def _linear_fits(coordinates: Floats, signs: Floats) -> Iterator[tuple[int, Floats]]:
    """For each dimension, the normalised margins of a linear classifier that imitates the signs.

    The theorem holds for all classifiers at once, so this one may learn from the model's own
    predictions on the unlabelled samples.
    """
    rank, weights = coordinates.shape[1], np.empty(0)
    for n in DIMENSIONS:
        checkpoint()
        # Dimensions beyond the rank would be all zeros, and are left out.
        kept = coordinates[:, :n]
        signed = kept * (signs * inverse_lengths(row_norms(kept, squared=True)))[:, None]
        start = np.pad(weights, (0, kept.shape[1] - len(weights)))
        weights = optimize.minimize(
            _logistic_loss, start, (signed,), "L-BFGS-B", True, options={"maxiter": _MOST_STEPS}
        ).x
        yield len(weights), signed @ weights / (np.linalg.norm(weights) or 1.0)
        if n >= rank:
            return


def _logistic_loss(weights: Floats, signed: Floats) -> tuple[float, Floats]:
    values = signed @ weights
    loss = _PENALTY / 2 * weights @ weights - special.log_expit(values).sum()
    return float(loss), _PENALTY * weights - special.expit(-values) @ signed
