"""Refuse a job that cannot fit, before the system ends the process."""

from pathlib import Path

import psutil

from ..exceptions import NotEnoughMemoryError

MEGABYTE, _GIGABYTE = 2**20, 2**30
# Asking the system takes longer than a small fit does, so this much is granted without asking.
_ALWAYS_FITS = 64 * MEGABYTE
_MOST_MEGABYTES = 2**40  # an exabyte
# Where the second and the first version of Linux's control groups state the limit.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def as_bytes(megabytes: float) -> float:
    """A cache size. Any beyond an exabyte means the same, and would overflow an integer."""
    return float(min(megabytes, _MOST_MEGABYTES) * MEGABYTE)


def share_cache(cache_bytes: float, ample_bytes: float, n_tasks: float) -> tuple[float, int]:
    """The bytes for each task, and how many may run at once: as many as get ``ample_bytes``.

    A solver's path depends on its share, so the number of threads has no say. However small the
    cache is, it is split in two, so that two threads have work.
    """
    at_once = int(min(max(cache_bytes // max(ample_bytes, 1), 2), max(n_tasks, 1)))
    return cache_bytes / at_once, at_once


def available_memory() -> int:
    """Bytes that this process may still take, within a container's or ulimit's allowance."""
    process = psutil.Process()
    used = process.memory_info()
    allowances = [psutil.virtual_memory().available]
    for path in map(Path, _CONTAINER_LIMITS):
        try:
            allowance = int(path.read_text())
        except (OSError, ValueError):  # no such container, or no limit
            continue
        # The shared pages are those of mapped files, which the system drops when it runs short.
        allowances.append(allowance - (used.rss - used.shared))
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            # This limit is on addresses, which mapped files do take.
            allowances.append(limit - used.vms)
    return max(int(min(allowances)), 0)


def affordable(n_bytes: float) -> int:
    """``n_bytes`` of optional storage, cut to half of what is free."""
    return int(n_bytes if n_bytes <= _ALWAYS_FITS else min(n_bytes, available_memory() / 2))


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """``purpose`` begins the error's first sentence, and ``remedy`` is its second."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available_memory()):
        raise NotEnoughMemoryError(
            f"{purpose} needs {n_bytes / _GIGABYTE:.1f} GB of memory, and "
            f"{free / _GIGABYTE:.1f} GB is free. {remedy}"
        )
