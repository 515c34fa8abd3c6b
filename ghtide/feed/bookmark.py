"""How far a lake has been published, and the events beyond that."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from ghtide.digests import digest
from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.query.database import connect
from ghtide.query.selection import Sql, where
from ghtide.stores.lake import metadata
from ghtide.stores.lake.columns import events_from
from ghtide.stores.lake.files import conformed, from_micros
from ghtide.stores.lake.schema import EVENTS
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.ledger import filter_id

_ROWS_AT_ONCE = 2048
_SORTED_AT_ONCE = 20_000
"""A sort holds its payloads in memory, so the events are taken in steps of time."""
_STEPS = """
    SELECT DISTINCT epoch_us(created_at) FROM events WHERE {}
    QUALIFY row_number() OVER (ORDER BY created_at) % {} = 0 ORDER BY 1
"""
# The closing of a pull request often bears the second of its opening.
_EVENTS = """
    SELECT * EXCLUDE (extra) FROM events WHERE {}
    ORDER BY created_at, action IS DISTINCT FROM 'opened', key
"""


class Bookmark(msgspec.Struct, frozen=True):
    receipt: str = ""
    """A digest of the ledger's last receipt. A lake that lacks it is another, or an older copy."""
    filter: str = ""
    batch: int = 0
    forgotten: int = 0
    """How many logins and accounts the lake kept out."""

    @classmethod
    def at_end_of(cls, snapshot: Snapshot, event_filter: Filter) -> "Bookmark":
        receipt, forgotten = next(_receipts(snapshot), ""), len(metadata.read_forgotten(snapshot))
        return cls(receipt, _identity(event_filter), snapshot.last_batch, forgotten)

    def within(self, snapshot: Snapshot, event_filter: Filter) -> "Bookmark":
        """As much of the bookmark as holds for this lake and this filter."""
        if self.receipt not in _receipts(snapshot):
            return Bookmark()
        # Messages that were fetched later can make an old push match a keyword.
        fetched = (file.last_batch > self.batch for file in snapshot.files("fetched"))
        if self.filter != _identity(event_filter) or (event_filter.keywords and any(fetched)):
            return Bookmark(self.receipt, forgotten=self.forgotten)
        return self


def events_after(batch: int, snapshot: Snapshot, event_filter: Filter) -> Iterator[Event]:
    """In order of time. Only files that have such events are opened."""
    newer = Snapshot(snapshot.root, [f for f in snapshot.all_files if f.last_batch > batch])
    if not newer.files("events"):
        return
    unpublished = Sql(f"batch > {batch:d}", {})
    with connect(newer) as db:
        condition, parameters = where(event_filter, "events") & unpublished
        steps = db.execute(_STEPS.format(condition, _SORTED_AT_ONCE), parameters).fetchall()
        times = [
            event_filter.start,
            *(from_micros(micros) for (micros,) in steps),
            event_filter.end,
        ]
        for start, end in pairwise(times):
            step = replace(event_filter, start=start, end=end)
            condition, parameters = where(step, "events") & unpublished
            in_order = db.sql(_EVENTS.format(condition), params=parameters)
            for rows in in_order.to_arrow_reader(_ROWS_AT_ONCE):
                yield from events_from(conformed(pa.table(rows), EVENTS))


def private_keys_after(batch: int, snapshot: Snapshot, until: datetime) -> set[str]:
    """The keys of the private events past the batch, in the files that begin by `until`."""
    chosen = [f for f in snapshot.files("events") if f.last_batch > batch and f.first <= until]
    if not chosen:
        return set()
    with connect(Snapshot(snapshot.root, chosen)) as db:
        rows = db.sql(f"SELECT key FROM private_keys WHERE batch > {batch:d}").fetchall()
    return {key for (key,) in rows}


def _receipts(snapshot: Snapshot) -> Iterator[str]:
    newest_first = reversed(metadata.read_ledger(snapshot).receipts)
    return (digest(msgspec.json.encode(receipt)) for receipt in newest_first)


def _identity(event_filter: Filter) -> str:
    """What the lake has learnt since of a rename can make a filter select older events."""
    chosen, excluded = event_filter.choices()
    parts = [filter_id(event_filter), sorted(chosen.ids)]
    other_names = chosen.names - event_filter.repos
    if other_names or excluded.ids:  # without these, it stays what the first release recorded
        parts += [sorted(other_names), sorted(excluded.ids), sorted(excluded.names)]
    return digest(*parts)
