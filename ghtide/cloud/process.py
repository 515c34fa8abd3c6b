"""The cloud processor: drains the subscription into Firestore, and exits."""

import logging
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext

import msgspec

from ghtide.bootstrap import cloud_services, enricher_for
from ghtide.cloud.handling import Acknowledger, Handler, HookCounts, Rules
from ghtide.cloud.pubsub import Delivery, Subscription
from ghtide.cloud.services import Services
from ghtide.config import Settings, Timeouts
from ghtide.events.types import CLOUD_TYPES
from ghtide.gcp import CloudError, exceptions
from ghtide.pipeline.hooks import Processor, hooks_for
from ghtide.pipeline.transform import ATTEMPTS, Transform
from ghtide.wording import counted

log = logging.getLogger(__name__)

DEAD_LETTER_SUFFIX = "-dead-letters"
"""Added to the subscription's name, it names the subscription to Pub/Sub's dead-letter topic."""

_DEFAULT_SECONDS = 40 * 60
_MESSAGES_A_PULL = 1000  # the most that Pub/Sub gives
_BATCHES_AT_ONCE = 4
_HOOK_THREADS = 8
_RETRY_PAUSES = [0.5 * 4**retry for retry in range(ATTEMPTS - 1)]
_MOST_FAILED = 100
"""So many failed events are tried again at once. Fewer wait for the end of the run."""
_MOST_HELD = 5000
"""A run ends when it holds this many pushes that its keywords cannot judge."""


class ProcessReport(msgspec.Struct):
    """How many events a run of the processor finished, by what became of them."""

    stored: int = 0
    duplicates: int = 0
    dropped: int = 0
    dead_lettered: int = 0
    drained: bool = False
    """False if the time budget, a signal or GitHub's API left messages in the subscription."""


def process(
    settings: Settings, processor: Processor | None = None, stop: threading.Event | None = None
) -> ProcessReport:
    """Drains the subscription through the hooks into Firestore.

    Set `stop` to end early. Whatever is unfinished then goes back to the subscription.
    """
    hooks, event_filter = hooks_for(settings, processor), settings.filter(CLOUD_TYPES)
    hooks.warn_if_unreachable(event_filter)
    timeouts = settings.timeouts()
    api = enricher_for(settings, longest_pause=timeouts.enrich_quota)
    with api if settings.enrich_first else nullcontext() as enricher:
        rules = Rules(Transform(hooks, enricher), event_filter, settings.keep_emails)
        seconds = settings.time_budget or _DEFAULT_SECONDS
        run = _Run(cloud_services(settings), rules, timeouts, seconds, stop or threading.Event())
        report = run.drain_both(settings.pubsub_subscription_id)
    if enricher and run.undecided:
        cause = enricher.failure or "the API knows none of the repositories; check GITHUB_API_URL"
        pushes = counted(run.undecided, "push event")
        log.warning("%s could not be enriched, and will be delivered again: %s", pushes, cause)
    elif enricher and enricher.failure:
        log.warning("some events are stored as not enriched: %s", enricher.failure)
    return report


