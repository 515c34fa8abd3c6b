"""Stops a connection's queries when their time is up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

from duckdb import ConnectionException, DuckDBPyConnection

from ghtide.errors import TransientError

QUERY_SECONDS = 30.0
"""What a server gives one question."""

_limited = ContextVar("limited", default=False)
_feeders: dict[int, list[DuckDBPyConnection]] = {}
"""By the id of a connection that has a deadline, the open cursors that supply it with rows."""


@contextmanager
def time_limit() -> Iterator[None]:
    """Each database that this thread opens meanwhile gets a deadline."""
    before = _limited.set(True)
    try:
        yield
    finally:
        _limited.reset(before)


def deadline_if_limited(db: DuckDBPyConnection) -> AbstractContextManager[object]:
    return deadline(db) if _limited.get() else nullcontext()


@contextmanager
def feeding_cursor(db: DuckDBPyConnection) -> Iterator[DuckDBPyConnection]:
    """A cursor for which a query of `db` waits, and which that one's deadline therefore stops."""
    feeders = _feeders.get(id(db), [])
    with db.cursor() as cursor:
        feeders.append(cursor)
        try:
            yield cursor
        finally:
            feeders.remove(cursor)


@contextmanager
def deadline(db: DuckDBPyConnection) -> Iterator[Callable[[], None]]:
    """Gives a function that starts the time afresh, for an answer that is on its way out."""
    until, done, expired = time.monotonic() + QUERY_SECONDS, threading.Event(), threading.Event()

    def extend() -> None:
        nonlocal until
        until = time.monotonic() + QUERY_SECONDS

    def watch() -> None:
        # An interrupt between two queries is lost, so it is repeated.
        while not done.wait(max(until - time.monotonic(), 0.02)):
            if time.monotonic() >= until:
                expired.set()
                for connection in (db, *feeders):
                    with suppress(ConnectionException):  # a feeder has just closed
                        connection.interrupt()

    feeders = _feeders[id(db)] = []
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield extend
    except Exception:
        if not expired.is_set():
            raise
        raise TransientError(
            f"the query took over {QUERY_SECONDS:g} s; narrow it by time or repository, "
            "or use the command line, which has no such limit"
        ) from None
    finally:
        done.set()
        watcher.join()
        _feeders.pop(id(db), None)
