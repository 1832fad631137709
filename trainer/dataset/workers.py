"""An ordered parallel map on local threads or a Dask cluster, with identical results."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from dmhmm.formats.errors import InputError

log = logging.getLogger("dmhmm")

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerPool:
    """A pool of `jobs` threads, and optionally a Dask client."""

    threads: ThreadPoolExecutor
    jobs: int
    client: Any = None

    def without_cluster(self) -> "WorkerPool":
        """Return a thread-only pool, for tasks too small to justify serialization."""
        return replace(self, client=None)

    def map(
        self, task: Callable[..., Result], items: Iterable[Item], *shared: Any
    ) -> Iterator[Result]:
        """Yield `task(item, *shared)` in order, with only a few results in memory at once."""
        if self.client is None:
            max_pending = self.jobs + 1

            def submit(item: Item) -> Future[Result]:
                return self.threads.submit(task, item, *shared)
        else:
            max_pending = 2 * sum(self.client.nthreads().values()) + 1
            # Submitted, not scattered, so that the scheduler can recompute it if a worker dies.
            payload = self.client.submit(_OpaquePayload(shared).get_self, pure=False)

            def submit(item: Item) -> Future[Result]:
                return self.client.submit(
                    _run_task, task, _OpaquePayload(item), payload, pure=False
                )

        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(submit(item))
            if len(pending) >= max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[WorkerPool]:
    """Use `jobs` threads (default: all cores), or the Dask cluster at `scheduler`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jobs = jobs or cores or 1
    with ExitStack() as stack:
        # BLAS summation order depends on the thread count.
        stack.enter_context(threadpool_limits(1))
        threads = ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        client = stack.enter_context(_connect_cluster(scheduler)) if scheduler else None
        yield WorkerPool(threads, jobs, client)


@contextmanager
def _connect_cluster(scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        raise InputError('A scheduler needs the dask extra: pip install ".[dask]"') from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("The cluster at %s has no workers: waiting for one", scheduler)
        try:
            yield client
        except (KilledWorker, CancelledError, ClosedClientError) as error:
            raise InputError(
                f"The cluster at {scheduler} failed: {error}. Train again to resume"
            ) from error


class _OpaquePayload:
    """Prevents Dask from traversing tuples and dataclasses in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def get_self(self) -> "_OpaquePayload":
        return self


def _run_task(task: Callable[..., Result], item: _OpaquePayload, shared: _OpaquePayload) -> Result:
    threadpool_limits(1)  # never restored: the worker's other threads rely on it too
    return task(item.content, *shared.content)
