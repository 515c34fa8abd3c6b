"""Where units are read: in this process, or in worker processes."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple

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

    from ghtide.pipeline.processes import process_pool

    with process_pool(size, remote_lake) as pool:
        yield Workers(pool, lambda: 3 * size, spare_core)
