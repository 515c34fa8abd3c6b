"""Where a lake lies: what a folder and a bucket have in common."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from ghtide.errors import UsageError
from ghtide.stores.lake.disk import Disk

T = TypeVar("T")
R = TypeVar("R")

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|(s3a?|gs):/", re.IGNORECASE)  # a Path drops one slash


class Root(Hashable, Protocol):
    """Paths are relative to it. As text it is what Delta opens. It can be sent to a worker."""

    @property
    def home(self) -> Path:
        """A folder on this machine for caches and locks."""

    @property
    def is_remote(self) -> bool: ...

    @property
    def delta_options(self) -> dict[str, str]: ...

    def adopt(self, table_id: str) -> None:
        """Empties `home` of what was derived from another table that once lay here."""

    def open(self, path: str, size: int) -> pa.NativeFile: ...

    def address(self, path: str, size: int) -> str:
        """What DuckDB opens."""

    def create(self, path: str) -> pa.NativeFile:
        """A file to write to, and then to `finish`."""

    def finish(self, path: str, file: pa.NativeFile) -> int:
        """Makes the file last, and gives its size."""

    def sync(self, path: str) -> None:
        """Makes a file last that Delta wrote."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes) -> None:
        """Whole or not at all."""

    def delete(self, paths: Iterable[str]) -> None:
        """Those that are there."""

    def modified(self, path: str) -> float | None:
        """`None` if there is no such file."""

    def names_in(self, folder: str) -> list[str]: ...

    def data_files(self) -> dict[str, int]:
        """The size of each file in the table's partitions, committed or not."""

    def map(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Several at once, if that hides the wait for each."""

    def writer_lease(self, writer: str) -> AbstractContextManager[None]:
        """Shows others that a writer is alive. If it fails, the mark stays, as a dead one."""

    def has_lease(self, writer: str) -> bool: ...

    def writers(self, asker: str, wait: bool = False) -> dict[str, bool]:
        """Whether each other writer is alive. With `wait`, one that has just died is not."""

    def evict(self, writer: str) -> None:
        """Takes its mark from a writer that seems dead. `writers` still lists it."""

    def dead_letter(self, writer: str) -> None:
        """Removes the last trace of a dead writer."""


def lake_root(store: str | Path) -> Root:
    if store == "firestore":
        raise UsageError(
            "--store 'firestore' is for status and forget; pull it into a folder with "
            "'ghtide run --source firestore'"
        )
    if _URL.match(str(store)):
        from ghtide.stores.lake.bucket import Bucket

        return Bucket.at(str(store))
    return Disk.at(store)
