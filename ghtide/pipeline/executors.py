"""Where units are read: in this process, or in worker processes that never outlive the run."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import NamedTuple

from ghtide.errors import GhtideError
from ghtide.pipeline.interrupts import TERMINATING
from ghtide.pipeline.tuning import tune_memory
from ghtide.stores.lake.inline import INLINE


class Workers(NamedTuple):
    """The executors of a run."""

    pool: Executor
    """For reading units and merging files."""
    window: Callable[[], int]
    """How many units may be under way."""
    spare_core: bool
    """Whether a worker gains by writing on a second thread."""
    urgent: Executor | None = None
    """On a cluster: for checks and hooks, which commits wait for, so they jump the queue."""
    abandon: Callable[[], None] = lambda: None
    """Makes `urgent` run its tasks in this process from now on."""


IN_PROCESS = Workers(INLINE, lambda: 1, spare_core=False)


def cores() -> int:
    """Returns the number of processor cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def local_workers(size: int, remote_lake: bool) -> Iterator[Workers]:
    """Starts `size` worker processes, or none if one would do."""
    spare_core = size < cores() or remote_lake
    if size <= 1:
        yield Workers(INLINE, lambda: 1, spare_core)
        return
    # Forking saves each worker its imports. It is unsafe beside other Python threads, and a
    # bucket's client hangs after it. Delta's idle threads are no risk: workers never touch the log.
    fork = sys.platform == "linux" and threading.active_count() == 1 and not remote_lake
    context = multiprocessing.get_context("fork") if fork else _Spawning()
    stopped, stop = context.Pipe(duplex=False)
    with stopped, stop, ProcessPoolExecutor(size, context, _begin, (stopped,)) as pool:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pool.submit(int)  # forks now, before the caller starts a thread
            yield Workers(pool, lambda: 3 * size, spare_core)
        except BrokenExecutor:
            raise GhtideError("a worker was killed; run this again to go on from there") from None
        except BaseException:
            stop.send_bytes(b"")
            raise


class _Spawned(SpawnProcess):
    def start(self) -> None:
        """A worker needs nothing of the caller's script, and would otherwise run it again."""
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Spawning(SpawnContext):
    Process = _Spawned


def _begin(stopped: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in TERMINATING:  # a forked worker has the handlers of the run
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    tune_memory()
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        wait([stopped, parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
