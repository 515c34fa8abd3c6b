"""Stops a connection's queries when their time is up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

from duckdb import ConnectionException, DuckDBPyConnection

from ghtide.errors import TransientError

QUERY_SECONDS = 30.0
"""How long the server lets one query run."""

_limited = ContextVar("limited", default=False)
_cursors: dict[int, list[DuckDBPyConnection]] = {}
"""The open cursors that supply rows to a connection with a deadline, by that connection's id."""


@contextmanager
def time_limit() -> Iterator[None]:
    """Gives a deadline to every database that this thread opens inside the block."""
    before = _limited.set(True)
    try:
        yield
    finally:
        _limited.reset(before)


def deadline_if_limited(db: DuckDBPyConnection) -> AbstractContextManager[object]:
    """A `deadline` for the database if this runs inside `time_limit`, and otherwise nothing."""
    return deadline(db) if _limited.get() else nullcontext()


@contextmanager
def feeding_cursor(db: DuckDBPyConnection) -> Iterator[DuckDBPyConnection]:
    """A cursor that supplies rows to a query of `db`, and so must stop at the same deadline."""
    cursors = _cursors.get(id(db), [])
    with db.cursor() as cursor:
        cursors.append(cursor)
        try:
            yield cursor
        finally:
            cursors.remove(cursor)


@contextmanager
def deadline(db: DuckDBPyConnection) -> Iterator[Callable[[], None]]:
    """Interrupts the database after `QUERY_SECONDS`. Yields a function that restarts the clock."""
    until, done, expired = time.monotonic() + QUERY_SECONDS, threading.Event(), threading.Event()

    def extend() -> None:
        nonlocal until
        until = time.monotonic() + QUERY_SECONDS

    def watch() -> None:
        # An interrupt between two queries is lost, so it is repeated.
        while not done.wait(max(until - time.monotonic(), 0.02)):
            if time.monotonic() >= until:
                expired.set()
                for connection in (db, *cursors):
                    with suppress(ConnectionException):  # a cursor has just closed
                        connection.interrupt()

    cursors = _cursors[id(db)] = []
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
        _cursors.pop(id(db), None)
