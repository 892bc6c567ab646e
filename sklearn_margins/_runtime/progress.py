"""One progress bar over tasks that run side by side."""

import threading
from collections.abc import Iterable
from typing import Any, Self


class Progress:
    """Shows the mean of the tasks' fractions done. A pickled copy, as on a cluster, is silent."""

    def __init__(self, description: str = "", n_tasks: int = 1, verbose: int = False) -> None:
        self._done = [0.0] * (n_tasks if verbose else 0)
        self._lock = threading.Lock()
        self._bar: Any = None
        if verbose:
            from tqdm.auto import tqdm  # slow to import, and rarely wanted

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self._bar = tqdm(desc=description, total=1.0, bar_format=layout, miniters=0)

    @property
    def is_shown(self) -> bool:
        return self._bar is not None

    def report(self, task: int, fraction: float = 1.0, **figures: float) -> None:
        """Move a task forward, never back, and show ``figures`` beside the bar."""
        self.report_all([task], fraction, **figures)

    def report_all(self, tasks: Iterable[int], fraction: float = 1.0, **figures: float) -> None:
        if self._bar is None:
            return
        with self._lock:
            for task in tasks:
                self._done[task] = min(max(fraction, self._done[task]), 1.0)
            if figures:
                self._bar.set_postfix(figures, refresh=False)
            self._bar.n = sum(self._done) / len(self._done)
            self._bar.update(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()
