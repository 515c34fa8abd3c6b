"""What one unit adds to the lake, and the metadata that records it."""

from datetime import datetime
from functools import cache

import msgspec
from msgspec.structs import replace

from ghtide.events.event import Event
from ghtide.events.filter import Filter, Name
from ghtide.stores.dead_letters import DeadLetter
from ghtide.stores.lake import metadata
from ghtide.stores.lake.files import DataFile, Folder
from ghtide.stores.lake.metadata import BadRecord, FilterRecord
from ghtide.stores.lake.rows import revise
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.staging import Part
from ghtide.stores.ledger import Receipt, filter_id


class Load(msgspec.Struct, frozen=True):
    """One reading of a unit, staged and not yet committed."""

    receipt: Receipt
    event_filter: Filter
    batch: int
    parts: list[Part] = []
    bad: list[BadRecord] = []
    names: set[Name] = set()
    facts: list[DataFile] = []
    dead_letters: list[DeadLetter] = []
    live_from: datetime | None = None
    """To hooks, earlier events are a backfill even if the receipt is live."""
    turned_away: frozenset[str] = frozenset()
    """The keys of the repeats and forgotten events that the writer last removed from it."""

    @property
    def files(self) -> list[DataFile]:
        return [file for part in self.parts for file in part.files] + self.facts

    def is_backfill(self, event: Event) -> bool:
        """The value of `event.backfill` for one of this load's events."""
        return not self.receipt.live or bool(self.live_from and event.created_at < self.live_from)

    def revised(self, folder: Folder, keys_to_drop: list[set[str]], batch: int) -> "Load":
        """Returns the load without these keys, given for each part, and with this batch number."""
        parts = [
            revised
            for part, keys in zip(self.parts, keys_to_drop, strict=True)
            for revised in revise(folder, part, keys, batch)
        ]
        return replace(self, parts=parts, batch=batch, turned_away=frozenset().union(*keys_to_drop))


def stage_metadata(
    folder: Folder, snapshot: Snapshot, loads: list[Load]
) -> tuple[list[Receipt], list[DataFile]]:
    """Writes the loads' metadata, and returns their receipts as recorded, and the files."""
    forgotten = metadata.read_forgotten(snapshot)
    ids = {recorded: id for id, recorded in metadata.read_filters(snapshot).items()}
    masked, new_filters, receipts = cache(forgotten.mask), [], []
    for load in loads:
        event_filter = masked(replace(load.event_filter, repo_ids=frozenset()))
        if event_filter not in ids:
            ids[event_filter] = filter_id(event_filter)
            new_filters.append(FilterRecord(ids[event_filter], event_filter.to_json()))
        added = sum(part.events.rows for part in load.parts)
        receipts.append(
            replace(load.receipt, filter=ids[event_filter], added=added).without(forgotten)
        )

    names = {n for load in loads for n in load.names if not forgotten.mentioned_in(n.repo)}
    names -= set(metadata.read_names(snapshot) if names else ())
    bad = [record for load in loads for record in load.bad if not record.mentions(forgotten)]
    letters = [letter.without(forgotten) for load in loads for letter in load.dead_letters]
    batch = loads[-1].batch
    return receipts, [
        *metadata.write_metadata(folder, "ledger", receipts, batch),
        *metadata.write_metadata(folder, "filters", new_filters, batch),
        *metadata.write_metadata(folder, "names", list(names), batch),
        *metadata.write_metadata(folder, "bad", bad, batch),
        *metadata.write_metadata(folder, "dead_letters", list(filter(None, letters)), batch),
    ]
