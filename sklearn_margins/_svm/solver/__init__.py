"""One solver for the duals of all support vector machines. It knows nothing of labels.

A machine says which samples its problems have, and ``Plan`` cuts those into batches. For each batch
the machine states ``DualProblems``, and calls ``Solver.solve`` as often as it likes. That method
alone chooses how they are solved, so start reading there. ``solve_one`` does all this for a machine
with a single problem.

    problem, solution   what goes in, and what comes out
    matrix              the kernel matrix, in the forms that the methods take
    plan, solve         the batches, and the way in
    plain, rows         for small problems: plain SMO, many of them in one compiled call
    general             for the others: its phases, and when it stops
    decomposition       its working-set method
    interior_point      its method for a stall
    precision, state    its check in float64, and what it knows as it goes
    smo, optimality     the compiled loops that plain SMO and the working sets share
    costs               the estimates of time behind every choice
"""

from .matrix import KernelMatrix
from .plan import Plan, SampleSets
from .problem import DualProblem, DualProblems
from .settings import Accuracy, Method, SolverSettings
from .solution import DualSolution, DualSolutions, Status
from .solve import Solver, solve_one

__all__ = [
    "Accuracy",
    "DualProblem",
    "DualProblems",
    "DualSolution",
    "DualSolutions",
    "KernelMatrix",
    "Method",
    "Plan",
    "SampleSets",
    "Solver",
    "SolverSettings",
    "Status",
    "solve_one",
]
