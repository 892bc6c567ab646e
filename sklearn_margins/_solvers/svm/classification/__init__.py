"""The support vector classifier, on top of the general solver.

margin             its dual problem, for a soft or a hard margin
hinge              what a solved dual says about slack, the objective and the duality gap
batch, small       many small problems in one compiled call, before the general solver sees any
budget             the search for the C at which the slack sums to a given amount
nu                 the form in which a share of support vectors is given, and C follows
leave_one_out      which samples may be misclassified when they are left out
cross_validation   held-out decision values, to which platt fits probabilities
"""

from .budget import solve_for_budget
from .cross_validation import cross_validate
from .hinge import MarginSolution, spread_of
from .leave_one_out import may_err_if_left_out
from .margin import MarginSolver, classification_problem
from .nu import solve_for_nu
from .platt import couple_pairs, fit_sigmoid, sharpening_factor

__all__ = [
    "MarginSolution",
    "MarginSolver",
    "classification_problem",
    "couple_pairs",
    "cross_validate",
    "fit_sigmoid",
    "may_err_if_left_out",
    "sharpening_factor",
    "solve_for_budget",
    "solve_for_nu",
    "spread_of",
]
