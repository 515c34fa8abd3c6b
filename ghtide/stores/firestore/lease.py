"""A lease that keeps two extractors from doing the same work."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from ghtide.errors import GhtideError, TransientError
from ghtide.gcp import calling, exceptions
from ghtide.stores.firestore.database import Database
from ghtide.stores.firestore.state import STATE


class BusyError(TransientError):
    """Another run holds the lease."""


@contextmanager
def lease(db: Database, name: str, seconds: float, at_most: float) -> Iterator[threading.Event]:
    """It is short and renewed, so a killed holder's lapses soon. The event says that it is lost."""
    path, holder = f"{STATE}/lease-{name}", os.urandom(8).hex()
    if not _take(db, path, holder, seconds):
        raise BusyError("another extractor is running, and will do this work")
    over, lost, end = threading.Event(), threading.Event(), time.monotonic() + at_most

    def renew() -> None:
        while not (lost.is_set() or over.wait(seconds / 3)):
            with suppress(GhtideError):  # the run's own next write will report an outage
                if time.monotonic() > end or not _take(db, path, holder, seconds):
                    lost.set()

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield lost
    finally:
        over.set()
        thread.join()
        with suppress(GhtideError):
            _take(db, path, holder, 0)


def _take(db: Database, path: str, holder: str, seconds: float) -> bool:
    document = db.client.document(path)
    with calling("Firestore"):
        current = document.get(**db.retry_options)
        fields = {"holder": holder, "until": current.read_time + timedelta(seconds=seconds)}
        try:
            if not current.exists:
                document.create(fields, **db.retry_options)
            elif current.get("holder") == holder or current.get("until") <= current.read_time:
                unchanged = db.client.write_option(last_update_time=current.update_time)
                document.update(fields, unchanged, **db.retry_options)
            else:
                return False
        except (exceptions.AlreadyExists, exceptions.FailedPrecondition):
            return False
    return True
