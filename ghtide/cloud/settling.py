"""Takes messages to their end: stored, dropped or dead-lettered, and only then acked."""

import logging
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

from ghtide.cloud import messages
from ghtide.cloud.pubsub import Delivery, Subscription
from ghtide.cloud.services import Services
from ghtide.events.event import Event
from ghtide.stores.firestore.database import Fields
from ghtide.stores.firestore.hours import mark
from ghtide.stores.firestore.parts import part_paths

log = logging.getLogger(__name__)

Outcome = Literal["stored", "duplicates", "dropped", "dead_lettered"]

_SECONDS_BETWEEN_ACKS = 1
"""Each round of acks writes to its hours' documents, and Firestore queues faster writes to one."""


@dataclass(eq=False)
class Item:
    """An event, with every delivery that brought it."""

    event: Event
    deliveries: list[Delivery]
    extra: str | None = None


class Settler:
    """Several threads may call it at once. The last call must be to `acknowledge`."""

    def __init__(self, services: Services, subscription: Subscription) -> None:
        self._services, self._subscription = services, subscription
        self.outcomes: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._finished: list[Delivery] = []
        self._acks_due = time.monotonic() + _SECONDS_BETWEEN_ACKS

    def store(self, items: list[Item]) -> None:
        written = self._services.events.write((item.event, item.extra) for item in items)
        self.finish([item for item in items if item.event.key in written.stored], "stored")
        self.finish([item for item in items if item.event.key in written.existing], "duplicates")
        for item in items:
            if reason := written.refused.get(item.event.key):
                self.dead_letter(item, f"Firestore refused it: {reason}", "Firestore refused it")

    def dead_letter(self, item: Item, reason: str, public_reason: str) -> None:
        event, attributes = item.event, messages.without_parts(item.deliveries[0].attributes)
        data = messages.to_json(event)
        self._services.dead_letters.add(event.key, data, attributes, reason, event.actor)
        log.warning("dead letter %s: %s", event.key, public_reason)
        self.finish([item], "dead_lettered")

    def finish(self, items: list[Item], outcome: Outcome) -> None:
        if items:
            self._add([one for item in items for one in item.deliveries], outcome, len(items))

    def finish_unread(self, delivery: Delivery, outcome: Outcome) -> None:
        self._add([delivery], outcome, 1)

    def _add(self, deliveries: list[Delivery], outcome: Outcome, count: int) -> None:
        with self._lock:
            self._finished += deliveries
            self.outcomes[outcome] += count
            self.outcomes["duplicates"] += len(deliveries) - count
        # Nothing but its ack keeps a dropped event from meeting its hook again.
        if outcome == "dropped" or time.monotonic() > self._acks_due:
            self.acknowledge()

    def acknowledge(self) -> None:
        """The ledger first and the ack last, so that a crash in between only repeats this."""
        with self._lock:
            finished, self._finished = self._finished, []
            self._acks_due = time.monotonic() + _SECONDS_BETWEEN_ACKS
        self._services.db.merge(self._ledger_entries(finished))
        self._subscription.ack(finished)
        handles = filter(None, (messages.parts_handle(one.attributes) for one in finished))
        self._services.db.delete(path for handle in handles for path in part_paths(handle))

    def _ledger_entries(self, finished: list[Delivery]) -> dict[str, Fields]:
        marks = defaultdict(set)
        for one in finished:
            hour, key = messages.ledger_hour(one.attributes), messages.key_in(one.attributes)
            if hour and key:
                marks[hour].add(mark(key))
        entries: dict[str, Fields] = {}
        for hour, arrived in marks.items():
            entries |= self._services.hours.finished(hour, arrived)
        return entries
