"""What the cloud pipeline remembers besides its hours: position, filters, spending, erasures."""

from datetime import datetime

import msgspec
from google.cloud.firestore import ArrayUnion, Increment

from ghtide.errors import UsageError
from ghtide.events.filter import Filter
from ghtide.events.forgotten import Forgotten
from ghtide.events.renames import Name
from ghtide.prices import Usage
from ghtide.stores.firestore.database import Database, Fields
from ghtide.stores.ledger import filter_id

FORMAT_VERSION = 1
STATE = "state"
FILTERS = "filters"
_POSITION, _SHARED = f"{STATE}/position", f"{STATE}/shared"


class Position(msgspec.Struct):
    """Where the scheduled extractor is. Only the holder of its lease writes this."""

    filters: list[tuple[datetime, str]] = []
    """Each filter's id, with the first hour that it applies to. The first is the first deploy."""
    newest: datetime | None = None
    watched_from: datetime | None = None
    """Earlier hours are no longer looked at."""
    complete: dict[str, int] = {}
    """Tables and files that need no reading while they have this many rows."""
    names: set[Name] = set()
    paused: str | None = None


class State:
    def __init__(self, db: Database) -> None:
        self._db = db

    def position(self) -> Position:
        return msgspec.json.decode((self._db.get(_POSITION) or {}).get("json", "{}"), type=Position)

    def save(self, position: Position) -> None:
        forgotten = self.forgotten()
        names = {name for name in position.names if not forgotten.mentioned_in(name.repo)}
        json = msgspec.json.encode(msgspec.structs.replace(position, names=names)).decode()
        self._db.merge({_POSITION: {"json": json}, _SHARED: {"format": FORMAT_VERSION}})

    def forgotten(self) -> Forgotten:
        return Forgotten(self.check_format().get("forgotten", ()))

    def check_format(self) -> Fields:
        """Refuses data that is too new. Every part of the pipeline starts here."""
        shared = self._db.get(_SHARED) or {}
        if shared.get("format", 0) > FORMAT_VERSION:
            raise UsageError(
                f"this Firestore database has format {shared['format']} and this ghtide reads up "
                f"to {FORMAT_VERSION}; upgrade ghtide"
            )
        return shared

    def forget(self, person: Forgotten) -> int:
        """Keeps a person out from now on, and says how many names and filters mentioned them."""
        self._db.merge({_SHARED: {"forgotten": ArrayUnion(sorted(person))}})
        position = self.position()
        mentions = sum(person.mentioned_in(name.repo) for name in position.names)
        self.save(position)
        for id, recorded in self.filters().items():
            if (masked := person.mask(recorded)) != recorded:
                self._db.merge({f"{FILTERS}/{id}": {"json": masked.to_json()}})
                mentions += 1
        return mentions

    def filters(self) -> dict[str, Filter]:
        found = self._db.find(FILTERS)
        return {path.rpartition("/")[2]: Filter.from_json(one["json"]) for path, one in found}

    def register(self, event_filter: Filter, filters: dict[str, Filter]) -> str:
        """The filter's id. A new one is recorded, and added to `filters`."""
        for id, recorded in filters.items():
            if recorded == event_filter:
                return id
        id = filter_id(event_filter)
        self._db.merge({f"{FILTERS}/{id}": {"json": event_filter.to_json()}})
        filters[id] = event_filter
        return id

    def usage(self, month: datetime) -> Usage:
        return msgspec.convert(self._db.get(_usage_path(month)) or {}, Usage)

    def spending(self, month: datetime, more: Usage) -> dict[str, Fields]:
        """The document that adds to a month's usage, for the caller to commit."""
        added = {name: Increment(n) for name, n in msgspec.structs.asdict(more).items() if n}
        return {_usage_path(month): added} if added else {}


def _usage_path(month: datetime) -> str:
    return f"{STATE}/usage-{month:%Y-%m}"
