"""The one decorator behind every compiled loop."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
import numba.extending

from .code_cache import keep_on_disk
from .numba_internals import ALLOCATION, NO_ALLOCATION, NO_ENTRY_FOR_C, NO_ENTRY_FOR_PYTHON

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model leaves division free of a branch, so that loops vectorise. Fusing
# a multiply with an add is the only liberty taken with floating point.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    **NO_ENTRY_FOR_C,
}


def compiled(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code if there is a place.

    A compiled call cannot be interrupted, so each must return within about 100 ms. The
    function must be at module level, since its machine code is kept under its name.
    """
    return _compile(function, **ALLOCATION)


def allocation_free(function: Function) -> Function:
    """The same, for a function that makes no array.

    It then need not count references to its arguments. In a loop over tiny problems, counting takes
    longer than the arithmetic, and it doubles the time to compile.
    """
    return _compile(function, **NO_ALLOCATION)


def inner(function: Function) -> Function:
    """An allocation-free function that only compiled code calls. It gets no entry from Python."""
    options: dict[str, Any] = _OPTIONS | NO_ALLOCATION | NO_ENTRY_FOR_PYTHON
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A function whose body is pasted into its compiled callers.

    Every level of compiled calls optimises all the code below it again, so a deep stack of small
    functions multiplies the time to compile. Passing arrays to this kind also costs nothing.
    """
    return cast(Function, numba.njit(**_OPTIONS, inline="always")(function))


def also_compiled(function: Function) -> Function:
    """A plain function that compiled code may call too. Python's calls compile nothing."""
    return numba.extending.register_jitable(**_OPTIONS)(function)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator for LLVM IR; callers leave out the definition's first argument."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


class _Refusal:
    """Stands for a compiled function, so that all which needs none still works without Numba."""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError(
            "NUMBA_DISABLE_JIT has switched off the compiler, and the kernel machines of "
            "sklearn-margins cannot run without it. Unset that environment variable."
        )

    compile = __call__


def _compile(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return cast(Function, _Refusal())
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    keep_on_disk(dispatcher, function)
    return cast(Function, dispatcher)
