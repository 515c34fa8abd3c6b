"""Keeps a server's commits and pushes in memory, where a search reads them four times as fast."""

from datetime import datetime

from ghtide.query.database import Database
from ghtide.search.matches import EACH_COMMIT
from ghtide.stores.lake.metadata import read_ledger
from ghtide.stores.lake.snapshot import Snapshot

_COLUMNS = {
    "commits": "key, created_at, repo, sha, author_name, message, position, repo_id, actor, batch, "
    "NULL::TIMESTAMPTZ AS previous_push",
    "pushes": "*",
    "private_keys": "*",
}
_LINK_PUSHES = f"""
WITH repeated AS (
    SELECT hash(sha) AS digest FROM resident.commits
    WHERE $loaded = 0 OR digest IN (SELECT hash(sha) FROM resident.commits WHERE batch > $loaded)
    GROUP BY digest HAVING count(sha) > 1
), linked AS (
    SELECT rowid AS place, lag(created_at) OVER {EACH_COMMIT} AS previous
    FROM resident.commits WHERE hash(sha) IN (FROM repeated)
)
UPDATE resident.commits SET previous_push = previous FROM linked
WHERE rowid = place AND previous_push IS DISTINCT FROM previous
"""
_BYTES_A_ROW = 400


class Resident:
    """Tables in the schema `resident`, each a copy of the view of its name."""

    def __init__(self, db: Database, memory: int) -> None:
        self._db, self._most_rows = db, memory // _BYTES_A_ROW
        self._origin: datetime | None = None
        """When the lake in the tables was first read into, if they hold one."""

    def follow(self, snapshot: Snapshot) -> bool:
        """False if it is too large. Readers see the old tables until all that is new is in."""
        commits = sum(file.rows for file in snapshot.files("commits", "fetched"))
        if commits > self._most_rows or commits + self._count("main.pushes") > self._most_rows:
            self._origin = None
            self._db.execute("DROP SCHEMA IF EXISTS resident CASCADE")
            return False
        # A lake that was made anew counts its batches from the start again.
        origin = next((receipt.read_at for receipt in read_ledger(snapshot).receipts), None)
        same_lake = origin is not None and origin == self._origin
        self._db.begin()
        try:
            self._db.execute("CREATE SCHEMA IF NOT EXISTS resident")
            self._copy("pushes", same_lake)
            self._copy("private_keys", same_lake)
            self._db.execute(_LINK_PUSHES, {"loaded": self._copy("commits", same_lake)})
        except BaseException:
            self._db.rollback()
            raise
        self._db.commit()
        self._origin = origin
        return True

    def _copy(self, table: str, same_lake: bool) -> int:
        """Gives the last batch that was there before."""
        rows = f"SELECT {_COLUMNS[table]} FROM main.{table}"
        if same_lake:
            loaded = self._number(f"SELECT coalesce(max(batch), 0) FROM resident.{table}")
            self._db.execute(f"INSERT INTO resident.{table} {rows} WHERE batch > {loaded}")
            if self._count(f"resident.{table}") == self._count(f"main.{table}"):
                return loaded  # so nothing was forgotten or dropped meanwhile
        self._db.execute(f"CREATE OR REPLACE TABLE resident.{table} AS {rows}")
        return 0

    def _count(self, table: str) -> int:
        return self._number(f"SELECT count(*) FROM {table}")

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchall()[0][0])
