"""One solver for the duals of all support vector machines.

A formulation states its quadratic programme as a ``DualProblem``, and ``DualSolver.solve`` returns
a ``DualSolution``. Start reading at that method. The modules, from the top down:

    classification   the classifier on top of the solver, which itself knows nothing of labels
    formulations     the duals of regression and of the one-class SVM
    proof            which samples the exact optimum can depend on, for the compression bounds
    few_points       a shortcut past the solver, for those duals if they are small
    solver           the phases of a solve, and when it stops
    decomposition    the working-set method, whose loops are in smo, working_set and optimality
    finisher         the interior point method for a stall: interior_point, newton and factor
    precision        what rounding does to the gradient, and the check in float64
    costs            the estimates of time behind every choice between methods
    problem, settings, state, solution   the values that pass between them
"""

from .problem import DualProblem
from .settings import SolverSettings
from .solution import DualSolution, Status
from .solver import DualSolver

__all__ = ["DualProblem", "DualSolution", "DualSolver", "SolverSettings", "Status"]
