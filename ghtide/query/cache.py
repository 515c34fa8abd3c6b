"""Tables kept as Parquet beside the lake, so that what is slow to derive is derived once."""

import glob
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import duckdb

from ghtide import __version__
from ghtide.digests import digest
from ghtide.query.database import Database
from ghtide.scratch import draft_of
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.table import Lake

_FORMAT = 1
_WORTH_IT, _MANY_FILES = 20_000, 100
"""A lake with fewer rows and fewer files than these is read faster than a cache is kept."""
_SUPERSEDED_SECONDS, _UNUSED_SECONDS = 600, 30 * 86400


class Cache:
    """Any file may vanish at any time, and a lake that cannot be written to does without.

    The files lie in a folder named for the lake's last deletion, since earlier ones may hold rows
    that have left.
    """

    def __init__(self, db: Database, snapshot: Snapshot, area: str, subject: str) -> None:
        self._db, self._root = db, snapshot.root
        self._deletions = snapshot.last_deletion
        self._folder = snapshot.root.home / "_derived" / area / str(self._deletions)
        self._prefix = digest(_FORMAT, __version__, duckdb.__version__, subject)
        rows = sum(file.rows for file in snapshot.all_files)
        self._worth_it = rows >= _WORTH_IT or len(snapshot.all_files) >= _MANY_FILES
        self._discard_before(self._deletions)

    def versions(self, table: str) -> list[str]:
        pattern = self._path(table, "*").name
        return [path.stem.rpartition("-")[2] for path in self._folder.glob(pattern)]

    def load(self, table: str, version: str, view: str | None = None) -> bool:
        """Makes a view of the kept table, if there is one."""
        path = self._path(table, version)
        if not path.exists():
            return False
        with suppress(OSError):
            path.touch()
        try:
            pattern = glob.escape(str(path))
            self._db.read_parquet(pattern, hive_partitioning=False).create_view(view or table)
        except duckdb.Error:
            return False
        return True

    def keep(self, tables: Iterable[str], version: str) -> None:
        if self._worth_it:
            for table in tables:
                self._write(table, version)
            self._withdraw_if_overtaken()

    def extend(self, table: str, version: str, new_version: str) -> None:
        """Gives a table a newer version too, without writing it again."""
        with suppress(OSError):
            os.link(self._path(table, version), self._path(table, new_version))
            for older in set(self.versions(table)) - {version, new_version}:
                self._path(table, older).unlink()

    def _write(self, table: str, version: str) -> None:
        with suppress(OSError, duckdb.IOException):
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft_of(self._path(table, version)) as draft:
                self._db.table(table).write_parquet(str(draft), compression="lz4")
            self._prune(table)

    def _withdraw_if_overtaken(self) -> None:
        """`ghtide forget` may have emptied the folder while older rows were being written to it."""
        lake = Lake.find(str(self._root))
        if lake:
            self._discard_before(lake.snapshot.last_deletion)

    def _discard_before(self, deletion: int) -> None:
        """A `ghtide forget` on another machine that shares the bucket could not do this."""
        for folder in self._folder.parent.glob("*"):
            if folder.name.isdecimal() and int(folder.name) < deletion:
                shutil.rmtree(folder, ignore_errors=True)

    def _path(self, table: str, version: str) -> Path:
        return self._folder / f"{self._prefix}-{table}-{version}.parquet"

    def _prune(self, table: str) -> None:
        for path in self._folder.glob("*.parquet*"):
            superseded = path.name.startswith(f"{self._prefix}-{table}-")
            limit = _SUPERSEDED_SECONDS if superseded else _UNUSED_SECONDS
            if time.time() - path.stat().st_mtime > limit:
                path.unlink()
