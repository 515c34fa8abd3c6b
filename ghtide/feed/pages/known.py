"""Finds out which members a feed's folder has, from its pages."""

import sqlite3
from collections.abc import Iterable, Sequence

import msgspec

from ghtide.feed.pages.folder import Folder
from ghtide.feed.pages.page import Page
from ghtide.feed.rdf.terms import Node

_MOST_HELD = 50_000
_CREATE = "CREATE TABLE IF NOT EXISTS members (id TEXT PRIMARY KEY) WITHOUT ROWID"
_FIND = "SELECT id FROM members WHERE id IN (SELECT value FROM json_each(?))"
_ADD = "INSERT OR IGNORE INTO members SELECT value FROM json_each(?)"


def scratch_database() -> sqlite3.Connection:
    """Returns an SQLite database that spills to a temporary file, so memory stays flat."""
    db = sqlite3.connect("", check_same_thread=False)
    db.execute("PRAGMA journal_mode = OFF")
    return db


class KnownMembers:
    """The ids of a feed's members. The pages are read only when the first is asked about."""

    def __init__(self, folder: Folder) -> None:
        self._unread = (Page.find(folder, name) for name in folder.page_names())
        self._recent: set[str] = set()
        self._spilled: sqlite3.Connection | None = None

    def lacking(self, ids: Sequence[Node]) -> list[Node]:
        """Returns those of the ids that no member has."""
        for page in filter(None, self._unread if ids else ()):
            self._hold(page.members)
        new = {text: id for id in ids if (text := str(id)) not in self._recent}
        if new and self._spilled:
            for (text,) in self._spilled.execute(_FIND, (_as_json(new),)):
                del new[text]
        return list(new.values())

    def add(self, ids: Iterable[Node]) -> None:
        """Records the ids of new members."""
        self._hold(map(str, ids))

    def _hold(self, ids: Iterable[str]) -> None:
        self._recent.update(ids)
        if len(self._recent) >= _MOST_HELD:
            self._spilled = self._spilled or scratch_database()
            self._spilled.execute(_CREATE)
            self._spilled.execute(_ADD, (_as_json(sorted(self._recent)),))
            self._recent.clear()


def _as_json(ids: Iterable[str]) -> str:
    return msgspec.json.encode(list(ids)).decode()
