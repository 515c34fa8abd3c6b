"""Opens pulled messages, and sends each event on to its hook or straight to Firestore."""

import logging
from collections.abc import Iterable

from ghtide.cloud import messages
from ghtide.cloud.hook_calls import HookCalls
from ghtide.cloud.pubsub import Delivery
from ghtide.cloud.services import Services
from ghtide.cloud.settling import Item, Settler
from ghtide.events.emails import mask_addresses
from ghtide.events.forgotten import Forgotten
from ghtide.events.record import UNDECODABLE
from ghtide.sources.records import reason_of
from ghtide.stores.firestore.parts import read_parts

log = logging.getLogger(__name__)


class Handler:
    """Several threads may call it at once."""

    def __init__(self, services: Services, settler: Settler, calls: HookCalls) -> None:
        self._services, self._settler, self._calls = services, settler, calls

    def handle(self, deliveries: list[Delivery]) -> None:
        forgotten = self._services.state.forgotten()
        unwanted, hooked, plain = [], [], []
        for item in self._open(deliveries, forgotten):
            if forgotten.acted_in(item.event) or self._is_unwanted_private(item):
                unwanted.append(item)
            elif self._calls.needed_for(item.event):
                hooked.append(item)
            else:
                plain.append(item)
        self._settler.finish(unwanted, "dropped")
        self._settler.store(plain)
        self._calls.make(hooked)

    def _is_unwanted_private(self, item: Item) -> bool:
        if item.event.public is not False or self._services.settings.private_repos:
            return False
        return not any(messages.is_wanted_though_private(one.attributes) for one in item.deliveries)

    def _open(self, deliveries: list[Delivery], forgotten: Forgotten) -> Iterable[Item]:
        items: dict[str, Item] = {}
        for delivery in deliveries:
            handle = messages.parts_handle(delivery.attributes)
            data = read_parts(self._services.db, handle) if handle else delivery.data
            if data is None and self._is_stored(delivery):
                self._settler.finish_unread(delivery, "duplicates")  # its first copy took the parts
                continue
            try:
                if data is None:
                    raise ValueError("its parts in Firestore are gone")
                event = messages.from_json(data, self._services.settings.keep_emails)
            except UNDECODABLE as error:
                self._dead_letter_poison(delivery, data or delivery.data, error, forgotten)
            else:
                items.setdefault(event.key, Item(event, [])).deliveries.append(delivery)
        return items.values()

    def _is_stored(self, delivery: Delivery) -> bool:
        key = messages.key_in(delivery.attributes)
        return bool(key and self._services.events.existing([key]))

    def _dead_letter_poison(
        self, delivery: Delivery, data: bytes, error: Exception, forgotten: Forgotten
    ) -> None:
        text, reason = data.decode(errors="surrogateescape"), f"not an event: {reason_of(error)}"
        if forgotten.mentioned_in(text):
            self._settler.finish_unread(delivery, "dropped")
            return
        if not self._services.settings.keep_emails:
            data = mask_addresses(text).encode(errors="surrogateescape")
            reason = mask_addresses(reason)
        attributes = messages.without_parts(delivery.attributes)
        id = self._services.dead_letters.add(None, data, attributes, reason)
        log.warning("dead letter %s: not an event (%s)", id, type(error).__name__)
        self._settler.finish_unread(delivery, "dead_lettered")
