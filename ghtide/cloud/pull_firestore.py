"""Firestore as a source of `ghtide run`."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from ghtide.cloud.services import Services
from ghtide.config import FIRESTORE, Settings
from ghtide.events.decode import masked
from ghtide.events.filter import Filter
from ghtide.events.renames import follow
from ghtide.events.times import iso
from ghtide.pipeline.plan import Plan
from ghtide.sources.units import Unit
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.metadata import read_names
from ghtide.stores.lake.staging import Stager
from ghtide.stores.lake.writer import Writer
from ghtide.stores.ledger import Receipt
from ghtide.wording import counted

log = logging.getLogger(__name__)

_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)
_OVERLAP = timedelta(minutes=5)
"""A document is stamped when its write begins, so it can appear after one with a later stamp."""
_EVENTS_A_LOAD = 50_000


def units(settings: Settings) -> list[Unit]:
    source = f"firestore:{settings.project()}/{settings.firestore_database}"
    return [Unit(source, "events", None, FIRESTORE)]


def loads(plan: Plan, writer: Writer, settings: Settings, replay: bool) -> Iterator[Load]:
    services = Services(settings)
    source, began = plan.units[0].source, services.db.now()
    forgotten = services.state.forgotten()
    pulled = _BEGINNING if replay else _pulled_until(plan, source)
    # Hours first: one that is settled now has all its events among those read below.
    summaries = list(_hour_summaries(services, plan.event_filter, pulled, source))
    lapsed = services.events.lapsed_after(pulled)
    documents = services.events.stored_after(pulled - _OVERLAP)
    event_filter = follow(plan.event_filter, read_names(writer.lake.snapshot))

    more = True
    while more:
        batch, seen, private, until = writer.next_batch(), 0, 0, pulled
        stager = Stager(writer.folder, batch)
        for event, extra, stored_at, expire_at in islice(documents, _EVENTS_A_LOAD):
            seen += 1
            until = max(until, stored_at)
            if event and expire_at and expire_at <= began and stored_at > pulled:
                lapsed -= 1  # past its time, but not yet deleted
            if event and event.public is False and not event_filter.private_repos:
                private += 1
            elif event and event_filter.matches(event) and not forgotten.acted_in(event):
                if extra:
                    stager.extras[event.key] = extra
                stager.add([event if settings.keep_emails else masked(event)])
        parts, more = stager.finish(), seen == _EVENTS_A_LOAD
        receipt = Receipt(
            source=source,
            unit=f"events stored after {iso(pulled)}",
            state="done",
            read_at=began,
            span=(pulled, until if more else max(until, began - _OVERLAP)),
            seen=seen,
            private=private,
            kept=sum(part.events.rows for part in parts),
            role="cursor",
        )
        yield Load(receipt, plan.event_filter, batch, parts)
        pulled = until

    if lapsed > 0:
        log.warning(
            "%s expired in Firestore unread; pull more often than RETENTION_DAYS, and get these "
            "with 'ghtide run --from'",
            counted(lapsed, "event"),
        )
    for receipt, kept in summaries:
        if lapsed > 0 and receipt.read_at < began - timedelta(days=1):
            continue  # these hours may be among those that expired, so they stay unread
        yield Load(replace(receipt, read_at=began), kept, writer.next_batch())


def _pulled_until(plan: Plan, source: str) -> datetime:
    """The end of the unbroken chain of pulls that kept all that this one keeps."""
    enough, until = plan.ledger.including(plan.event_filter), _BEGINNING
    for receipt in plan.ledger.receipts:
        if (receipt.source, receipt.role, receipt.state) == (source, "cursor", "done"):
            assert receipt.span is not None
            if receipt.filter in enough and receipt.span[0] <= until:
                until = max(until, receipt.span[1])
    return until


def _hour_summaries(
    services: Services, event_filter: Filter, since: datetime, source: str
) -> Iterator[tuple[Receipt, Filter]]:
    """The cloud ledger's news, each with the filter that both it and this pull have honoured."""
    filters = services.state.filters()
    for record in services.hours.find(("updated_at", ">", since - _OVERLAP)):
        if not event_filter.spans(record.hour):
            continue
        if not record.settled and services.hours.pending(record.hour):
            continue
        mine = event_filter.at_any_time()
        for receipt in record.receipts():
            theirs = filters.get(receipt.filter, mine)
            theirs = replace(theirs, private_repos=theirs.private_repos and mine.private_repos)
            if receipt.state != "failed" and (mine.includes(theirs) or theirs.includes(mine)):
                both = theirs if mine.includes(theirs) else mine
                yield replace(receipt, source=source, role="summary"), both
