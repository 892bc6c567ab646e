"""How far each of many classes is ahead of its nearest rival."""

import numpy as np

from .._certificates.subject import Subject
from .._core.margins import Margins
from .._core.validation import read_samples
from .._estimators.base import threads_of
from .._runtime.arrays import Data, Floats
from .._runtime.memory import MEGABYTE


def class_leads(subject: Subject, X: Data) -> Floats:
    """A column for each class, on the scale of y·f(x), and positive where it beats all others."""
    model = subject.evidence[Margins].model
    scheme, classes = model.scheme, np.arange(model.scheme.n_classes)

    def closest_duels(values: Floats) -> Floats:
        # Each class's slots list the others in order, and a pair's first class is its positive one.
        signs = np.where(np.arange(scheme.n_slots) >= classes[:, None], 1.0, -1.0)
        return (signs * values[:, scheme.problem_numbers(classes)]).min(axis=2)

    def half_gaps(values: Floats) -> Floats:
        # Two classes have the scores f and −f, so it is half of the gap that corresponds to f.
        scores = model.class_scores(values)
        second, best = np.hsplit(np.sort(scores, axis=1)[:, -2:], 2)
        return (scores - np.where(scores == best, second, best)) / 2

    samples = read_samples(subject.model, subject.transform(X), model.kernel, reset=False)
    with threads_of(subject.model):
        cache_bytes = subject.model.cache_size * MEGABYTE
        return model.evaluate(samples, cache_bytes, closest_duels if scheme.pairwise else half_gaps)
