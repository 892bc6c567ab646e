"""Send coarse tasks to a Dask cluster when joblib is set to use one."""

import uuid
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from joblib.parallel import get_active_backend

from .notices import Notice, gathering_warnings, warn
from .threads import ThreadSettings, count_tasks, parallel_map, thread_pool

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Tasks that lose their workers this many times running are taken to be the cause.
_ATTEMPTS = 4
# The options of Dask's ``submit`` that keep a task off some workers.
_RESTRICTIONS = ("workers", "resources")

# A cluster may grow while it works, so its present size says little.
_TASKS_ON_CLUSTER = 64


def distribute(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    at_once: int | None = None,
    on_result: Callable[[int], None] = lambda position: None,
) -> list[Result]:
    """``[function(shared, item) for item in items]``, on the cluster or else on local threads.

    ``shared`` holds the data, and is sent once. Everything must pickle. ``on_result`` is told the
    position of each task that ends. The tasks' warnings are given at the end, each of them once.
    """
    items = list(items)

    def run(position: int) -> tuple[Result, list[Notice]]:
        answer = _run_task(function, shared, items[position])
        on_result(position)
        return answer

    if len(items) > 1 and (backend := _dask_backend()) is not None:
        answers = _map_on_cluster(backend, function, shared, items, on_result)
    else:
        answers = parallel_map(run, range(len(items)), at_once)
    for notice in dict.fromkeys(notice for _, notices in answers for notice in notices):
        warn(*notice)
    return [result for result, _ in answers]


def _run_task(
    function: Callable[[Shared, Item], Result], shared: Shared, item: Item
) -> tuple[Result, list[Notice]]:
    with gathering_warnings() as notices:
        return function(shared, item), notices


def count_remote_tasks(nanoseconds: float) -> int:
    """Into how many tasks to cut this much work for ``distribute``."""
    return _TASKS_ON_CLUSTER if _dask_backend() is not None else count_tasks(nanoseconds)


def _dask_backend() -> Any:
    backend, _ = get_active_backend()
    if type(backend).__name__ != "DaskDistributedBackend":
        return None
    # A task that waits for others holds a thread that they need. The nesting level tells
    # only of joblib's own threads and processes, which a task may have started.
    return None if is_on_worker() or backend.nesting_level else backend


def is_on_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _worker_address() -> str:
    from distributed import get_worker

    return str(get_worker().address)


def _run_on_worker(function: Callable[[Any, Any], Any], parcel: "_Parcel", item: Any) -> Any:
    with thread_pool(1):  # Dask already runs a task on each of the worker's threads
        return parcel.settings.run(_run_task, function, parcel.content, item)


class _Parcel:
    """Hides its content from Dask, which would scatter a list or a dict item by item."""

    def __init__(self, content: Any) -> None:
        self.content = content
        self.settings = ThreadSettings()


def _scatter(backend: Any, parcel: _Parcel, n_tasks: int) -> Any:
    """Send the data to the workers that may run the tasks, once there are any."""
    client, options = backend.client, backend.submit_kwargs
    is_restricted = any(options.get(name) is not None for name in _RESTRICTIONS)
    if client.nthreads() and not is_restricted:
        return client.scatter(parcel, hash=False, broadcast=True)

    backend.effective_n_jobs(-1)  # wakes an adaptive cluster, and waits as long as joblib would
    # Only tasks obey every option, so empty ones find the workers. While their results are
    # held, an adaptive cluster does not shrink to nothing under the data on their way.
    name = f"scout-{uuid.uuid4().hex}"
    scouts = [client.submit(_worker_address, key=(name, n), **options) for n in range(n_tasks)]
    addresses = sorted(set(client.gather(scouts)))
    return client.scatter(parcel, workers=addresses, hash=False, broadcast=True)


def _map_on_cluster(
    backend: Any,
    function: Callable[[Any, Any], Any],
    shared: Any,
    items: list[Any],
    on_result: Callable[[int], None],
) -> list[Any]:
    """Talk to the backend's client itself: joblib gives up when scattered data is lost."""
    from distributed import KilledWorker, as_completed

    client = backend.client
    submit = partial(client.submit, **backend.submit_kwargs)
    results: dict[int, Any] = {}
    for attempt in range(_ATTEMPTS):
        had_workers = bool(client.nthreads())
        try:
            parcel = _scatter(backend, _Parcel(shared), len(items) - len(results))
        except (OSError, KeyError):  # the workers died, or were retired as idle, just then
            if had_workers and attempt < _ATTEMPTS - 1:
                continue
            raise
        name = f"{getattr(function, '__name__', 'task')}-{uuid.uuid4().hex}"
        pending = {
            submit(_run_on_worker, function, parcel, item, key=(name, position)): position
            for position, item in enumerate(items)
            if position not in results
        }
        try:
            for future in as_completed(pending, loop=client.loop):
                lost = future.cancelled() or isinstance(future.exception(), KilledWorker)
                if not lost:
                    results[pending[future]] = future.result()
                    on_result(pending[future])
        finally:
            client.cancel([*pending, parcel])
        if len(results) == len(items):
            return [results[position] for position in range(len(items))]
    raise RuntimeError(
        f"Dask's workers died with our tasks {_ATTEMPTS} times running. They may be short "
        "of memory: lower cache_size or raise the workers' memory limit."
    )
