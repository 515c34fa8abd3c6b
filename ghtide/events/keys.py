"""The event key. Stored data depends on it, so it must never change."""

import re

import msgspec
from stringzilla import sha256

from ghtide.events.emails import scrub

KEY = re.compile(r"[0-9a-f]{32}")


def key_by_id(second: int, type: str, id: str) -> str:
    """Ids alone repeat, because GitHub restarted them in October 2025."""
    digest: bytes = sha256(f"{second} {type} {id}")
    return digest[:16].hex()


def key_by_content(
    second: int, type: str, actor: str | None, repo: str | None, payload: bytes | None
) -> str:
    """For events without an id. Sources differ in key order and in how they mask addresses."""
    content = [second, type, actor, repo, scrub(msgspec.json.decode(payload or b"null"))]
    digest: bytes = sha256(msgspec.json.encode(content, order="sorted"))
    return digest[:16].hex()
