"""All that we use of Numba beyond its documented interface.

If a new release of Numba fails, look here. Ruff keeps its private modules out of all other files,
and pyproject.toml allows no release that this file has not been tested with.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

# Options of ``njit``.
NO_ENTRY_FOR_C = {"no_cfunc_wrapper": True}
NO_ENTRY_FOR_PYTHON = {"no_cpython_wrapper": True}
#: Whether a function may make arrays. If that is left unsaid, it is as for its first caller.
ALLOCATION, NO_ALLOCATION = {"_nrt": True}, {"_nrt": False}


class CodeStore(Protocol):
    """A place for one function's machine code. A variant is a signature and a processor."""

    def read(self, variant: str) -> bytes | None: ...

    def write(self, variant: str, content: bytes) -> None: ...


def use_store(dispatcher: Any, store: CodeStore) -> None:
    """Make a compiled function load its machine code from the store, and save it there."""
    dispatcher._cache = _Cache(store)


class _Cache:
    """What a dispatcher asks of its cache."""

    cache_path = None  # for the dispatcher's statistics

    def __init__(self, store: CodeStore) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Loaded code needs the runtime, but not the compiler's tables, which are slow to fill.
        rtsys.initialize(context)
        content = self._store.read(f"{signature} {context.codegen().magic_tuple()}")
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses that hold in this process only
            content = dumps(result._reduce())
            self._store.write(f"{signature} {result.codegen.magic_tuple()}", content)


def users_cache_folder() -> str:
    """Where Numba's own cache goes if a package's folder cannot be written."""
    return str(user_cache_dir("numba", appauthor=False))


def has_avx512() -> bool:
    """Whether Numba compiles for vector registers of 64 bytes."""
    asked = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (get_host_cpu_features() if asked is None else asked).split(",")


def procedure_address(function: Callable[..., None], argument_types: tuple[Any, ...]) -> int:
    """Compile a function that returns nothing. The address holds in this process only."""
    dispatcher: Any = function
    dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    if result.signature.return_type != types.none:
        raise TypeError(f"The formula {function.__name__} must work in place, and return nothing.")
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


# The rest is for intrinsics, which are given a ``context`` and a ``builder`` of LLVM IR.


def call_procedure(
    context: Any, builder: Any, address: Any, argument_types: Any, arguments: Sequence[Any]
) -> Any:
    """Emit a call to a ``procedure_address``, by Numba's calling convention."""
    convention = context.call_conv
    pointer_type = convention.get_function_type(types.none, argument_types).as_pointer()
    function = builder.inttoptr(address, pointer_type)
    status, _ = convention.call_function(builder, function, types.none, argument_types, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """The pointer to an array's first item."""
    return context.make_array(array_type)(context, builder, array).data


def array_length(context: Any, builder: Any, array_type: Any, array: Any, axis: int) -> Any:
    shape = context.make_array(array_type)(context, builder, array).shape
    return builder.extract_value(shape, axis)


@contextmanager
def counted_loop(builder: Any, count: Any) -> Iterator[Any]:
    """What is emitted inside runs for each index from 0 up to the count."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index


def local_variable(builder: Any, value: Any) -> Any:
    """The pointer to a variable that starts with this value."""
    return cgutils.alloca_once_value(builder, value)


def llvm_function(builder: Any, name: str, signature: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, signature, name)


def tuple_class(tuple_type: Any) -> Any:
    """The Python class behind Numba's type of a named tuple."""
    return tuple_type.instance_class
