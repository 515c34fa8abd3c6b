"""The processor: drains the subscription into Firestore, and exits."""

import logging
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext

import msgspec

from ghtide.cloud.handling import Handler
from ghtide.cloud.hook_calls import HookCalls, Steps
from ghtide.cloud.pubsub import Delivery, Subscription
from ghtide.cloud.services import Services
from ghtide.cloud.settling import Settler
from ghtide.config import Settings
from ghtide.enrichment.api import enricher_for
from ghtide.events.types import CLOUD_TYPES
from ghtide.gcp import CloudError, exceptions
from ghtide.pipeline.hooks import Processor, hooks_for

log = logging.getLogger(__name__)

DEAD_LETTER_SUFFIX = "-dead-letters"
"""Added to the subscription's name, it names the subscription to Pub/Sub's dead-letter topic."""

_SECONDS = 40 * 60
_MESSAGES_A_PULL = 1000  # the most that Pub/Sub gives
_BATCHES_AT_ONCE = 4
_HOOK_THREADS = 8
_RETRY_PAUSES = (0.5, 2.0)
_JUDGE_AT = 100
"""Failed events that may be held before the hook is judged. Otherwise that waits for the end."""


class ProcessReport(msgspec.Struct):
    stored: int = 0
    duplicates: int = 0
    dropped: int = 0
    dead_lettered: int = 0
    drained: bool = False
    """False if the time budget or a signal ended the run."""


def process(
    settings: Settings, processor: Processor | None = None, stop: threading.Event | None = None
) -> ProcessReport:
    """Set `stop` to end early. Whatever is unfinished then goes back to the subscription."""
    hooks, event_filter = hooks_for(settings, processor), settings.filter(CLOUD_TYPES)
    hooks.warn_if_unreachable(event_filter)
    asking = enricher_for(settings, longest_pause=6 * settings.patience)
    with asking if settings.enrich_first else nullcontext() as enricher:
        run = _Run(
            Services(settings), Steps(enricher, event_filter, hooks), stop or threading.Event()
        )
        report = run.drain_both()
    if enricher and enricher.failure:
        log.warning("some events are stored as not enriched: %s", enricher.failure)
    return report


class _Run:
    def __init__(self, services: Services, steps: Steps, stop: threading.Event) -> None:
        self._services, self._steps, self._stop = services, steps, stop
        self._patience = services.settings.patience
        self._pull_seconds = min(max(self._patience / 2, 0.5), 5)
        self._deadline = time.monotonic() + (services.settings.time_budget or _SECONDS)
        self._failed = False

    def drain_both(self) -> ProcessReport:
        """What Pub/Sub gave up on, after 100 runs that failed, is given the same treatment."""
        services = self._services
        name = services.settings.pubsub_subscription_id
        path = f"projects/{services.project}/subscriptions/{name}"
        # Asked before any pull, so that an outage costs no message one of its attempts.
        services.state.check_format()
        with ThreadPoolExecutor(1) as meanwhile:
            has_given_up = meanwhile.submit(self._has_messages, path + DEAD_LETTER_SUFFIX)
            outcomes = self._drain(path)
        if has_given_up.result():
            outcomes += self._drain(path + DEAD_LETTER_SUFFIX)
        return ProcessReport(**outcomes, drained=not self._must_stop())

    def _must_stop(self) -> bool:
        return self._failed or self._stop.is_set() or time.monotonic() > self._deadline

    def _has_messages(self, path: str) -> bool:
        try:
            with Subscription(path, self._services.patience) as subscription:
                return bool(subscription.pull(1, self._pull_seconds))
        except CloudError as error:
            if isinstance(error.__cause__, exceptions.NotFound):
                return False
            raise

    def _drain(self, path: str) -> Counter[str]:
        services = self._services
        with (
            Subscription(path, services.patience) as subscription,
            ThreadPoolExecutor(_HOOK_THREADS) as hook_threads,
            ThreadPoolExecutor(_BATCHES_AT_ONCE) as threads,
        ):
            settler = Settler(services, subscription)
            calls = HookCalls(self._steps, services.events, settler, hook_threads, self._must_stop)
            batches = _Batches(Handler(services, settler, calls), settler, threads)
            try:
                self._pull_all(subscription, batches, calls)
                self._judge(batches, calls)
            except BaseException:
                self._failed = True
                raise
        return settler.outcomes

    def _pull_all(self, subscription: Subscription, batches: "_Batches", calls: HookCalls) -> None:
        last_message = time.monotonic()
        while not self._must_stop():
            batches.make_room()
            if len(calls.failures) >= _JUDGE_AT:
                self._judge(batches, calls)
            if deliveries := subscription.pull(_MESSAGES_A_PULL, self._pull_seconds):
                batches.start(deliveries)
                last_message = time.monotonic()
            elif (quiet := time.monotonic() - last_message) < self._patience:
                self._stop.wait(0.05)
            else:
                batches.finish()
                # A crashed run's leases take up to a minute to lapse.
                if quiet > 7 * self._patience or self._on_their_way() <= len(calls.failures):
                    return
                self._stop.wait(self._patience / 10)

    def _on_their_way(self) -> int:
        """The messages that, by the ledger, were published and have not arrived."""
        unsettled = self._services.hours.find(("settled", "==", False))
        return sum(max(record.published - record.finished, 0) for record in unsettled)

    def _judge(self, batches: "_Batches", calls: HookCalls) -> None:
        """Tries failed events again, and then gives up on them."""
        batches.finish()
        for pause in _RETRY_PAUSES:
            if calls.failures and not self._stop.wait(pause):
                calls.retry()
                batches.finish()
        if not self._must_stop():
            calls.give_up()
            batches.finish()


class _Batches:
    """The pulls that are being handled. Their errors come out of these calls."""

    def __init__(self, handler: Handler, settler: Settler, threads: Executor) -> None:
        self._handler, self._settler, self._threads = handler, settler, threads
        self._running: set[Future[None]] = set()

    def start(self, deliveries: list[Delivery]) -> None:
        self._running.add(self._threads.submit(self._handler.handle, deliveries))

    def make_room(self) -> None:
        self._reap(None if len(self._running) >= _BATCHES_AT_ONCE else 0)

    def finish(self) -> None:
        while self._running:
            self._reap(None)
        self._settler.acknowledge()

    def _reap(self, timeout: float | None) -> None:
        done, self._running = wait(self._running, timeout, FIRST_COMPLETED)
        for future in done:
            future.result()
