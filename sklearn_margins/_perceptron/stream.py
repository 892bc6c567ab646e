"""``partial_fit``: one pass of a perceptron over one more batch.

The support vectors so far are put before the batch, with their coefficients and a weight of 0. The
solver then sees one training set, and visits only its new part.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.assembly import Assembly, BinaryFit
from .._core.data import TrainingSet
from .._core.evidence import Evidence, Fit, Provenance
from .._core.model import FittedClassifier
from .._kernels import training_gram
from .._runtime.arrays import Data, take_rows
from .evidence import Mistakes
from .history import History
from .learner import Start
from .run import (
    PerceptronOptions,
    predicting_coefficients,
    read_policy,
    run_solver,
    sign_table,
    visiting_order,
)
from .train import perceptron_margins, run_attributes

# A stream recognises at most this many of its samples among held-out ones, in half a megabyte.
_MOST_SIGNATURES = 2**16
STREAMED = "it was fitted by partial_fit, which does not keep the training samples"
_STORED = "it was stored in the course of its stream"
_FORGOTTEN = "it remembers only the latest samples of its stream"


def stream_classes(options: PerceptronOptions, classes: Any, past: Fit | None) -> Any:
    """The classes of the stream. Raises if this call cannot go on from the ``past`` ones."""
    if options.class_weight == "balanced":
        raise ValueError(
            "class_weight='balanced' needs all the labels at once, so partial_fit cannot use it. "
            "Pass a dict, for example from compute_class_weight on a sample."
        )
    if past is None:
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return classes
    known, run = past.evidence.provenance.classes, past.evidence[Mistakes]
    if classes is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(
            f"classes={classes!r} is not the same as on the first call, {known!r}. "
            "Pass every class at the start."
        )
    # These parameters give meaning to what earlier calls have stored.
    fixed = {
        "fit_intercept": past.model.fit_intercept,
        "prediction": run.prediction,
        "max_support": run.max_support,
        "noise": run.noise,
    }
    changed = [name for name, value in fixed.items() if getattr(options, name) != value]
    if changed or past.model.scheme.pairwise or past.model.kernel.is_precomputed:
        raise ValueError(
            f"partial_fit cannot go on from a fit with another {' and '.join(changed) or 'form'}. "
            "Start again from a clone of the model."
        )
    return known


def learn_batch(batch: TrainingSet, options: PerceptronOptions, past: Fit | None) -> Fit:
    """The perceptron that has seen the ``past`` stream, and then this batch."""
    order = visiting_order(options, len(batch.rows))
    if past is None:
        kernel = batch.resolve(options.unresolved_kernel, options.gamma)
        data, start, n_seen, positions = batch, None, 0, batch.rows
    else:
        kernel, last = past.model.kernel, past.evidence[Mistakes].last_iterate
        data, n_seen = _after_support_vectors(past.model, batch), last.n_samples_seen
        start = Start(last.coefficients[:, last.oldest_first], last.squared_norms)
        positions = np.concatenate([past.model.support, n_seen + batch.rows])
        order = np.concatenate([last.oldest_first, len(past.model.support) + order])

    assembly = Assembly.split(options, data)
    gram = training_gram(kernel, data.X, options.cache_bytes)
    policy = read_policy(options, kernel)._replace(max_epochs=1)
    signs = sign_table(assembly.problems, len(gram))
    scaled = run_solver(options, gram, signs, data.weights, order, policy, start)

    histories = scaled.histories(positions)
    n_mistakes = np.array([len(history.steps) for history in histories])
    if past is not None:
        earlier = past.evidence[Mistakes]
        histories, n_mistakes = _joined(earlier, histories), earlier.n_mistakes + n_mistakes
    coefficients = predicting_coefficients(
        options.prediction,
        scaled.scale * scaled.run.coefficients,
        [history.among(positions) for history in histories],
    )
    # Earlier batches are gone, so there are no margins to measure.
    unknown = np.full(len(gram), np.nan)
    fits = assembly.tabulate(
        [BinaryFit(a, options.fit_intercept * a.sum(), unknown, np.nan) for a in coefficients]
    )
    model = assembly.model(kernel, fits)
    margins = perceptron_margins(assembly, options, model, gram, fits, histories)
    model = replace(
        margins.model,
        support=positions[np.sort(scaled.run.support)].astype(np.int64),
        present=model.present if past is None else model.present | past.model.present,
    )
    new = slice(data.n_given - batch.n_given, None)
    margins = replace(
        margins,
        model=model,
        labels=margins.labels[new],
        scores=margins.scores[new],
        diagonal=np.full(batch.n_given, np.nan),
        why_no_weights=STREAMED,
    )
    mistakes = Mistakes(
        margins=margins,
        compression=None,
        prediction=options.prediction,
        noise=options.noise,
        max_support=options.max_support,
        histories=histories,
        n_mistakes=n_mistakes,
        last_iterate=scaled.last_iterate(model.dual_coef, n_seen + batch.n_given),
    )
    fit = assembly.fit(model, gram, (margins, mistakes), **run_attributes(scaled.run, mistakes))
    evidence = fit.evidence.with_provenance(n_given=batch.n_given, samples=None)
    return fit._replace(evidence=_remember(options, evidence, past and past.evidence.provenance))


def _joined(past: Mistakes, later: list[History]) -> list[History]:
    """Under ``max_support`` old mistakes are dropped, so that an endless stream fits in memory."""
    kept = slice(0 if past.max_support else None)
    return [
        History(old.steps[kept], old.rows[kept], old.amounts[kept], old.n_steps).followed_by(new)
        for old, new in zip(past.histories, later, strict=True)
    ]


def _remember(options: PerceptronOptions, evidence: Evidence, past: Provenance | None) -> Evidence:
    """The batch's evidence, with the signatures of the stream's latest samples."""
    signatures, gap = evidence.provenance.signatures, ""
    # With max_support, the model may not grow at all.
    limit = len(signatures) if options.max_support else _MOST_SIGNATURES
    if past is not None:
        signatures = np.concatenate([past.signatures, signatures])
        gap = _STORED if past.is_stripped else past.signature_gap
    if len(signatures) > limit:
        signatures, gap = signatures[-limit:].copy(), _FORGOTTEN
    return evidence.with_provenance(signatures=signatures, signature_gap=gap)


def _after_support_vectors(model: FittedClassifier, batch: TrainingSet) -> TrainingSet:
    n_old = len(model.support)
    vectors = model.samples if model.columns is None else take_rows(model.samples, model.columns)
    return replace(
        batch,
        X=_stack(vectors, batch.X),
        labels=np.concatenate([model.support_labels, batch.labels]),
        weights=np.concatenate([np.zeros(n_old), batch.weights]),
        rows=np.concatenate([np.arange(n_old), n_old + batch.rows]),
        n_given=n_old + batch.n_given,
    )


def _stack(top: Data, bottom: Data) -> Data:
    """In the container that a callable kernel was first given."""
    if sp.issparse(top) or sp.issparse(bottom):
        return sp.vstack([sp.csr_matrix(top), sp.csr_matrix(bottom)], format="csr")
    if isinstance(top, list | tuple):
        return [*top, *bottom]
    if hasattr(top, "iloc"):
        import pandas as pd  # present, since the user has passed one of its objects

        return pd.concat([top, bottom])
    return top.vstack(bottom) if hasattr(top, "vstack") else np.concatenate([top, bottom])
