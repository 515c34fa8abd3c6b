"""Finds the entries of a watch-list that no event has ever matched, which may be misspelt."""

from ghtide.config import FIRESTORE
from ghtide.events.filter import Filter
from ghtide.events.renames import Name, unmatched
from ghtide.stores.lake.files import read_columns
from ghtide.stores.lake.metadata import read_ledger, read_names
from ghtide.stores.lake.snapshot import Snapshot

_MOST_ROWS_SEARCHED = 20_000_000


def never_matched(snapshot: Snapshot, event_filter: Filter) -> list[str]:
    """The entries that no run has seen and that no stored event has.

    It gives none if the lake is too large to make sure of that at the end of each run.
    """
    names = set(read_names(snapshot) if event_filter.repos else ())
    if unmatched(event_filter, names) and _has_unnamed_events(snapshot):
        rows = 0
        for file in reversed(snapshot.files("events")):
            rows += file.rows
            if rows > _MOST_ROWS_SEARCHED or not unmatched(event_filter, names):
                return []
            repos = read_columns(snapshot.root, file, ["repo"])["repo"].unique().drop_null()
            names |= {
                Name(repo.lower(), None) for repo in repos.to_pylist() if event_filter.lists(repo)
            }
    return unmatched(event_filter, names)


def _has_unnamed_events(snapshot: Snapshot) -> bool:
    """Names are recorded only for what a watch-list lists, and not by a pull from Firestore."""
    ledger = read_ledger(snapshot)
    return any(
        not ledger.filters[receipt.filter].repos or receipt.source.startswith(f"{FIRESTORE}:")
        for receipt in ledger.receipts
        if receipt.added
    )
