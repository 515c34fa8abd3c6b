"""Calls hooks in the processor, once for each new event, and decides about those that raise."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ghtide.cloud.settling import Item, Settler
from ghtide.errors import GhtideError
from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.events.types import hook_name
from ghtide.pipeline.hooks import DROP, Drop, Hooks
from ghtide.stores.firestore.events import EventStore
from ghtide.usercode import describe

if TYPE_CHECKING:
    from ghtide.sources.github.enricher import Enricher

_CALLS_A_WRITE = 32
"""Results are stored this often, which bounds the calls that a crash can repeat."""
_BROKEN_FROM = 5
"""A hook counts as broken if it fails for most of its events, and for at least this many."""
_NOT_CALLED = InterruptedError("the run is stopping")


class BrokenHookError(GhtideError):
    """Its events stay in the subscription, rather than all becoming dead letters."""


class Steps(NamedTuple):
    """What an event goes through before it is stored: the API, the keywords, and its hook."""

    enricher: "Enricher | None"
    event_filter: Filter
    hooks: Hooks

    def apply_to(self, event: Event) -> bool:
        return self.hooks.handles(event.type) or bool(self.enricher and self.enricher.helps(event))

    def run(self, item: Item) -> str | Drop | None:
        if self.enricher and item.event.enriched is None:
            completed = self.enricher.complete_if_wanted(item.event, self.event_filter)
            if completed is None:
                return DROP
            item.event = completed
        event = item.event
        if not self.hooks.handles(event.type):
            return None
        backfill = item.deliveries[0].attributes.get("backfill") == "true"
        return self.hooks.call(replace(event, backfill=backfill))


class Failure(NamedTuple):
    item: Item
    error: Exception

    @property
    def kind(self) -> str:
        """An error's text may quote a secret, and this process's log may be public."""
        return type(self.error).__name__


class HookCalls:
    """Several threads may `make` calls at once, but none while `retry` or `give_up` runs."""

    def __init__(
        self,
        steps: Steps,
        events: EventStore,
        settler: Settler,
        threads: Executor,
        must_stop: Callable[[], bool],
    ) -> None:
        self._steps, self._events, self._settler = steps, events, settler
        self._threads, self._must_stop = threads, must_stop
        self.failures: dict[str, Failure] = {}
        """By key. Their messages are held until `retry` or `give_up` decides."""
        self._passed: Counter[str] = Counter()
        self._claimed: set[str] = set()
        self._lock = threading.Condition()

    def needed_for(self, event: Event) -> bool:
        return self._steps.apply_to(event)

    def make(self, items: list[Item]) -> None:
        with self._claiming(items) as claimed:
            stored = self._events.existing(item.event.key for item in claimed)
            self._settler.finish([one for one in claimed if one.event.key in stored], "duplicates")
            new = [item for item in claimed if item.event.key not in stored]
            for start in range(0, len(new), _CALLS_A_WRITE):
                self._call_and_store(new[start : start + _CALLS_A_WRITE])

    def retry(self) -> None:
        failures, self.failures = self.failures, {}
        self.make([failure.item for failure in failures.values()])

    def give_up(self) -> None:
        """Makes dead letters of the failures, unless it is their hook that is bad."""
        failures, self.failures = list(self.failures.values()), {}
        for type, count in Counter(one.item.event.type for one in failures).items():
            if count >= _BROKEN_FROM and count > self._passed[type]:
                example = next(one for one in failures if one.item.event.type == type)
                raise BrokenHookError(
                    f"{hook_name(type)} failed for {count:,} of {count + self._passed[type]:,} "
                    f"events, such as {example.item.event.key} with {example.kind}; they stay "
                    "in the subscription until it is mended"
                )
        for one in failures:
            raised = f"{hook_name(one.item.event.type)} raised"
            self._settler.dead_letter(
                one.item, f"{raised} {describe(one.error)}", f"{raised} {one.kind}"
            )

    @contextmanager
    def _claiming(self, items: list[Item]) -> Iterator[list[Item]]:
        """Keeps two copies of an event from their hook at once. A copy of a failure joins it."""
        keys, claimed = {item.event.key for item in items}, []
        with self._lock:
            self._lock.wait_for(lambda: self._claimed.isdisjoint(keys))
            self._claimed |= keys
            for item in items:
                if earlier := self.failures.get(item.event.key):
                    earlier.item.deliveries += item.deliveries
                else:
                    claimed.append(item)
        try:
            yield claimed
        finally:
            with self._lock:
                self._claimed -= keys
                self._lock.notify_all()

    def _call_and_store(self, items: list[Item]) -> None:
        kept, dropped = [], []
        for item, result in zip(items, self._threads.map(self._call, items), strict=True):
            if result is _NOT_CALLED:
                continue
            with self._lock:
                if isinstance(result, Exception):
                    self.failures[item.event.key] = Failure(item, result)
                    continue
                self._passed[item.event.type] += 1
            if result is DROP:
                dropped.append(item)
            else:
                item.extra = result
                kept.append(item)
        self._settler.store(kept)
        self._settler.finish(dropped, "dropped")

    def _call(self, item: Item) -> str | Drop | Exception | None:
        try:
            return _NOT_CALLED if self._must_stop() else self._steps.run(item)
        except Exception as error:
            return error
