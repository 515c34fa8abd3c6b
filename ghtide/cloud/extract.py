"""The extractor: from BigQuery or archive files to Pub/Sub."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ghtide.cloud import SCHEDULED_SECONDS, within_limits
from ghtide.cloud.budget import Budget, BudgetError
from ghtide.cloud.extraction import Extraction, OutOfTime
from ghtide.cloud.from_files import AT_THE_MIRROR, Files
from ghtide.cloud.from_tables import Tables
from ghtide.cloud.position import move_to, stop_watching_old_hours
from ghtide.cloud.services import Services
from ghtide.cloud.summary import HourSummary
from ghtide.cloud.supplier import Supplier, Work
from ghtide.config import Settings
from ghtide.coverage import NO_MESSAGES
from ghtide.enrichment.api import can_poll
from ghtide.errors import GhtideError, TransientError, UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import DAY, HOUR, NO_MESSAGES_FROM, floor_hour, iso, now
from ghtide.pipeline.sites import Sites
from ghtide.sources.hours import archive_hours
from ghtide.stores.firestore.hours import HourRecord
from ghtide.stores.firestore.lease import lease
from ghtide.stores.firestore.state import Position
from ghtide.wording import counted

log = logging.getLogger(__name__)

MESSAGE_LIFETIME = 31 * DAY
"""The subscription's retention. A message that has not arrived by then never will."""
_OVERTIME = 120
"""Seconds past its deadline at which a run counts as stuck. Google then times its request out, but
leaves its threads running, so the lease has to end by itself."""


class ExtractReport(msgspec.Struct):
    hours: list[HourSummary]
    caught_up: bool
    """False if time ran out, and the next run has hours left to do."""
    polled: int = 0

    @property
    def published(self) -> int:
        return self.polled + sum(hour.published for hour in self.hours)


def extract(settings: Settings) -> ExtractReport:
    """Publishes a range as a backfill or, without one, the newest hour and whatever is lacking.

    It returns only when Pub/Sub has confirmed every message.
    """
    event_filter, services = within_limits(settings.cloud_filter()), Services(settings)
    start, end = settings.span()
    backfill = bool(start or end)
    seconds = settings.time_budget or (math.inf if backfill else SCHEDULED_SECONDS)
    deadline = time.monotonic() + seconds
    hours = archive_hours(start, end) if backfill else []

    name = "backfill" if backfill else "schedule"
    with lease(services.db, name, 6 * settings.patience, at_most=seconds + _OVERTIME) as lost:
        position = services.state.position()
        extraction = Extraction(
            services,
            position.names,
            Budget(services, applies=not backfill),
            must_stop=lambda: lost.is_set() or time.monotonic() > deadline,
        )
        filter = extraction.register(event_filter)
        if backfill:
            work = Work(hours[0], hours[-1] + HOUR, lambda _: filter, True, {})
            caught_up = _finishes(extraction, lambda: _supplier(extraction).supply(work))
        else:
            work = move_to(position, floor_hour(now()) - settings.hours_behind * HOUR, filter)
            services.state.save(position)  # so that a first run that dies is still caught up on
            try:
                caught_up = _follow(extraction, position, work, filter, deadline)
            finally:
                if not lost.is_set():
                    services.state.save(position)
    _warn(services, event_filter, work, caught_up)
    return ExtractReport(extraction.summaries, caught_up, extraction.polled)


def _follow(
    extraction: Extraction, position: Position, work: Work, filter: str, deadline: float
) -> bool:
    def steps() -> None:
        try:
            _poll(extraction, extraction.event_filter(filter), work, deadline)
            _supplier(extraction).supply(work)
        finally:
            expired = _settle(extraction)
        _republish(extraction, expired)

    position.paused = None
    try:
        caught_up = _finishes(extraction, steps)
    except BudgetError as error:
        position.paused = str(error)
        raise
    if caught_up:
        stop_watching_old_hours(position, work)
    return caught_up


def _poll(extraction: Extraction, event_filter: Filter, work: Work, deadline: float) -> None:
    """First, since a feed forgets and the archive does not, and for at most half of the time."""
    if can_poll(extraction.services.settings, event_filter):
        from ghtide.cloud.from_feeds import poll

        extraction.check_limits()
        try:
            poll(extraction, event_filter, work.end - HOUR, (deadline - time.monotonic()) / 2)
        except UsageError as error:  # a bad token must not keep the archive from being read
            log.error("%s", error)


def _finishes(extraction: Extraction, steps: Callable[[], None]) -> bool:
    """False if time runs out. However they end, what was published is recorded if it can be."""
    try:
        steps()
    except OutOfTime:
        extraction.checkpoint()
        return False
    except GhtideError:
        with suppress(TransientError):
            extraction.checkpoint()
        raise
    extraction.checkpoint()
    return True


def _supplier(extraction: Extraction, unit: str | None = None) -> Supplier:
    """For the source that is set or, given a unit that was read, for that kind of unit."""
    settings = extraction.services.settings
    source = settings.located_source("bigquery")
    if source == "firestore":
        raise UsageError(
            "the extractor cannot read 'firestore'; "
            "give 'bigquery', 'mirror', 'gharchive', a URL or a folder"
        )
    if unit.isdecimal() if unit else source == "bigquery":
        return Tables(extraction)
    if unit and unit.endswith(AT_THE_MIRROR):
        source = settings.mirror_url
    elif source == "bigquery" or (unit and source == settings.mirror_url):
        source = settings.gharchive_url
    return Files(extraction, Sites(source, settings.mirror_url))


def _settle(extraction: Extraction) -> list[HourRecord]:
    """Gives the hours that still lack messages which have expired."""
    ledger = extraction.services.hours
    unsettled = ledger.find(("settled", "==", False))
    ripe = (one for one in unsettled if one.finished >= one.published or _has_expired(one))
    return [record for record in ripe if not ledger.settle(record.hour) and _has_expired(record)]


def _has_expired(record: HourRecord) -> bool:
    return record.published_at is not None and record.published_at < now() - MESSAGE_LIFETIME


def _republish(extraction: Extraction, expired: list[HourRecord]) -> None:
    ledger = extraction.services.hours
    for record in expired:
        lost = ledger.pending(record.hour)
        log.warning(
            "%d messages of %s expired unprocessed; publishing them again",
            len(lost),
            iso(record.hour),
        )
        for done in record.passes.values():
            _supplier(extraction, done.unit).repeat(record.hour, done, lost)
        # Starts the wait anew, and puts right the count that repeating has lowered.
        extraction.services.db.merge(ledger.published(record.hour, [], record.published))


def _warn(services: Services, event_filter: Filter, work: Work, caught_up: bool) -> None:
    if event_filter.keywords and not event_filter.enriching and work.end > NO_MESSAGES_FROM:
        log.warning("%s", NO_MESSAGES)
    if count := services.dead_letters.count():
        waiting, facts = counted(count, "dead letter"), {"dead_letters": count}
        log.warning("%s waiting; see 'ghtide dead-letters'", waiting, extra={"facts": facts})
    if not caught_up:
        log.warning("time ran out before all hours were done; the next run goes on from here")
