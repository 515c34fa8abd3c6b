"""A lake's root in a folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
import pyarrow as pa

from ghtide.errors import UsageError
from ghtide.io.files import atomic_write, user_path
from ghtide.stores.lake.root import WRITERS

if TYPE_CHECKING:
    from filelock import BaseFileLock

T = TypeVar("T")
R = TypeVar("R")


class Disk(msgspec.Struct, frozen=True):
    """A `Root` on the local file system.

    A writer is alive while it holds its lease's lock, which the system releases however it ends.
    """

    home: Path

    is_remote = False

    @classmethod
    def at(cls, store: str | Path) -> "Disk":
        """Returns the root in a folder, which need not exist yet."""
        folder = user_path(store).resolve()
        if any(path.is_file() for path in (folder, *folder.parents)):
            raise UsageError(f"--store {str(store)!r} is a file or lies in one; give a folder")
        return cls(folder)

    def __str__(self) -> str:
        return str(self.home)

    @property
    def delta_options(self) -> dict[str, str]:
        return {}

    def open(self, path: str, size: int) -> pa.NativeFile:
        return pa.OSFile(str(self.home / path))

    def address(self, path: str, size: int) -> str:
        return f"{self.home}/{path}"

    def create(self, path: str) -> pa.NativeFile:
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        return pa.OSFile(str(self.home / path), "wb")

    def finish(self, path: str, file: pa.NativeFile) -> int:
        file.close()
        self.sync(path)  # the log must never name a file that a power cut can undo
        return (self.home / path).stat().st_size

    def sync(self, path: str) -> None:
        sync(self.home / path)

    def read(self, path: str) -> bytes:
        return (self.home / path).read_bytes()

    def write(self, path: str, data: bytes) -> None:
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.home / path) as draft:
            draft.write_bytes(data)
            sync(draft)

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.home / path).unlink(missing_ok=True)

    def modified(self, path: str) -> float | None:
        with suppress(FileNotFoundError):
            return (self.home / path).stat().st_mtime
        return None

    def names_in(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self.home / folder)
        return []

    def data_files(self) -> dict[str, int]:
        sizes = {}
        for file in self.home.glob("kind=*/month=*/*"):
            with suppress(FileNotFoundError):
                sizes["/".join(file.parts[-3:])] = file.stat().st_size
        return sizes

    def map(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map(read, items)

    @contextmanager
    def writer_lease(self, writer: str) -> Iterator[None]:
        with self._lock(writer):
            self._lease(writer).touch()
            yield
            self._lease(writer).unlink()
        self.remove_writer(writer)

    def has_lease(self, writer: str) -> bool:
        return self._lease(writer).exists()

    def writers(self, asker: str, wait: bool = False) -> dict[str, bool]:
        leased = (lease.stem for lease in (self.home / WRITERS).glob("*.began"))
        return {writer: self._is_alive(writer) for writer in leased if writer != asker}

    def revoke_lease(self, writer: str) -> None:
        """Does nothing, since a writer whose lock is free has ended for certain."""

    def remove_writer(self, writer: str) -> None:
        self.delete(f"{WRITERS}/{writer}.{suffix}" for suffix in ("began", "lock"))

    def _lease(self, writer: str) -> Path:
        return self.home / WRITERS / f"{writer}.began"

    def _lock(self, writer: str) -> "BaseFileLock":
        from filelock import FileLock  # readers do without its 25 ms

        return FileLock(self._lease(writer).with_suffix(".lock"), blocking=False)

    def _is_alive(self, writer: str) -> bool:
        try:
            with self._lock(writer):
                return False
        except TimeoutError:
            return True


def sync(path: Path) -> None:
    """Flushes a file to the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
