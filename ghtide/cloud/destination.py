"""The cloud as a destination: events go to Pub/Sub, and receipts to the ledger in Firestore.

A message cannot be called back, so an event is published at once unless its hour's list of key
prefixes has it, and is added to that list only when Pub/Sub has confirmed it.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property

import msgspec
from msgspec.structs import replace

from ghtide.cloud import messages
from ghtide.cloud.limits import RunLimits
from ghtide.cloud.services import Services
from ghtide.coverage.hours import rows
from ghtide.events.event import Event
from ghtide.events.filter import Filter, Name, follow
from ghtide.events.releases import release_key
from ghtide.events.times import HOUR, floor_day, floor_hour, iso, now
from ghtide.prices import Usage
from ghtide.sources.base import BIGQUERY
from ghtide.sources.github.feeds import Bookmark, join_bookmarks
from ghtide.sources.github.polling import bookmark_of
from ghtide.sources.thin import NEIGHBOURS
from ghtide.sources.units import Unit
from ghtide.stores.base import FEED, ROUND, Erasure, ReadResult, Sink
from ghtide.stores.firestore import erasure
from ghtide.stores.firestore.hours import AT_THE_MIRROR, PART_OF, HourRecord, Pass, key_prefix
from ghtide.stores.ledger import Ledger, Receipt, State
from ghtide.wording import counted

log = logging.getLogger(__name__)

_CHECKPOINT_EVENTS = 20_000
_MOST_BAD_RECORDS = 1000

Published = Counter[datetime]
"""How many events a sink has published, by hour."""


@dataclass(frozen=True)
class HourSummary:
    """What a run of the extractor did with one hour."""

    hour: datetime
    state: State
    seen: int = 0
    published: int = 0
    bad: int = 0
    reason: str | None = None
    private: int = 0
    """The private events that were left out."""


@dataclass
class _OpenHour:
    prefixes: set[bytes]
    """The key prefixes of all that is published for the hour, confirmed or not."""
    unconfirmed: list[bytes] = field(default_factory=list)


class _FeedPosition(msgspec.Struct, frozen=True):
    since: datetime
    """The hour of the first poll. Version 0.1 cannot read a position without it."""
    bookmark: Bookmark | None = None
    polled_on: datetime | None = None
    """The day alone, so that a quiet feed costs one write a day."""


class CloudDestination:
    """The `Destination` of one run of the extractor. Hooks run later, in the processor."""

    is_costly = is_stuck = False

    def __init__(
        self, services: Services, limits: RunLimits, names: set[Name], mirror: str, may_poll: bool
    ) -> None:
        """It adds to `names`. With `may_poll`, an event may come by feed and by archive."""
        self._services, self._limits, self._names = services, limits, names
        self._mirror, self._may_poll = mirror, may_poll
        self.forgotten = services.state.forgotten()
        self.summaries: list[HourSummary] = []
        self.polled = 0
        """The number of events that were published from GitHub's feeds."""
        self._open: dict[datetime, _OpenHour] = {}
        self._recorded: set[datetime] = set()
        """Hours that are known to have a document in the ledger."""
        self._strays = cache(services.polls.strays)
        self._unconfirmed_strays: dict[datetime, list[bytes]] = defaultdict(list)
        self._positions: dict[str, _FeedPosition] = {}
        self._queued: list[tuple[ReadResult, Published]] = []
        self._is_republishing = False
        self._to_restore: dict[datetime, HourRecord] = {}
        """Hours to publish again, each with only the drops of hooks that have changed since."""

    @cached_property
    def filters(self) -> dict[str, Filter]:
        """The recorded filters, by id."""
        return self._services.state.filters()

    def register(self, event_filter: Filter) -> str:
        """Returns a filter's id, and records the filter if it is new."""
        masked = self.forgotten.mask(replace(event_filter, repo_ids=frozenset()))
        return self._services.state.register(masked, self.filters)

    def names(self) -> set[Name]:
        return self._names

    def restore_drops(self, first: datetime, last: datetime) -> None:
        """Makes the hours due from which hooks dropped events, if those hooks have changed."""
        hours, current, unchanged = self._services.hours, self._services.state.hooks_id(), 0
        for record in hours.find(("hour", ">=", first), ("hour", "<=", last)):
            former = {id: types for id, types in record.dropped.items() if id != current}
            # Until an hour is settled, the first copies' arrival would pass for the second's.
            if former and (record.settled or hours.settle(record.hour)):
                self._to_restore[record.hour] = replace(record, dropped=former)
            elif record.dropped:
                unchanged += 1
        if unchanged:
            log.info(
                "hooks dropped events of %s; to get them, change the hooks, let the processor "
                "run, and repeat this",
                counted(unchanged, "hour"),
            )

    def ledger(self, units: Iterable[Unit]) -> Ledger:
        """Reads one document for each hour among the units."""
        hourly = [(unit.hour, unit) for unit in units if unit.hour]
        records = self._services.hours.get({hour for hour, _ in hourly})
        self._recorded.update(records)
        receipts = [
            receipt
            for hour, unit in hourly
            if hour in records and hour not in self._to_restore
            for receipt in self._receipts_of(unit, records[hour])
        ]
        return Ledger(receipts, self.filters)

    def bookmarks(self, source: str, repos: Iterable[str]) -> Iterator[tuple[str, list[Receipt]]]:
        """Only a feed's last position is kept, and no rounds."""
        for repo, saved in self._services.polls.positions(one for one in repos if one != ROUND):
            if saved is None:
                yield repo, []
                continue
            self._positions[repo] = last = msgspec.json.decode(saved, type=_FeedPosition)
            position = msgspec.json.encode(last.bookmark or Bookmark()).decode()
            polled = Receipt(
                source=source, unit=FEED, state="done", read_at=last.polled_on or now()
            )
            yield repo, [replace(polled, subject=repo, position=position)]

    def has_kept(self, receipt: Receipt, event_filter: Filter) -> bool:
        """A changed filter applies only from now on, so nothing is polled again for it."""
        return True

    def open(self, unit: Unit, live: bool, for_worker: bool) -> Sink[Published]:
        self._limits.check()
        return _PublishingSink(lambda events, live_from: self._take(unit, live, events, live_from))

    def discard(self, staged: Published) -> None:
        """What is published cannot be called back."""

    def add(self, results: list[tuple[ReadResult, Published]]) -> list[Receipt]:
        for result, _ in results:
            self._set_aside(result)
            if result.receipt.unit == FEED:
                self._limits.spend(Usage(polls=len(result.dependents)))
            # The position is one document, so it holds no names for an owner's entry.
            watched = follow(result.event_filter, result.names)
            self._names.update(
                name
                for name in result.names
                if name.repo in watched.repos or name.repo_id in watched.repo_ids
            )
        self._queued += results
        return [result.receipt for result, _ in results]

    def is_commit_due(self) -> bool:
        """Polls are committed together, since each commit adds a document that later runs read."""
        return any(result.receipt.unit != FEED for result, _ in self._queued)

    def commit(self) -> list[Receipt]:
        self._checkpoint()
        queued, self._queued = self._queued, []
        self._save_polls([result for result, _ in queued if result.receipt.unit == FEED])
        receipts = []
        for result, published in queued:
            if result.receipt.unit != FEED:
                self._close_hours(result, published)
                receipts.append(result.receipt)
        return receipts

    def forget(self, login: str) -> Erasure:
        return erasure.forget(self._services.db, login)

    @contextmanager
    def republishing(self, hour: datetime, prefixes: set[bytes]) -> Iterator[None]:
        """Lets the block publish these events of the hour again, without recording a pass."""
        self._open[hour] = _OpenHour(self._services.hours.key_prefixes(hour) - prefixes)
        self._is_republishing = True
        try:
            yield
        finally:
            self._is_republishing = False

    def _receipts_of(self, unit: Unit, record: HourRecord) -> Iterator[Receipt]:
        name, read_at = self._pass_name(unit.source, unit.name), record.published_at or record.hour
        blank = Receipt(
            source=unit.source, unit=unit.name, state="missing", read_at=read_at, hour=record.hour
        )
        yield blank  # any document stops the hour from being recorded as missing again
        for state, recorded_as in (("failed", PART_OF + name), ("done", name)):
            for one in (one for one in record.passes.values() if one.unit == recorded_as):
                version = str(one.rows) if one.is_of_table else one.version
                if state == "done":  # a pass of version 0.1 does not say which copy it read
                    version = version or unit.version
                counts = {"seen": one.rows, "private": one.private}
                yield replace(blank, state=state, filter=one.filter, version=version, **counts)

    def _pass_name(self, source: str, unit: str) -> str:
        if source == BIGQUERY:
            return unit.partition(" ")[0]  # the table's name, without the hour's
        return unit + AT_THE_MIRROR if source == self._mirror else unit

    def _take(
        self, unit: Unit, live: bool, events: list[Event], live_from: datetime | None
    ) -> Published:
        """A file's events count under its hour, and all others under the hour of their date."""
        groups: dict[tuple[datetime, bool], list[Event]] = defaultdict(list)
        hour_of = cache(floor_hour)
        for event in events:
            is_backfill = not live or (live_from is not None and event.created_at < live_from)
            groups[unit.hour or hour_of(event.created_at), is_backfill].append(event)
        if unit.name == FEED:
            for hour in self._unrecorded({hour for hour, _ in groups}):
                self._record_as_missing(hour, "so far it was only polled")
                self._open.setdefault(hour, _OpenHour(set()))
        published = Published()
        for (hour, is_backfill), some in groups.items():
            if self._may_poll and not (unit.hour or self._is_republishing):
                some = [one for one in some if key_prefix(one.key) not in self._strays(hour)]
            published[hour] += self._publish(hour, some, is_backfill)
        if unit.name == FEED:
            self.polled += published.total()
        if self._limits.unrecorded.events >= _CHECKPOINT_EVENTS:
            self._checkpoint()
        self._limits.check()
        return published

    def _unrecorded(self, hours: set[datetime]) -> set[datetime]:
        """Returns those of the hours that have no document in the ledger."""
        self._recorded.update(self._services.hours.get(hours - self._recorded))
        return hours - self._recorded

    def _record_as_missing(self, hour: datetime, reason: str) -> None:
        self._services.hours.record_state(hour, "missing", reason)
        self._recorded.add(hour)

    def _publish(self, hour: datetime, events: list[Event], is_backfill: bool) -> int:
        services, opened = self._services, self._opened(hour)
        attributes, count, size = messages.attributes_for(hour, is_backfill), 0, 0
        restoring = self._to_restore.get(hour)
        dropped = set().union(*restoring.dropped.values()) if restoring else set()
        for event in events:
            prefix = key_prefix(event.key)
            is_repeat = prefix in opened.prefixes and event.type not in dropped
            if is_repeat or self._is_left_out(event):
                continue
            # A poll goes by an event's date, and an archive file by when it caught the event.
            own_hour = floor_hour(event.created_at) if self._may_poll else hour
            is_stray = own_hour != hour and not self._is_republishing
            if is_stray and prefix in self._opened(own_hour).prefixes:
                continue
            size += messages.publish(services.topic, services.db, event, attributes)
            opened.prefixes.add(prefix)
            opened.unconfirmed.append(prefix)
            if is_stray:
                self._unconfirmed_strays[own_hour].append(prefix)
            count += 1
        self._limits.spend(Usage(count, size))
        return count

    def _opened(self, hour: datetime) -> _OpenHour:
        if hour not in self._open:
            self._open[hour] = _OpenHour(self._services.hours.key_prefixes(hour))
        return self._open[hour]

    def _is_left_out(self, event: Event) -> bool:
        if self.forgotten.acted_in(event):
            return True
        made = release_key(event) if self._may_poll else None
        return made is not None and self._services.polls.has_twin(event.key, made)

    def _checkpoint(self) -> None:
        """Waits for Pub/Sub to confirm what was published, and then records it."""
        services = self._services
        services.topic.confirm()
        with self._limits.recording() as documents:
            for hour, opened in self._open.items():
                if opened.unconfirmed:
                    total = len(opened.prefixes)
                    documents |= services.hours.published(hour, opened.unconfirmed, total)
            for hour, prefixes in self._unconfirmed_strays.items():
                documents |= services.polls.recording_strays(hour, prefixes)
            services.db.merge(documents)
        self._unconfirmed_strays.clear()
        for opened in self._open.values():
            opened.unconfirmed = []

    def _set_aside(self, result: ReadResult) -> None:
        unit = "a feed" if result.receipt.unit == FEED else result.receipt.unit
        for reason, text in result.bad[:_MOST_BAD_RECORDS]:
            if not self.forgotten.mentioned_in(text):
                reason = f"a bad record in {unit}: {reason}"
                self._services.dead_letters.add(None, text.encode(), {}, reason)

    def _save_polls(self, results: list[ReadResult]) -> None:
        """A failed poll is only logged: the archive has yet to be read, and the feed can wait."""
        moved = {}
        for receipt in (receipt for result in results for receipt, _ in result.dependents):
            repo = receipt.subject or ""
            if receipt.state == "failed":
                log.error("polling %s failed: %s", repo, receipt.reason)
            elif receipt.state == "done":
                last = self._positions.get(repo) or _FeedPosition(floor_hour(receipt.read_at))
                newer = [bookmark_of(receipt)] if receipt.position else []
                bookmark = join_bookmarks(filter(None, [*newer, last.bookmark]))
                position = _FeedPosition(last.since, bookmark, floor_day(receipt.read_at))
                if position != last:
                    moved[repo] = msgspec.json.encode(position).decode()
        self._services.polls.save(moved)
        if private := sum(result.receipt.private for result in results):
            log.info("polling left out %s", counted(private, "private event"))

    def _close_hours(self, result: ReadResult, published: Published) -> None:
        """Records a file's hour, or the hours of a table's scan, newest first."""
        pairs = [(result.receipt, result.event_filter), *result.dependents]
        by_hour = {receipt.hour: (receipt, used) for receipt, used in pairs if receipt.hour}
        missing = {hour for hour, (receipt, _) in by_hour.items() if receipt.state == "missing"}
        unrecorded = self._unrecorded(missing)
        bad, private = result.receipt.bad, result.receipt.private
        for hour in sorted((by_hour.keys() - missing) | unrecorded, reverse=True):
            receipt, event_filter = by_hour[hour]
            self._open.pop(hour, None)
            if hour in missing:
                reason = receipt.reason or "there is no file"
                self._record_as_missing(hour, reason)
                self._report(HourSummary(hour, "missing", reason=reason))
                continue
            if not self._is_republishing:
                self._record_pass(hour, receipt, event_filter, bad)
            counts = receipt.seen, published[hour], bad
            self._report(HourSummary(hour, receipt.state, *counts, receipt.reason, private))
            bad = private = 0  # such a row is counted once, under the scan's newest hour

    def _record_pass(
        self, hour: datetime, receipt: Receipt, event_filter: Filter, bad: int
    ) -> None:
        name = self._pass_name(receipt.source, receipt.unit)
        name = name if receipt.state == "done" else PART_OF + name
        done = Pass(name, self.register(event_filter), receipt.seen, backfill=not receipt.live)
        done = replace(done, types=receipt.types, version=receipt.version, private=receipt.private)
        self._services.hours.record_state(hour, receipt.state, receipt.reason, done, bad)
        self._recorded.add(hour)
        restoring = self._to_restore.get(hour)
        if restoring and receipt.state == "done":
            # Drops are not recorded by pass, so they stand until every pass has been repeated.
            left = {id: one for id, one in restoring.passes.items() if not self._repeats(done, one)}
            self._to_restore[hour] = replace(restoring, passes=left)
            if not left:
                self._services.hours.clear_drops(hour, self._to_restore.pop(hour).dropped)

    def _repeats(self, new: Pass, old: Pass) -> bool:
        has_same_rows = new.unit == old.unit.removeprefix(PART_OF)
        return has_same_rows and self.filters[new.filter].includes(self.filters[old.filter])

    def _report(self, summary: HourSummary) -> None:
        """Logs the one line of an hour that the ledger has recorded."""
        self.summaries.append(summary)
        hour, state = summary.hour, summary.state
        thin, why = self._judge(hour) if state == "done" else (False, None)
        counts = {"seen": summary.seen, "published": summary.published, "bad": summary.bad}
        if summary.private:
            counts["private"] = summary.private
        words = summary.reason or ", ".join(f"{count:,} {name}" for name, count in counts.items())
        if why:
            words += f"; {why}"
        facts = {"hour": iso(hour), "state": state, "thin": thin, **counts}
        level = logging.ERROR if state == "failed" else logging.INFO
        label = "thin" if thin else state
        log.log(level, "%s %s: %s", iso(hour), label, words, extra={"facts": facts})

    def _judge(self, hour: datetime) -> tuple[bool, str | None]:
        """Returns whether the hour is thin and why, as `ghtide status` would say now."""
        steps = range(-NEIGHBOURS, NEIGHBOURS + 1)
        near = self._services.hours.get([hour + step * HOUR for step in steps])
        judged = rows(receipt for record in near.values() for receipt in record.receipts())
        return next((row.thin, row.reason) for row in judged if row.hour == hour)


class _PublishingSink:
    def __init__(self, publish: Callable[[list[Event], datetime | None], Published]) -> None:
        self._publish, self._published = publish, Published()

    def add(
        self,
        events: list[Event],
        extras: dict[str, str] | None = None,
        live_from: datetime | None = None,
    ) -> None:
        self._published += self._publish(events, live_from)

    def retract(self) -> None:
        """What is published cannot be called back."""

    def finish(self) -> Published:
        published, self._published = self._published, Published()
        return published
