"""The root of a lake: the storage operations that a folder and a bucket both offer."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from ghtide.errors import UsageError

T = TypeVar("T")
R = TypeVar("R")

WRITERS = "_writers"
"""The folder of the writers' leases. Delta's tools leave folders with this prefix alone."""

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|(s3a?|gs):/", re.IGNORECASE)  # a Path drops one slash


class Root(Hashable, Protocol):
    """Where a lake's files are. Paths are relative to it, and `str(root)` is what Delta opens.

    A root can be pickled and sent to a worker.
    """

    @property
    def home(self) -> Path:
        """A folder on this machine for the lake's cache and locks."""

    @property
    def is_remote(self) -> bool:
        """Whether the lake is in a bucket."""

    @property
    def delta_options(self) -> dict[str, str]:
        """The storage options that Delta needs to open the table."""

    def open(self, path: str, size: int) -> pa.NativeFile:
        """Opens a file for Arrow to read."""

    def address(self, path: str, size: int) -> str:
        """Returns the name by which DuckDB opens a file."""

    def create(self, path: str) -> pa.NativeFile:
        """Opens a new file for writing. Pass it to `finish` afterwards."""

    def finish(self, path: str, file: pa.NativeFile) -> int:
        """Closes a new file, makes it durable, and returns its size."""

    def sync(self, path: str) -> None:
        """Makes a file durable that Delta wrote."""

    def read(self, path: str) -> bytes:
        """Returns a whole file, or raises `FileNotFoundError`."""

    def write(self, path: str, data: bytes) -> None:
        """Writes a whole file atomically."""

    def delete(self, paths: Iterable[str]) -> None:
        """Deletes files, and ignores those that do not exist."""

    def modified(self, path: str) -> float | None:
        """Returns when a file was last written, or `None` if it does not exist."""

    def names_in(self, folder: str) -> list[str]:
        """Returns the names of the files in a folder, which need not exist."""

    def data_files(self) -> dict[str, int]:
        """Returns the size of each file in the table's partitions, committed or not."""

    def map(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Applies `read` to each item, in parallel if that hides the storage's latency."""

    def writer_lease(self, writer: str) -> AbstractContextManager[None]:
        """Holds a lease, which shows others that a writer is alive.

        If the block raises, the writer stays listed as dead, so that its files are swept.
        """

    def has_lease(self, writer: str) -> bool:
        """Returns whether a writer's lease exists and has not been revoked."""

    def writers(self, asker: str, wait: bool = False) -> dict[str, bool]:
        """Returns whether each writer but `asker` is alive.

        With `wait`, it takes the time to tell a writer that has just died from a live one.
        """

    def revoke_lease(self, writer: str) -> None:
        """Keeps a writer that seems dead from committing. `writers` still lists it."""

    def remove_writer(self, writer: str) -> None:
        """Takes a dead writer off the list, once its files have been swept."""


def lake_root(store: str | Path) -> Root:
    """Returns the root that `--store` names: a bucket's URL or a folder."""
    if store == "firestore":
        raise UsageError(
            "--store 'firestore' is for status and forget; pull it into a folder with "
            "'ghtide run --source firestore'"
        )
    if _URL.match(str(store)):
        from ghtide.stores.lake.bucket import Bucket

        return Bucket.at(str(store))
    from ghtide.stores.lake.disk import Disk

    return Disk.at(store)
