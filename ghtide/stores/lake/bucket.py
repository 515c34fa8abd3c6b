"""A lake's root in a bucket of S3 or Cloud Storage, which has no rename and no lock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa
from obstore.exceptions import AlreadyExistsError
from obstore.store import ObjectStore
from platformdirs import user_cache_path

from ghtide.digests import digest
from ghtide.errors import GhtideError, UsageError
from ghtide.stores.lake import object_stores
from ghtide.stores.lake.root import WRITERS

T = TypeVar("T")
R = TypeVar("R")

BEAT_SECONDS, SILENT_SECONDS = 10.0, 60.0
WHOLE_BYTES = 1 << 20
"""A file up to this size is fetched in one request, which is quicker than picking from it."""
PROTOCOL = "lake"
_PARALLEL_REQUESTS = 16


class Bucket(msgspec.Struct, frozen=True):
    """A `Root` in an object store.

    A writer has a lease and a heartbeat, and counts as dead once the heartbeat is a minute old.
    That can be wrong, as with a laptop that sleeps. So its lease is revoked before its files are
    deleted, and it commits nothing without one.
    """

    url: str

    is_remote = True

    @classmethod
    def at(cls, store: str) -> "Bucket":
        """Returns the root at an `s3://` or `gs://` URL."""
        return cls(object_stores.parse_url(store))

    def __str__(self) -> str:
        return self.url

    @property
    def home(self) -> Path:
        return user_cache_path("ghtide") / digest(self.url, object_stores.endpoint(self.url))

    @property
    def delta_options(self) -> dict[str, str]:
        return object_stores.delta_options(self.url)

    def open(self, path: str, size: int) -> pa.NativeFile:
        if size <= WHOLE_BYTES:
            return pa.BufferReader(self.read(path))
        from ghtide.stores.lake.ranges import RangeReader

        return pa.PythonFile(RangeReader(self, path, size), "r")

    def address(self, path: str, size: int) -> str:
        """The address holds the size, so that DuckDB opens the file without a request."""
        return f"{PROTOCOL}://{size}/{path}"

    def create(self, path: str) -> pa.NativeFile:
        """The file is buffered for one upload, since no sweep could find a multipart's parts."""
        return pa.BufferOutputStream()

    def finish(self, path: str, file: pa.NativeFile) -> int:
        data = memoryview(file.getvalue()).cast("B")
        self.write(path, data)
        return len(data)

    def sync(self, path: str) -> None:
        """Does nothing, since what a bucket has accepted is durable."""

    def read(self, path: str) -> bytes:
        with self._store() as store:
            return bytes(store.get(path).bytes())

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Returns the bytes of a file from `start` up to `end`."""
        with self._store() as store:
            return bytes(store.get_range(path, start=start, end=end))

    def write(self, path: str, data: bytes | memoryview) -> None:
        with self._store() as store:
            store.put(path, data, use_multipart=False)

    def delete(self, paths: Iterable[str]) -> None:
        def delete(path: str) -> None:
            with suppress(FileNotFoundError), self._store() as store:
                store.delete(path)

        list(self.map(delete, paths))

    def modified(self, path: str) -> float | None:
        with suppress(FileNotFoundError), self._store() as store:
            return store.head(path)["last_modified"].timestamp()
        return None

    def names_in(self, folder: str) -> list[str]:
        return list(self._times_in(folder))

    def data_files(self) -> dict[str, int]:
        with self._store() as store:
            # Only the partitions, since the lake may share its prefix with anything else.
            folders = store.list_with_delimiter()["common_prefixes"]
            listings = (store.list(one).collect() for one in folders if one.startswith("kind="))
            return {file["path"]: file["size"] for files in listings for file in files}

    def map(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            yield from threads.map(read, items)

    @contextmanager
    def writer_lease(self, writer: str) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(BEAT_SECONDS):
                with suppress(GhtideError, OSError):
                    self.write(_heartbeat(writer), b"")

        heartbeat = threading.Thread(target=beat, daemon=True)
        self.write(_lease(writer), b"")
        self._require_conditional_put(_lease(writer))
        self.write(_heartbeat(writer), b"")
        heartbeat.start()
        try:
            yield
        finally:
            ended.set()
            with suppress(GhtideError):
                self.revoke_lease(writer)
        heartbeat.join()
        self.remove_writer(writer)

    def has_lease(self, writer: str) -> bool:
        return self.modified(_lease(writer)) is not None

    def writers(self, asker: str, wait: bool = False) -> dict[str, bool]:
        first = times = self._times_in(WRITERS)
        while True:
            now = max(times.values(), default=0)  # by the bucket's clock, since the asker beats too
            others = [name.removesuffix(".beat") for name in times if name.endswith(".beat")]
            alive = {
                other: f"{other}.permit" in times and now - times[f"{other}.beat"] < SILENT_SECONDS
                for other in others
                if other != asker
            }
            beats = (f"{writer}.beat" for writer in alive if alive[writer])
            if not wait or all(times[beat] != first.get(beat) for beat in beats):
                return alive
            time.sleep(BEAT_SECONDS / 10)
            times = self._times_in(WRITERS)

    def revoke_lease(self, writer: str) -> None:
        self.delete([_lease(writer)])

    def remove_writer(self, writer: str) -> None:
        self.delete([_heartbeat(writer)])

    def _store(self) -> AbstractContextManager[ObjectStore]:
        return object_stores.opened(self.url)

    def _times_in(self, folder: str) -> dict[str, float]:
        with self._store() as store:
            files = store.list_with_delimiter(folder)["objects"]
        return {one["path"].rpartition("/")[2]: one["last_modified"].timestamp() for one in files}

    def _require_conditional_put(self, existing: str) -> None:
        with self._store() as store:
            try:
                store.put(existing, b"", mode="create")
            except AlreadyExistsError:
                return
        self.delete([existing])
        raise UsageError(
            f"the server of {self.url} ignores conditional writes, so one writer could undo "
            "another's commit; upgrade it, or give another --store"
        )


def _lease(writer: str) -> str:
    return f"{WRITERS}/{writer}.permit"


def _heartbeat(writer: str) -> str:
    return f"{WRITERS}/{writer}.beat"
