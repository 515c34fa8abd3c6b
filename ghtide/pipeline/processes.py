"""A pool of worker processes that never outlive the run. Only a parallel run imports this."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType

from ghtide.errors import GhtideError
from ghtide.pipeline.interrupts import TERMINATING
from ghtide.pipeline.tuning import tune_memory


@contextmanager
def process_pool(size: int, remote_lake: bool) -> Iterator[Executor]:
    """Starts `size` worker processes, and ends them at once if the block raises."""
    # Forking saves each worker its imports. It is unsafe beside other Python threads, and a
    # bucket's client hangs after it. Delta's idle threads are no risk: workers never touch the log.
    fork = sys.platform == "linux" and threading.active_count() == 1 and not remote_lake
    context = multiprocessing.get_context("fork") if fork else _Spawning()
    stopped, stop = context.Pipe(duplex=False)
    with stopped, stop, ProcessPoolExecutor(size, context, _begin, (stopped,)) as pool:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pool.submit(int)  # forks now, before the caller starts a thread
            yield pool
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