class _Run:
    def __init__(
        self,
        services: Services,
        rules: Rules,
        timeouts: Timeouts,
        seconds: float,
        stop: threading.Event,
    ) -> None:
        self._services, self._rules, self._timeouts, self._stop = services, rules, timeouts, stop
        self._pull_seconds = min(max(timeouts.idle / 2, 0.5), 5)
        self._deadline = time.monotonic() + seconds
        self._failed = False
        self._counts = HookCounts(Counter(), Counter())
        self.undecided = 0
        """The pushes that went back to the subscription because keywords could not judge them."""

    def drain_both(self, subscription: str) -> ProcessReport:
        """Drains the subscription, and then what Pub/Sub gave up on after 100 deliveries."""
        path = f"projects/{self._services.project}/subscriptions/{subscription}"
        # Asked before any pull, so that an outage costs no message one of its attempts.
        self._services.state.record_hooks(self._rules.transform.hooks.id)
        with ThreadPoolExecutor(1) as meanwhile:
            has_given_up = meanwhile.submit(self._has_messages, path + DEAD_LETTER_SUFFIX)
            outcomes = self._drain(path)
        if has_given_up.result():
            outcomes += self._drain(path + DEAD_LETTER_SUFFIX)
        return ProcessReport(**outcomes, drained=not (self._must_stop() or self.undecided))

    def _must_stop(self) -> bool:
        return self._failed or self._stop.is_set() or time.monotonic() > self._deadline

    def _has_messages(self, path: str) -> bool:
        try:
            with Subscription(path, self._timeouts.retry) as subscription:
                return bool(subscription.pull(1, self._pull_seconds))
        except CloudError as error:
            if isinstance(error.__cause__, exceptions.NotFound):
                return False
            raise

    def _drain(self, path: str) -> Counter[str]:
        with (
            Subscription(path, self._timeouts.retry) as subscription,
            ThreadPoolExecutor(_HOOK_THREADS) as hook_threads,
            ThreadPoolExecutor(_BATCHES_AT_ONCE) as threads,
        ):
            acks = Acknowledger(self._services, subscription)
            handler = Handler(
                self._services, self._rules, acks, hook_threads, self._must_stop, self._counts
            )
            batches = _Batches(handler, acks, threads)
            try:
                self._pull_all(subscription, batches, handler)
                self._retry_held(batches, handler)
            except BaseException:
                self._failed = True
                raise
        self.undecided += handler.held - handler.failed
        return acks.outcomes

    def _pull_all(self, subscription: Subscription, batches: "_Batches", handler: Handler) -> None:
        timeouts, last_message = self._timeouts, time.monotonic()
        while not self._must_stop():
            batches.make_room()
            if handler.failed >= _MOST_FAILED:
                self._retry_held(batches, handler)
            if handler.held >= _MOST_HELD:
                return
            deliveries = subscription.pull(_MESSAGES_A_PULL, self._pull_seconds)
            quiet = time.monotonic() - last_message
            if deliveries:
                batches.start(deliveries)
                last_message = time.monotonic()
            elif quiet < timeouts.idle:
                self._stop.wait(0.05)
            else:
                batches.finish()
                if quiet > timeouts.redelivery or self._on_their_way() <= handler.held:
                    return
                self._stop.wait(timeouts.idle / 10)

    def _on_their_way(self) -> int:
        """How many messages, by the ledger, were published and are not finished."""
        unsettled = self._services.hours.find(("settled", "==", False))
        return sum(max(record.published - record.finished, 0) for record in unsettled)

    def _retry_held(self, batches: "_Batches", handler: Handler) -> None:
        """Tries the held events again, and then gives up on those whose hook still raises."""
        batches.finish()
        for pause in _RETRY_PAUSES:
            if handler.held and not self._stop.wait(pause if handler.failed else 0):
                handler.retry()
                batches.finish()
        if not self._must_stop():
            handler.give_up()
            batches.finish()


class _Batches:
    """The pulls that are being handled. Their errors come out of these calls."""

    def __init__(self, handler: Handler, acks: Acknowledger, threads: Executor) -> None:
        self._handler, self._acks, self._threads = handler, acks, threads
        self._running: set[Future[None]] = set()

    def start(self, deliveries: list[Delivery]) -> None:
        self._running.add(self._threads.submit(self._handler.handle, deliveries))

    def make_room(self) -> None:
        self._reap(None if len(self._running) >= _BATCHES_AT_ONCE else 0)

    def finish(self) -> None:
        while self._running:
            self._reap(None)
        self._acks.flush()

    def _reap(self, timeout: float | None) -> None:
        done, self._running = wait(self._running, timeout, FIRST_COMPLETED)
        for future in done:
            future.result()
