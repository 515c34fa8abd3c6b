"""What the extractor asks of a source: the events of the hours that are due."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, Protocol

from ghtide.stores.firestore.hours import Pass


class Work(NamedTuple):
    start: datetime
    end: datetime
    filter_at: Callable[[datetime], str]
    backfill: bool
    complete: dict[str, int]
    """Units known to need no reading, by name, with their rows. Suppliers add to it."""


class Supplier(Protocol):
    def supply(self, work: Work) -> None:
        """Publishes what the range holds and the ledger lacks."""

    def repeat(self, hour: datetime, done: Pass, marks: set[bytes]) -> None:
        """Publishes these events of an earlier pass again."""
