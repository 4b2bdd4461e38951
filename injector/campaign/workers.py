"""Running batches in other processes: here, or on a Dask cluster. A trial can take its worker down with it."""

import ctypes
import gc
import multiprocessing.connection
import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from injector.bench.bench import Batch, Bench, Ends
from injector.criteria import Criteria
from injector.golden import Golden
from tracer.errors import BadInput, Failure
from tracer.garbage import collect_seldom
from tracer.plugins import Plugin
from tracer.trace.file import Trace

_SET_PARENT_DEATH_SIGNAL = 1
_CONNECT_SECONDS = 10
_here = threading.local()
Work = TypeVar("Work")
Done = TypeVar("Done")


class Job(NamedTuple):
    """All that a worker needs."""

    digest: str
    criteria: Criteria
    shortcuts: bool
    simulator: Plugin | None
    trace: bytes = b""


def run_batch(job: Job, batch: Batch) -> Ends:
    """On a Dask worker, which keeps the bench of its latest job."""
    if getattr(_here, "job", None) != job._replace(trace=b""):
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(job.trace)
            _here.bench = Bench(Golden(Trace(copy.name), job.simulator), job.criteria, job.shortcuts)
        _here.job = job._replace(trace=b"")
    return _here.bench.run(batch)


class Workers(Protocol):
    deaths: tuple[type[BaseException], ...]  # what a future raises when its worker died

    @property
    def capacity(self) -> int:
        """How many batches it takes to keep them busy."""

    def submit(self, batch: Batch) -> "Future[Ends]": ...

    def close(self) -> None: ...


def _become_worker(run: Callable[[Any], Any]) -> None:
    _here.run = run
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collecting would copy every inherited page
    collect_seldom()
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _run_inherited(batch: Any) -> Any:
    return _here.run(batch)


def _unblock_after_a_death(pool: Any) -> None:
    """A pool waits for ever if a worker dies half way through a message, as we hold both ends of its pipes."""
    processes, ends = list(pool._processes.values()), (pool._call_queue._reader, pool._result_queue._writer)
    multiprocessing.connection.wait([process.sentinel for process in processes])
    for process in processes:
        process.kill()
    for end in ends:
        end.close()


def _close_one_at_a_time(pool: Any) -> None:
    """The pool's threads and the watcher all close one pipe. Unlocked, two may close its descriptor, or a new one."""
    end = pool._call_queue._reader
    close, lock = end.close, threading.Lock()

    def close_alone() -> None:
        with lock:
            close()

    end.close = close_alone


class LocalWorkers(Generic[Work, Done]):
    """Forked, so that they start with the parent's compiled code, translations and checkpoints, and with `run`."""

    deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, run: Callable[[Work], Done], jobs: int | None) -> None:
        self._run, self._jobs = run, jobs or len(os.sched_getaffinity(0))
        self.capacity = 3 * self._jobs
        self._new_pool()

    def _new_pool(self) -> None:
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(self._jobs, context, _become_worker, (self._run,))
        _close_one_at_a_time(self._pool)
        self._watcher = threading.Thread(target=_unblock_after_a_death, args=[self._pool], daemon=True)

    def submit(self, batch: Work) -> "Future[Done]":
        try:
            future = self._pool.submit(_run_inherited, batch)
        except BrokenExecutor:
            self.close()
            self._new_pool()
            return self.submit(batch)
        if self._watcher.ident is None:  # the first batch has started the workers
            self._watcher.start()
        return future

    def close(self) -> None:
        for process in list(self._pool._processes.values()):
            process.kill()
        if self._watcher.is_alive():
            self._watcher.join()
        self._pool.shutdown()


def in_workers(
    run: Callable[[Work], Done], batches: Iterable[Work], jobs: int | None
) -> Generator[tuple[Work, Done], None, None]:
    """Each batch with what `run` makes of it, in order. For trials that a campaign has already survived."""
    running: deque[tuple[Work, Future[Done]]] = deque()

    def oldest() -> tuple[Work, Done]:
        batch, future = running.popleft()
        try:
            return batch, future.result()
        except BrokenExecutor:
            raise Failure("a worker died while running trials again") from None

    with closing(LocalWorkers(run, jobs)) as workers:
        for batch in batches:
            running.append((batch, workers.submit(batch)))
            if len(running) >= workers.capacity:
                yield oldest()
        while running:
            yield oldest()


class DaskWorkers:
    def __init__(self, job: Job, golden: Path, address: str) -> None:
        try:
            import dask
            import distributed
        except ImportError:
            raise BadInput("--scheduler needs Dask: install this package with its `dask` extra") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise Failure(f"no Dask scheduler answers at {address}") from None
        except ValueError as error:
            raise BadInput(f"--scheduler {address}: {error}") from None
        self.deaths: tuple[type[BaseException], ...] = (distributed.KilledWorker,)
        # As a task, not as scattered data, so that it outlives the workers that hold it.
        self._job = self._client.compute(dask.delayed(job._replace(trace=golden.read_bytes()), traverse=False))
        self._executor = self._client.get_executor(pure=False)

    @property
    def capacity(self) -> int:
        return 3 * max(1, self._client.scheduler_info()["total_threads"])

    def submit(self, batch: Batch) -> "Future[Ends]":
        return self._executor.submit(run_batch, self._job, batch)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
