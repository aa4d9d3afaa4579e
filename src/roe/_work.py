"""Running tasks in threads or processes, and progress bars."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from roe.errors import ParameterError

Item = TypeVar("Item")

QUIET_SECONDS = 3


def in_threads(
    tasks: Iterable[Callable[[], Item]], workers: int | None = None, lead: int = 2
) -> Iterator[Item]:
    """Yield the results of tasks in order, by default with a thread for each core.

    The calling thread iterates over `tasks`, and keeps at most `lead` tasks per worker pending.
    A single task runs in the calling thread.
    """
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if len(first) < 2 or workers == 1:
        yield from (task() for task in chain(first, tasks))
        return
    from joblib import cpu_count

    workers = workers or cpu_count()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Item]] = deque()
    try:
        for task in chain(first, tasks):
            pending.append(pool.submit(task))
            if len(pending) > lead * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def parallel(n_jobs: int | None) -> Any:
    """Return a joblib.Parallel that yields its results as they come, in order."""
    import joblib

    if not joblib.parallel.get_active_backend()[0].supports_return_generator:
        raise ParameterError(
            "This joblib backend cannot return results as they come. In joblib.parallel_config, "
            'use backend="loky" for processes, "threading" or "dask".'
        )
    return joblib.Parallel(n_jobs, return_as="generator")


def usual_processes(most: int) -> int | None:
    """Return a default n_jobs: one for each core, unless `joblib.parallel_config` sets it."""
    from joblib import cpu_count, parallel

    is_configured = parallel.get_active_backend()[1] is not None
    return None if is_configured else max(1, min(cpu_count(), most))


def progress_bar(is_wanted: bool, *arguments: Any, **options: Any) -> Any:
    """Return a tqdm progress bar. TQDM_DISABLE=1 hides the bar even if it is wanted."""
    from tqdm import tqdm

    if not is_wanted:  # disable=False would override TQDM_DISABLE
        options["disable"] = True
    return tqdm(*arguments, **options)


def with_progress(
    items: Iterable[Item], title: str, is_wanted: bool, total: int | None = None
) -> Iterator[Item]:
    """Yield the items, with a progress bar that appears after a few seconds."""
    with progress_bar(is_wanted, items, title, total, leave=False, delay=QUIET_SECONDS) as bar:
        yield from bar
