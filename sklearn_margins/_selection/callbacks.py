"""Tell scikit-learn's callbacks of a fit's tasks. Before its version 1.9 there are none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._runtime.arrays import Data

try:
    from sklearn.callback import with_callbacks
except ImportError:

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = ["fit_task", "subtask", "with_callbacks"]


@contextmanager
def fit_task(estimator: Any, X: Data, y: Any) -> Iterator[Any]:
    """A whole ``fit``, which must be decorated ``with_callbacks``. It gives the task's context."""
    if not hasattr(estimator, "set_callbacks"):
        yield None
        return
    # scikit-learn documents this method for the authors of estimators.
    context = estimator._init_callback_context(max_subtasks=None)  # noqa: SLF001
    context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    yield context
    context.call_on_fit_task_end(estimator=estimator, X=X, y=y)


@contextmanager
def subtask(parent: Any, name: str, estimator: Any, part: Any, X: Data, y: Any) -> Iterator[None]:
    """The fit of one ``part`` of the estimator, which gets the callbacks that propagate."""
    if parent is None:
        yield
        return
    context = parent.subcontext(task_name=name)
    with context.propagate_callback_context(part):
        context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
        yield
        context.call_on_fit_task_end(estimator=estimator, X=X, y=y)
