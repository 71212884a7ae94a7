"""One function over many files, on several cores, with a progress bar when that takes a while."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

from annolint.errors import AnnolintError

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this much source, starting workers costs more than they save.
_BYTES_PER_WORKER = 60_000
_FILES_FOR_PROGRESS_BAR = 20


def map_files(
    work: Callable[[Task], Result], tasks: Sequence[Task], sizes: Sequence[int], jobs: int | None
) -> list[Result]:
    """Results in the order of `tasks`. `jobs` is one for each core by default."""
    workers = min(jobs or _cores(), len(tasks), sum(sizes) // _BYTES_PER_WORKER)
    if workers > 1:
        largest_first = sorted(range(len(tasks)), key=lambda index: -sizes[index])
        finished = _in_workers(work, [(index, tasks[index]) for index in largest_first], workers)
    else:
        finished = (_run(work, index, task) for index, task in enumerate(tasks))
    if len(tasks) >= _FILES_FOR_PROGRESS_BAR and sys.stderr.isatty():
        from tqdm import tqdm

        finished = iter(tqdm(finished, total=len(tasks), unit="file", delay=1, leave=False))
    results = dict(finished)
    return [results[index] for index in range(len(tasks))]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run(work: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result]:
    with collector_paused():
        return index, work(task)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A tree is all alive until its file is done, so collecting sooner only wastes time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if collecting:
            gc.enable()


def _in_workers(
    work: Callable[[Task], Result], tasks: Sequence[tuple[int, Task]], workers: int
) -> Iterator[tuple[int, Result]]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    start = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    pool = ProcessPoolExecutor(workers, start, initializer=_start_worker)
    try:
        for future in as_completed([pool.submit(_run, work, i, task) for i, task in tasks]):
            yield future.result()
    except BrokenExecutor:
        raise AnnolintError("a worker process was killed; try again with `--jobs 1`") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    _follow_parent()
    # The parser and the rules stay to the end, so the collector need never search them.
    gc.disable()
    import_module("annolint.source.structure")
    import_module("annolint.engine")
    gc.freeze()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""
    import multiprocessing
    import signal
    import threading

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
