"""What the pipeline asks of a destination: the lake, or Pub/Sub with Firestore behind it."""

from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Protocol, TypeVar

import msgspec

from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.events.renames import Name
from ghtide.stores.ledger import Receipt

Staged = TypeVar("Staged")
"""A destination's handle on events that it was given and has not committed."""
Staged_co = TypeVar("Staged_co", covariant=True)

FEED = "feed"
"""The name of the unit that polls GitHub's feeds."""


class ReadResult(msgspec.Struct, frozen=True):
    """The account that a source gives of the events that it has just put into a sink."""

    receipt: Receipt
    event_filter: Filter
    """The filter to record with the receipt."""
    bad: list[tuple[str, str]] = []
    """The reason and the text of each record that was no event."""
    names: set[Name] = set()
    """The names that the watched repositories were seen under."""
    unwatched_ids: "array[int]" = msgspec.field(default_factory=lambda: array("q"))
    """The other repositories, any of which an earlier unit may yet show to be renamed."""
    dependents: list[tuple[Receipt, Filter]] = []
    """Receipts that are true only once these events are stored: a table's hours, or bookmarks."""


class Sink(Protocol[Staged_co]):
    """Takes the events of one `ReadResult`. The lake's can be sent to a worker."""

    def add(
        self,
        events: list[Event],
        extras: dict[str, str] | None = None,
        live_from: datetime | None = None,
    ) -> None:
        """Takes events, some of which a retry may bring again.

        `extras` has what hooks added earlier, by key. Events before `live_from` are a backfill.
        """

    def retract(self) -> None:
        """Drops the events that were added, as far as that is still possible."""

    def finish(self) -> Staged_co:
        """Hands over the events that were added, for `Destination.add`."""


class Destination(Protocol[Staged]):
    """Where a run puts events, and the receipts that tell the next run what is left to read."""

    @property
    def is_costly(self) -> bool:
        """Whether `add` runs hooks or asks GitHub's API, so that it may take long."""

    @property
    def is_stuck(self) -> bool:
        """Whether it cannot judge any more events, so that the run has to end."""

    def names(self) -> set[Name]:
        """Returns the names that watched repositories have been seen under."""

    def cursors(
        self, source: str, unit: str, subjects: Iterable[str], event_filter: Filter
    ) -> Iterator[tuple[str, list[tuple[Receipt, bool]]]]:
        """Yields each subject with its cursors, oldest first, and whether each suits the filter."""

    def open(self, unit: str, hour: datetime | None, live: bool) -> Sink[Staged]:
        """Returns a sink for the unit of this name. `live` is false for a backfill."""

    def discard(self, staged: Staged) -> None:
        """Drops staged events that will not be added."""

    def add(self, results: list[tuple[ReadResult, Staged]]) -> list[Receipt]:
        """Queues results for the next commit, and returns their receipts, which a hook may fail."""

    def is_commit_due(self) -> bool:
        """Whether what is queued should be committed now."""

    def commit(self) -> list[Receipt]:
        """Records the queued receipts, never before their events, and returns them."""
