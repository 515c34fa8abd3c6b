"""Reads a bucket's files by range, for Arrow and for DuckDB."""

from datetime import UTC, datetime
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ghtide.stores.lake.bucket import PROTOCOL, Bucket
from ghtide.stores.lake.root import Root

_TAIL_BYTES = 256 << 10
"""A file's tail is fetched in one request, since Parquet's footer takes several small reads."""


class RangeReader(AbstractBufferedFile):  # type: ignore[misc]
    """A seekable file in a bucket, of which only the parts that are read are fetched."""

    def __init__(self, bucket: Bucket, path: str, size: int) -> None:
        super().__init__(None, path, size=size, cache_type="none")
        self._bucket, self._tail_from, self._tail = bucket, max(size - _TAIL_BYTES, 0), b""

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start < self._tail_from:
            return self._bucket.read_range(self.path, start, min(end, self.size))
        self._tail = self._tail or self._bucket.read_range(self.path, self._tail_from, self.size)
        return self._tail[start - self._tail_from : end - self._tail_from]


class BucketFiles(AbstractFileSystem):  # type: ignore[misc]
    """A file system that opens each `Bucket.address` for DuckDB, whose wheel has no S3 client."""

    protocol, cachable = PROTOCOL, False

    def __init__(self, bucket: Root) -> None:
        super().__init__()
        assert isinstance(bucket, Bucket)
        self._bucket = bucket

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": self._strip_protocol(path), "size": self._parts(path)[1], "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # files never change

    def _open(self, path: str, **_: Any) -> RangeReader:
        return RangeReader(self._bucket, *self._parts(path))

    def _parts(self, address: str) -> tuple[str, int]:
        size, _, path = self._strip_protocol(address).partition("/")
        return path, int(size)
