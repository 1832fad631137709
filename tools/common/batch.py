"""Parallel map over files.

The kernels release the GIL, but reading a short file reacquires it often. Large batches
therefore run in forked processes, where forking is safe.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.workers import open_workers

Item = TypeVar("Item")
Output = TypeVar("Output")
State = TypeVar("State")

#: The minimum number of items per forked process, and the maximum chunk size.
_ITEMS_PER_PROCESS = 32
_MMAP_THRESHOLD_BYTES = 1 << 24
_worker_tasks: list[Callable[[int], Any]] = []


def run_batch(
    task: Callable[[State, Item], Output],
    items: Sequence[Item],
    *,
    create_state: Callable[[], State],
    jobs: int | None = None,
) -> Iterator[Output | InputError]:
    """Yield `task(state, item)` for each item in order, or the InputError that it raised.

    Each of `jobs` workers, one per core by default, has its own state. Outputs must be picklable.
    """
    local = threading.local()

    def run_item(index: int) -> Output | InputError:
        if not hasattr(local, "state"):
            local.state = create_state()
        try:
            return task(local.state, items[index])
        except InputError as error:
            return error

    # Outputs are small, so the queue is unbounded and a long file does not stall other workers.
    with open_workers(jobs) as workers:
        is_fork_safe = sys.platform == "linux" and threading.active_count() == 1
        may_fork = is_fork_safe and not multiprocessing.current_process().daemon
        if min(workers.jobs, len(items)) <= 1:
            yield from map(run_item, range(len(items)))  # the main thread handles Ctrl-C at once
        elif may_fork and len(items) >= _ITEMS_PER_PROCESS * workers.jobs:
            local.state = create_state()
            yield from _map_in_processes(run_item, len(items), workers.jobs)
        else:
            yield from workers.threads.map(run_item, range(len(items)))


def _map_in_processes(run_item: Callable[[int], Output], count: int, jobs: int) -> Iterator[Output]:
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(jobs, context, _initialize_worker, (run_item,))
    chunk_size = min(count // (_ITEMS_PER_PROCESS * jobs), _ITEMS_PER_PROCESS)
    try:
        yield from pool.map(_run_worker_task, range(count), chunksize=chunk_size)
    except BrokenProcessPool:
        raise InputError("A worker was killed, perhaps for lack of memory: lower --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(run_item: Callable[[int], Any]) -> None:
    """Register the task, and exit without a traceback on SIGINT or when the parent exits."""
    _worker_tasks.append(run_item)
    # Freeing a large block raises glibc's mmap threshold, so per-file buffers are reused.
    bytes(_MMAP_THRESHOLD_BYTES)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_worker_task(index: int) -> Any:
    return _worker_tasks[-1](index)
