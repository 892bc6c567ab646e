"""Move a linear model from the origin that the solver centred on, back to the user's."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._core.data import TrainingSet
from ..._core.model import FittedClassifier
from ..._kernels import Layout
from ..._runtime.arrays import Floats
from ..solver.precision import EPS
from ..solver.solution import as_coef
from .solutions import Solutions

# A few roundings, as a share of the terms of w·origin.
_SHIFT_ROUNDING = 1e-15
# A sum over the uncentred samples will do as w if it gives f to this share of the margin.
_MOST_ROUNDING = 2.5e-9


def from_users_origin(
    model: FittedClassifier,
    data: TrainingSet,
    layout: Layout,
    solutions: Solutions,
    squared_lengths: Floats,
) -> tuple[FittedClassifier, Floats | float]:
    """The model, and what rounding in the shift adds to each duality gap.

    A w for each pair of classes can be far larger than the data, so the model gets those only if
    they are more exact than its coefficients. ``squared_lengths`` are the uncentred samples'.
    """
    if not solutions.weights and not layout.origin.any():
        return model, 0.0
    a, numbers = solutions.coefficients, model.scheme.problem_numbers(data.labels)

    def by_problem(table: Floats) -> Floats:
        return np.asarray(np.bincount(numbers.ravel(), table.ravel(), len(model.intercepts)))

    largest_sum = by_problem(a * a * squared_lengths[:, None]).max() * squared_lengths.max()
    if not solutions.weights and EPS * np.sqrt(largest_sum) <= _MOST_ROUNDING:
        shifts = by_problem(a * (layout.columns.narrow(data.X) @ layout.origin)[:, None])
        return replace(model, intercepts=model.intercepts - shifts), 0.0

    coef = _exact_weights(model, data, layout, solutions)
    narrow, Cs = layout.columns.narrow(coef), solutions.figures["C"]
    # Rounding in the shift may add to the slack of samples on or inside the margin.
    errors = _SHIFT_ROUNDING * (abs(narrow) @ np.abs(layout.origin))
    near_weights = by_problem((solutions.scores < 1 + errors[numbers]) * data.weights[:, None])
    gaps = np.where(np.isinf(Cs), 0.0, Cs) * errors * near_weights
    return replace(model, coef=coef, intercepts=model.intercepts - narrow @ layout.origin), gaps


def _exact_weights(
    model: FittedClassifier, data: TrainingSet, layout: Layout, solutions: Solutions
) -> Any:
    """Each w as the general solver knows it, or else as a sum over the centred support vectors."""
    n_problems, found, parts = len(model.intercepts), solutions.weights, []
    if len(found) < n_problems:
        summed = model.expansion.coef
        if layout.origin.any() and len(model.support):
            table, centred = model.expansion.weights, layout.arrange(model.samples)
            shape = len(centred), n_problems
            by_sample = sp.csr_array((table.values, table.outputs, table.starts), shape=shape)
            summed = sp.csr_matrix(by_sample.T @ centred.matrix(np.arange(len(centred))))
            summed = layout.columns.widen(summed) if sp.issparse(data.X) else summed.toarray()
        parts.append(summed)
    if found:
        parts.append(as_coef(list(found.values()), data.X, layout))
    stacked = type(data.X)(sp.vstack(parts)) if sp.issparse(data.X) else np.vstack(parts)
    places = np.arange(n_problems)
    places[list(found)] = np.arange(stacked.shape[0] - len(found), stacked.shape[0])
    return stacked[places]
