"""The private repositories whose fetched facts a public answer must leave out."""

from functools import lru_cache
from typing import NamedTuple

from ghtide.events.names import REPO_OR_OWNER
from ghtide.events.pushdown import one_of
from ghtide.query.database import connect
from ghtide.stores.lake.snapshot import Snapshot

_PRIVATE = """
SELECT DISTINCT repo_id, lower(repo) FROM (
    SELECT repo_id, repo FROM issues_files
    UNION ALL SELECT repo_id, repo FROM events WHERE NOT public
) SEMI JOIN private_repos USING (repo_id)
"""


class Hidden(NamedTuple):
    """Some repositories. Their names count for the facts that have no id."""

    ids: frozenset[int] = frozenset()
    names: frozenset[str] = frozenset()

    def conditions(self) -> list[str]:
        """SQL conditions that leave out the facts of these repositories."""
        by_id = [f"NOT {one_of('coalesce(repo_id, -1)', self.ids)}"] if self.ids else []
        by_name = f"(repo_id IS NOT NULL OR NOT {one_of('lower(repo)', self.names)})"
        return [*by_id, by_name] if self.names else by_id


@lru_cache(maxsize=4)
def hidden_repos(snapshot: Snapshot, show_private: bool) -> Hidden:
    """The repositories that are private as far as the lake knows, or none with `show_private`."""
    if show_private or not snapshot.files("issues"):
        return Hidden()
    with connect(snapshot) as db:
        rows = db.sql(_PRIVATE).fetchall()
    names = (name for _, name in rows if name and REPO_OR_OWNER.fullmatch(name))
    return Hidden(frozenset(id for id, _ in rows), frozenset(names))
