"""The lake's small kinds, whose rows are JSON records: the ledger and what goes with it."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from itertools import accumulate
from typing import Literal, TypeVar

import msgspec
import pyarrow as pa

from ghtide.events.filter import Filter
from ghtide.events.forgotten import Forgotten
from ghtide.events.renames import Name
from ghtide.events.times import now
from ghtide.stores.dead_letters import DeadLetter
from ghtide.stores.lake.files import DataFile, Folder, month_of, read_columns
from ghtide.stores.lake.root import Root
from ghtide.stores.lake.schema import METADATA, Kind
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.ledger import Ledger, Receipt, Retention

T = TypeVar("T")
_NO_RECORD = "null"
"""Written for `None`. It carries the batch of a change that leaves a kind with no record."""


class FilterRecord(msgspec.Struct, frozen=True):
    id: str
    filter: str
    """As JSON."""


class BadRecord(msgspec.Struct, frozen=True):
    source: str
    unit: str
    reason: str
    text: str

    def mentions(self, people: Forgotten) -> bool:
        return people.mentioned_in(f"{self.source} {self.unit} {self.reason} {self.text}")


class Deletion(msgspec.Struct, frozen=True, omit_defaults=True):
    reason: Literal["forget", "retention"]
    events: int
    digests: list[str] = []
    """Whom to keep out from now on."""
    until: datetime | None = None
    """The time of the newest event that retention dropped."""


def write_metadata(
    folder: Folder, kind: Kind, notes: Sequence[object], batch: int
) -> list[DataFile]:
    written = now().replace(microsecond=0)
    texts = [msgspec.json.encode(note, order="deterministic") for note in notes]
    row = {"created_at": written, "batch": batch, "write_id": os.urandom(8).hex()}
    columns = {name: [value] * len(texts) for name, value in row.items()}
    table = pa.table(columns | {"note": texts}, schema=METADATA)
    return folder.write(kind, month_of(written), [table])


def read_metadata(snapshot: Snapshot, kind: Kind, type: type[T]) -> list[T]:
    """Oldest first."""
    decode = msgspec.json.Decoder(type).decode
    # Writers ask for all but these at each commit.
    read = _texts.__wrapped__ if kind in ("ledger", "bad", "dead_letters") else _texts
    files = snapshot.root.map(partial(read, snapshot.root), snapshot.files(kind))
    return [note for texts in files for note in map(decode, filter(_NO_RECORD.__ne__, texts))]


@lru_cache(maxsize=256)
def _texts(root: Root, file: DataFile) -> list[str]:
    return list(read_columns(root, file, ["note"])["note"].to_pylist())


def read_filters(snapshot: Snapshot) -> dict[str, Filter]:
    return {
        note.id: Filter.from_json(note.filter)
        for note in read_metadata(snapshot, "filters", FilterRecord)
    }


@lru_cache(maxsize=1)  # one answer asks several times, and a server for as long as nothing changes
def read_ledger(snapshot: Snapshot) -> Ledger:
    """The lake's receipts, with their filters, and what retention and dead letters took away."""
    receipts = read_metadata(snapshot, "ledger", Receipt)
    retentions = _retentions(snapshot, receipts)
    return Ledger(receipts, read_filters(snapshot), retentions, read_dead_letters(snapshot))


def _retentions(snapshot: Snapshot, receipts: list[Receipt]) -> list[Retention]:
    """Batch numbers tell which readings came before each deletion; its time is too coarse."""
    deletions = read_metadata(snapshot, "deletions", Deletion)
    if not any(deletion.until for deletion in deletions):
        return []

    def batches(kind: Kind) -> list[int]:
        tables = (read_columns(snapshot.root, file, ["batch"]) for file in snapshot.files(kind))
        return [batch for table in tables for batch in table["batch"].to_pylist()]

    readings = sorted(zip(batches("ledger"), (one.read_at for one in receipts), strict=True))
    latest_so_far = list(accumulate((read_at for _, read_at in readings), max))
    retentions = []
    for batch, deletion in zip(batches("deletions"), deletions, strict=True):
        before = bisect_left(readings, (batch + 1,))
        if deletion.until and before:
            retentions.append(Retention(latest_so_far[before - 1], deletion.until))
    return retentions


def read_dead_letters(snapshot: Snapshot) -> list[DeadLetter]:
    """The dead letters that wait, each event once, with its latest failure."""
    letters = read_metadata(snapshot, "dead_letters", DeadLetter)
    return list({letter.id: letter for letter in letters}.values())


def read_names(snapshot: Snapshot) -> list[Name]:
    return read_metadata(snapshot, "names", Name)


@lru_cache(maxsize=1)
def read_forgotten(snapshot: Snapshot) -> Forgotten:
    deletions = read_metadata(snapshot, "deletions", Deletion)
    return Forgotten(digest for deletion in deletions for digest in deletion.digests)


def retained_from(snapshot: Snapshot) -> datetime | None:
    """Up to this time, retention has dropped events."""
    deletions = read_metadata(snapshot, "deletions", Deletion)
    return max((deletion.until for deletion in deletions if deletion.until), default=None)
