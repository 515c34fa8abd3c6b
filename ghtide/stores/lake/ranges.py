"""Reads a bucket's files by range, for Arrow and for DuckDB."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ghtide.stores.lake.bucket import PROTOCOL, Bucket
from ghtide.stores.lake.root import Root

_TAIL_BYTES = 256 << 10
"""A file's tail is fetched in one request, since Parquet's footer takes several small reads."""
_Read = Callable[[str, int, int], bytes]


class RangeReader(AbstractBufferedFile):  # type: ignore[misc]
    """A seekable file in a bucket, of which only the parts that are read are fetched."""

    def __init__(self, bucket: Bucket, path: str, size: int, tails: _Read | None = None) -> None:
        """`tails` is a cached `bucket.read_range`, for readers that share their files' tails."""
        super().__init__(None, path, size=size, cache_type="none")
        self._bucket, self._tail_from = bucket, max(size - _TAIL_BYTES, 0)
        self._tails = tails or lru_cache(1)(bucket.read_range)

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start < self._tail_from:
            return self._bucket.read_range(self.path, start, min(end, self.size))
        tail = self._tails(self.path, self._tail_from, self.size)
        return tail[start - self._tail_from : end - self._tail_from]


class BucketFiles(AbstractFileSystem):  # type: ignore[misc]
    """A file system that opens each `Bucket.address` for DuckDB, whose wheel has no S3 client."""

    protocol, cachable = PROTOCOL, False

    def __init__(self, bucket: Root) -> None:
        super().__init__()
        assert isinstance(bucket, Bucket)
        self._bucket = bucket
        # DuckDB opens a file for its footer, and again for each scan.
        self._tails = lru_cache(128)(bucket.read_range)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": self._strip_protocol(path), "size": self._parts(path)[1], "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # files never change

    def _open(self, path: str, **_: Any) -> RangeReader:
        return RangeReader(self._bucket, *self._parts(path), self._tails)

    def _parts(self, address: str) -> tuple[str, int]:
        size, _, path = self._strip_protocol(address).partition("/")
        return path, int(size)
