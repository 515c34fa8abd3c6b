"""The archive's hours that were read with a wide enough filter."""

from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ghtide.coverage import Coverage
from ghtide.events.filter import Filter
from ghtide.events.repositories import Meaning
from ghtide.metrics.spans import Known
from ghtide.query.selection import gaps, ledger_for
from ghtide.stores.lake.metadata import read_forgotten
from ghtide.stores.lake.snapshot import Snapshot


class Hours(NamedTuple):
    read: Known
    whole: Known
    """Those that are not thin."""
    gaps: Coverage


_by_filters: WeakKeyDictionary[Snapshot, dict[Hashable, Hours]] = WeakKeyDictionary()


def hours_read(snapshot: Snapshot, event_filter: Filter) -> Hours:
    """One pass over the ledger serves every question that the same recorded filters include."""
    ledger, done = (
        ledger_for(snapshot, event_filter.of_repos()),
        _by_filters.setdefault(snapshot, {}),
    )
    filters = frozenset(ledger.including(read_forgotten(snapshot).mask(event_filter)))
    # Of a repository that kept its one name, the ledger is as it was written.
    moved = frozenset(one for one in event_filter.meanings if _has_moved(one))
    key = filters, event_filter.types, moved
    if key not in done:
        found = gaps(snapshot, event_filter)
        read = _seconds(receipt.hour for receipt in ledger.receipts if receipt.hour)
        read -= _seconds([*found.missing, *found.failed, *found.narrower, *found.dropped])
        done[key] = Hours(_joined(read), _joined(read - _seconds(found.thin)), found)
    return done[key]


def _has_moved(meaning: Meaning) -> bool:
    return bool(meaning.namesakes) or any(len(one.names) > 1 for one in meaning.repositories)


def _seconds(hours: Iterable[datetime]) -> set[int]:
    return {int(hour.timestamp()) for hour in hours}


def _joined(starts: set[int]) -> Known:
    """A run of hours starts where none ends, and ends where none starts."""
    ends = {start + 3600 for start in starts}
    return Known(zip(sorted(starts - ends), sorted(ends - starts), strict=True))
