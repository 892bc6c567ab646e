"""Coefficients with their gradient, and a proven limit on what rounding has done to it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import Gram, RowWeights
from ..._runtime.arrays import Floats, Indices, Mask
from ..solver.precision import EPS


class Iterate(NamedTuple):
    coefficients: Floats
    #: The targets less ⟨w, φ⟩, and by how much each entry may be wrong.
    gradient: Floats
    errors: Floats
    #: A linear model's w, and how far it may be from Σ aφ. Any other w is that very sum.
    w: Floats | None = None
    mismatch: float = 0.0


class Evaluator:
    """Makes the iterates of one problem. The ``gram`` has each sample once.

    A regression has two coefficients for each sample, laid out as ``Gram.repeated`` is.
    EPS is two roundings, which leaves room for the products of errors.
    """

    def __init__(self, gram: Gram, targets: Floats, target_errors: Floats | float = 0.0) -> None:
        self.target_errors = target_errors + np.zeros(len(targets))
        self.gram, self.targets, self.n_copies = gram, targets, len(targets) // len(gram)
        self.features, self.kernel_error = gram.features(), gram.relative_error()
        #: An upper limit on √k(x, x), for each coefficient.
        self.lengths = self._spread(np.sqrt(np.abs(gram.diagonal())) * (1 + self.kernel_error))

    def at(self, coefficients: Floats) -> Iterate:
        if self.features is None:
            return self._less(Iterate(coefficients, self.targets, self.target_errors), coefficients)
        merged = self.by_sample(coefficients)
        w = self.features.weighted_sum(merged)
        gradient = self.targets - self._spread(self.features.project(w))
        errors = self.kernel_error * np.linalg.norm(w) * self.lengths + EPS * np.abs(gradient)
        errors += self.target_errors
        return Iterate(coefficients, gradient, errors, w, self.evaluation_error(coefficients))

    def sharpened(self, rough: Iterate, points: Mask) -> Iterate:
        """As ``at`` for the samples of these points. The others keep their rough gradient."""
        is_sharp = self.by_sample(1.0 * points) > 0
        start, spread = (
            rough._replace(gradient=self.targets, errors=0.0 * rough.errors),
            self._spread(is_sharp),
        )
        sharp = self._less(start, rough.coefficients, np.flatnonzero(is_sharp))
        return rough._replace(
            gradient=np.where(spread, sharp.gradient, rough.gradient),
            errors=np.where(spread, sharp.errors, rough.errors) + self.target_errors,
        )

    def moved(self, iterate: Iterate, coefficients: Floats) -> Iterate:
        """As ``at``, but it needs only the kernel rows of the coefficients that differ."""
        if self.features is not None:
            return self.at(coefficients)
        change = coefficients - iterate.coefficients
        return self._less(iterate._replace(coefficients=coefficients), change)

    def distance(self, first: Iterate, second: Iterate) -> float:
        """An upper limit on the distance between their w, for a kernel that is not linear."""
        change = second.coefficients - first.coefficients
        products = first.gradient - second.gradient
        errors = first.errors + second.errors + (len(change) + 2) * EPS * np.abs(products)
        return math.sqrt(max(float(change @ products + np.abs(change) @ errors), 0.0))

    def evaluation_error(self, coefficients: Floats) -> float:
        """The most by which a plain sum Σ aφ can be wrong, at a sample of length 1."""
        merged = self.by_sample(coefficients)
        share = self.kernel_error + (np.count_nonzero(merged) + 2) * EPS
        return float(share * (np.abs(merged) @ self.lengths[: len(merged)]))

    def by_sample(self, coefficients: Floats) -> Floats:
        return coefficients.reshape(self.n_copies, -1).sum(axis=0)

    def _less(self, iterate: Iterate, change: Floats, samples: Indices | None = None) -> Iterate:
        """With K·change taken from the gradient, at all the samples or only at some.

        The error of a sum grows with its number of terms, so n terms are summed in runs of √n.
        """
        merged = self.by_sample(change)
        rows = np.flatnonzero(merged)
        run = math.isqrt(len(rows)) + 1
        places = np.arange(len(rows) + 1)
        weights = RowWeights(places, places[:-1] // run, merged[rows], run)
        products = np.zeros(len(merged))
        products[slice(None) if samples is None else samples] = self.gram.combine(
            rows, weights, samples
        ).sum(axis=0)
        gradient = iterate.gradient - self._spread(products)
        size = (self.kernel_error + (run + 2) * EPS) * (np.abs(change) @ self.lengths)
        errors = iterate.errors + size * self.lengths + EPS * np.abs(gradient)
        return iterate._replace(gradient=gradient, errors=errors)

    def _spread(self, values: Any) -> Any:
        return values if self.n_copies == 1 else np.concatenate([values] * self.n_copies)
