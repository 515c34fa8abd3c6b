"""One run of the extractor: publishes what is new for an hour, and records it in the ledger."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from ghtide.cloud import messages
from ghtide.cloud.budget import Budget
from ghtide.cloud.services import Services
from ghtide.cloud.summary import HourSummary
from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.events.releases import release_key
from ghtide.events.renames import Name, follow, renames
from ghtide.events.times import floor_hour
from ghtide.prices import Usage
from ghtide.sources.decoder import EventDecoder
from ghtide.stores.firestore.hours import HourRecord, Pass, mark
from ghtide.stores.ledger import State

log = logging.getLogger(__name__)

_CHECKPOINT_EVENTS = 20_000


class OutOfTime(Exception):
    """The run must end. What is left is done by the next."""


@dataclass
class OpenHour:
    hour: datetime
    known: set[bytes]
    """The marks of all that is published for the hour, confirmed or not."""
    attributes: dict[str, str]
    is_repeat: bool = False
    unconfirmed: list[bytes] = field(default_factory=list)
    new: int = 0


class Extraction:
    def __init__(
        self, services: Services, names: set[Name], budget: Budget, must_stop: Callable[[], bool]
    ) -> None:
        self.services, self.names, self.budget = services, names, budget
        self._must_stop = must_stop
        self.forgotten = services.state.forgotten()
        self.filters = services.state.filters()
        self._unmasked: dict[str, Filter] = {}
        self._open: dict[datetime, OpenHour] = {}
        self._may_poll = bool(services.settings.filter().repos)
        self._marks_of_closed = cache(services.hours.marks)
        self._strays_of = cache(services.polls.strays)
        self._unconfirmed_strays: dict[datetime, list[bytes]] = defaultdict(list)
        self.summaries: list[HourSummary] = []
        self.polled = 0
        """The events that were published from the API's feeds."""

    def register(self, event_filter: Filter) -> str:
        id = self.services.state.register(self.forgotten.mask(event_filter), self.filters)
        self._unmasked[id] = event_filter
        return id

    def is_read(self, record: HourRecord | None, unit: str, filter: str, rows: int | None) -> bool:
        return record is not None and any(
            done.unit == unit and rows in (None, done.rows) and self._includes(done.filter, filter)
            for done in record.passes.values()
        )

    def _includes(self, recorded: str, wanted: str) -> bool:
        return recorded == wanted or self.filters[recorded].includes(self.filters[wanted])

    def event_filter(self, filter: str) -> Filter:
        return follow(self._unmasked.get(filter) or self.filters[filter], self.names)

    def open(self, hour: datetime, backfill: bool, again: set[bytes] | None = None) -> None:
        """`again` are marks to publish although they were published before."""
        known = self.services.hours.marks(hour) - (again or set())
        attributes = messages.attributes_for(hour, backfill)
        self._open[hour] = OpenHour(hour, known, attributes, is_repeat=again is not None)

    def publish(self, hour: datetime, events: list[Event]) -> None:
        opened, services = self._open[hour], self.services
        count = size = 0
        for event in events:
            marked = mark(event.key)
            if marked in opened.known or self._is_left_out(event):
                continue
            # A poll goes by an event's date, and an archive file by when it caught the event.
            own_hour = floor_hour(event.created_at) if self._may_poll else hour
            is_stray = own_hour != hour and not opened.is_repeat
            if is_stray and marked in self._marks(own_hour):
                continue
            size += messages.publish(services.topic, services.db, event, opened.attributes)
            opened.known.add(marked)
            opened.unconfirmed.append(marked)
            if is_stray:
                self._unconfirmed_strays[own_hour].append(marked)
            count += 1
        opened.new += count
        self.budget.spend(Usage(count, size))
        if self.budget.unrecorded.events >= _CHECKPOINT_EVENTS:
            self.checkpoint()
        self.check_limits()

    def _marks(self, hour: datetime) -> set[bytes]:
        return self._open[hour].known if hour in self._open else self._marks_of_closed(hour)

    def _is_left_out(self, event: Event) -> bool:
        if self.forgotten.acted_in(event):
            return True
        made = release_key(event) if self._may_poll else None
        return made is not None and self.services.polls.has_twin(event.key, made)

    def publish_polled(self, events: list[Event], live_from: datetime | None) -> None:
        """Publishes each event under the hour of its date, unless the archive's copy came first.

        Hours before `live_from` are a backfill.
        """
        by_hour = defaultdict(list)
        for event in events:
            by_hour[floor_hour(event.created_at)].append(event)
        recorded = self.services.hours.get(by_hour.keys() - self._open.keys())
        for hour, some in by_hour.items():
            if hour not in self._open:
                if hour not in recorded:
                    self.services.hours.record_state(hour, "missing", "so far it was only polled")
                known = self.services.hours.marks(hour) if hour in recorded else set()
                self._open[hour] = OpenHour(hour, known, {})
            opened, strays = self._open[hour], self._strays_of(hour)
            backfill = live_from is not None and hour < live_from
            opened.attributes = messages.attributes_for(hour, backfill)
            before = opened.new
            self.publish(hour, [event for event in some if mark(event.key) not in strays])
            self.polled += opened.new - before

    def checkpoint(self) -> None:
        """Records publishes only once Pub/Sub has confirmed them."""
        self.services.topic.confirm()
        documents, ledger = self.budget.documents(), self.services.hours
        for opened in self._open.values():
            if opened.unconfirmed:
                documents |= ledger.published(opened.hour, opened.unconfirmed, len(opened.known))
        for hour, marks in self._unconfirmed_strays.items():
            documents |= self.services.polls.recording_strays(hour, marks)
        self.services.db.merge(documents)
        self.budget.recorded()
        self._unconfirmed_strays.clear()
        for opened in self._open.values():
            opened.unconfirmed = []

    def check_limits(self) -> None:
        if self._must_stop():
            raise OutOfTime
        self.budget.check()

    def absorb(self, decoder: EventDecoder, unit: str) -> None:
        """Keeps what a reading found besides events: bad records, and repositories' names."""
        for broken in decoder.set_aside[:1000]:
            if not self.forgotten.mentioned_in(broken.text):
                reason = f"a bad record in {unit}: {broken.reason}"
                self.services.dead_letters.add(None, broken.text.encode(), {}, reason)
        event_filter = decoder.event_filter
        new = {
            n
            for n in decoder.names
            if n.repo in event_filter.repos or n.repo_id in event_filter.repo_ids
        }
        for entry, name in renames(event_filter, self.names, new - self.names):
            log.warning("%s was renamed: it also appears as %s, which is followed", entry, name)
        self.names |= new

    def close(
        self,
        hour: datetime,
        state: State,
        reason: str | None = None,
        done: Pass | None = None,
        bad: int = 0,
        private: int = 0,
    ) -> None:
        self.checkpoint()
        self.services.hours.record_state(hour, state, reason, done, bad)
        opened = self._open.pop(hour, None)
        seen, new = done.rows if done else 0, opened.new if opened else 0
        self.summaries.append(HourSummary(hour, state, seen, new, bad, reason, private))
        self.summaries[-1].report(self.services.hours)
