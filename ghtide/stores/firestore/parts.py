"""Bytes that are too many for one document or message: gzipped, and split over `parts`."""

import gzip
from datetime import datetime
from hashlib import sha256

from ghtide.stores.firestore.database import Database, Fields

PARTS = "parts"
_PART_BYTES = 900_000


def write_parts(
    db: Database, name: str, data: bytes, actor: str | None, expire_at: datetime | None = None
) -> str:
    """Stores data, and returns a handle. That names the content, so two copies never mix."""
    packed = gzip.compress(data, 1, mtime=0)
    pieces = [packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES)]
    handle = f"{name}-{sha256(packed).hexdigest()[:16]}-of-{len(pieces)}"
    shared: Fields = {"actor_lower": actor and actor.lower()[:200]}
    if expire_at:
        shared["expire_at"] = expire_at
    for path, piece in zip(part_paths(handle), pieces, strict=True):
        db.merge({path: {"data": piece, **shared}})
    return handle


def read_parts(db: Database, handle: str) -> bytes | None:
    """Returns the data of a handle, or `None` if any part is gone."""
    pieces = []
    for path in part_paths(handle):
        if (part := db.get(path)) is None:
            return None
        pieces.append(part["data"])
    return gzip.decompress(b"".join(pieces))


def part_paths(handle: str) -> list[str]:
    return [f"{PARTS}/{handle}-{number}" for number in range(int(handle.rpartition("-")[2]))]
