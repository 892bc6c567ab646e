"""Call a formula from compiled code, through the address of its machine code.

One compiled sweep then serves every formula, and a fit compiles only the formula that it uses.
Numba's own way to pass a function would compile the sweep for each formula, in each process.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from .._runtime.compile import intrinsic
from .._runtime.numba_internals import call_procedure, procedure_address


def _formula_arguments(real: Any) -> tuple[Any, ...]:
    return real[::1], real, real, types.int64


@cache
def address_of(formula: Any, dtype: np.dtype) -> int:
    """Compile the formula for this type. The address holds in this process only: never store it."""
    return procedure_address(formula, _formula_arguments(numba.from_dtype(dtype)))


@intrinsic
def call_formula(
    typing_context: Any, address: Any, values: Any, gamma: Any, coef0: Any, degree: Any
) -> Any:
    """``formula(values, gamma, coef0, degree)``, for the formula at this address."""
    kinds = _formula_arguments(values.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_procedure(context, builder, arguments[0], kinds, arguments[1:])

    return types.none(types.int64, *kinds), generate
