"""Plans a run into the lake: a range, or the new hours and then all that is still missing."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ghtide.coverage.following import (
    FOLLOWING,
    RECHECK,
    describe_missing,
    following_cursors,
    following_start,
    missing_hours,
    why_missing,
)
from ghtide.coverage.messages import NO_MESSAGES, lacks_messages
from ghtide.coverage.model import coverage, settled_hours
from ghtide.coverage.readings import group_readings, hours_cut
from ghtide.errors import TransientError
from ghtide.events.filter import Filter
from ghtide.events.times import DAY, HOUR, floor_hour, iso, now
from ghtide.intervals import HOUR_SECONDS, Intervals, seconds
from ghtide.io.retries import retry
from ghtide.pipeline.planner import EAGER_LOOKS, Request, due_units
from ghtide.sources.archive import MIRROR_FROM, ArchiveSource
from ghtide.sources.base import Source
from ghtide.sources.download import is_replaced
from ghtide.sources.hours import DOUBLED_HOURS, archive_hours, latest_hour
from ghtide.sources.thin import NEIGHBOURS
from ghtide.sources.units import Unit, is_url
from ghtide.stores.ledger import Ledger, Receipt
from ghtide.wording import counted, size

log = logging.getLogger(__name__)

_LATEST_NEWS = 31 * DAY
"""Hooks see an hour that is older than this as a backfill, however it comes to be read."""
_RECHECKS_AT_ONCE = 8


class Rechecks:
    """Asks a site whether it has replaced hours that were read, each given with its receipt."""

    def __init__(self, hours: Iterable[tuple[Unit, Receipt]] = ()) -> None:
        self._hours = iter(hours)
        self.asked = 0
        self.replaced: list[Unit] = []
        self.error: TransientError | None = None

    def ask(self) -> list[Unit]:
        """Makes a conditional request for each hour, and returns those that were replaced."""
        with ThreadPoolExecutor(_RECHECKS_AT_ONCE) as pool:
            # In slices, so that Ctrl-C does not wait for years of hours.
            while not self.error and (some := list(islice(self._hours, 8 * _RECHECKS_AT_ONCE))):
                self.asked += len(some)
                self.replaced += filter(None, pool.map(self._if_replaced, some))
        if self.error:
            log.warning("cannot ask whether hours that were read are replaced: %s", self.error)
        if self.replaced:
            log.info("the source has replaced %s", counted(len(self.replaced), "hour"))
        return self.replaced

    def _if_replaced(self, hour: tuple[Unit, Receipt]) -> Unit | None:
        unit, receipt = hour
        if self.error or not unit.location:
            return None
        try:
            return unit if retry(partial(is_replaced, unit.location, receipt), attempts=2) else None
        except TransientError as error:
            self.error = error
            return None


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What a run will read, and what it has to record besides."""

    source: str
    request: Request
    ledger: Ledger
    began: datetime
    start: datetime | None
    end: datetime | None
    units: list[Unit]
    """What is due, in the order of reading."""
    skipped: int = 0
    """How many of the hours or files that were asked for are not due."""
    names_sites: bool = False
    """The units may come from two sites, so `describe` tells them apart."""
    new_from: datetime | None = None
    """When following, the first hour that is new. Earlier ones are a backfill."""
    followed: Intervals = Intervals()
    """The hours that the lake is meant to have, if the run has no end."""
    opening: Receipt | None = None
    """A cursor to commit before reading, so that even an interrupted run sets where to follow."""
    rechecks: Rechecks = msgspec.field(default_factory=Rechecks)

    @property
    def event_filter(self) -> Filter:
        """The run's filter, with the range that was asked for."""
        return self.request.event_filter

    @property
    def live(self) -> bool:
        """Whether the run follows a site, rather than reading a range."""
        return self.request.live

    @property
    def bytes(self) -> int:
        """About how much there is to read."""
        return sum(unit.size for unit in self.units)

    def is_older(self, hour: datetime | None) -> bool:
        """Whether following has gone back for this hour."""
        return bool(hour and self.new_from and hour < self.new_from)

    def is_live(self, unit: Unit) -> bool:
        """Whether hooks see the unit as news: it is a new hour, or was one that came late."""
        if not (self.live and unit.hour and unit.hour > self.began - _LATEST_NEWS):
            return False
        if not self.is_older(unit.hour):
            return True
        history = self.ledger.history(unit.source, unit.name)
        was_awaited = any(one.live and one.state != "done" for one in history)
        return was_awaited or (unit in self.rechecks.replaced and history[-1].live)

    def tracker(self) -> "Tracker":
        """Starts counting a run's progress through the plan."""
        return Tracker(self)

    def replaced(self) -> list[Unit]:
        """Asks the site about hours that were read before, and returns those to read again."""
        return self.rechecks.ask()

    def closing(self, receipts: Iterable[Receipt]) -> Receipt | None:
        """The cursor to commit once `replaced` and the reading of its units have gone well."""
        read = {
            receipt.unit for receipt in receipts if receipt.state != "failed" or receipt.version
        }
        is_whole = all(unit.name in read for unit in self.rechecks.replaced)
        if self.live and self.rechecks.asked and is_whole and not self.rechecks.error:
            return _cursor(self, RECHECK)
        return None

    def describe(self) -> str:
        """The plan in one line."""
        keeping = f"keeping {self.event_filter.describe()}"
        if self.source == "firestore":
            return f"what is new in {self.units[0].source}; {keeping}"
        other = "table" if self.source == "bigquery" else "file"
        by_source: dict[str, list[Unit]] = defaultdict(list)
        for unit in self.units:
            by_source[unit.source if self.names_sites else self.source].append(unit)
        due = " and ".join(f"{_amounts(units, other)} from {at}" for at, units in by_source.items())
        span = f"{iso(self.start)} to {iso(self.end)} (UTC): " if self.start and self.end else ""
        facts = [span + (due or f"nothing from {self.source}")]
        if self.units:
            amount = size(self.bytes)
            facts.append(f"about {amount} to download" if is_url(self.source) else amount)
        older = sum(unit.size for unit in self.units if self.is_older(unit.hour))
        if older > self.request.backfill_bytes:
            facts.append(f"stopping after {size(int(self.request.backfill_bytes))} of older hours")
        if self.skipped:
            facts.append(f"{self.skipped:,} already read")
        return f"{', '.join(facts)}; {keeping}"


class Tracker:
    """Counts the hours and files that a run has read, and says when it has gone back enough."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._pending = Counter(map(_item, plan.units))
        self._finished: set[object] = set()
        self._older_bytes = 0
        self._has_stopped = False
        self.done, self.total = 0, len(self._pending)
        """An hour is done once all its files are; one that failed never is."""

    def add(self, receipts: Iterable[Receipt]) -> None:
        """Takes note of readings."""
        for receipt in receipts:
            if self._plan.is_older(receipt.hour):
                self._older_bytes += receipt.downloaded
            item = receipt.hour or (receipt.source, receipt.unit)
            is_new = (item, receipt.unit) not in self._finished and self._pending[item] > 0
            if is_new and receipt.state != "failed" and receipt.role != "summary":
                self._finished.add((item, receipt.unit))
                self._pending[item] -= 1
                self.done += not self._pending[item]

    def should_stop(self, unit: Unit) -> bool:
        """Whether the unit is an older hour, and the run has downloaded its share of those."""
        limit = self._plan.request.backfill_bytes
        if not self._plan.is_older(unit.hour) or self._older_bytes < limit:
            return False
        if not self._has_stopped:
            log.info("stopping after %s of older hours (--backfill-gb)", size(self._older_bytes))
            self._has_stopped = True
        return True


def _item(unit: Unit) -> object:
    """What users count: an hour, however many files it has, or any other file."""
    return unit.hour or (unit.source, unit.name)


def _amounts(units: list[Unit], other: str) -> str:
    items = dict.fromkeys(map(_item, units))
    kinds = Counter("hour" if isinstance(item, datetime) else other for item in items)
    return " and ".join(counted(number, kind) for kind, number in kinds.items())


def _cursor(plan: Plan, name: str) -> Receipt:
    return Receipt(source=plan.source, unit=name, state="done", read_at=plan.began, role="cursor")


def make_plan(source: Source, ledger: Ledger, request: Request, name: str = "") -> Plan:
    """Plans a run. It changes nothing and downloads nothing."""
    start, end = request.event_filter.start, request.event_filter.end
    draft = Plan(
        source=name, request=request, ledger=ledger, began=now(), start=start, end=end, units=[]
    )
    if not isinstance(source, ArchiveSource):
        return _with_units(draft, source.units(None))
    is_following = source.is_site and not (start or end)
    request = replace(request, live=is_following, equivalent=source.equivalent)
    draft = replace(draft, source=source.name, request=request, names_sites=source.prefers_mirror)
    if is_following:
        return _follow(_with_start(draft, source), source)

    if source.is_site:
        plan = _range(draft, source)
        return plan if end else _with_start(plan, source)
    units = source.units_between(start, end)
    plan = _with_units(draft, units)
    if request.recheck and is_url(source.location) and plan.skipped:
        return replace(plan, rechecks=Rechecks(_read_before(plan, ledger, units)))
    return plan


def _with_units(draft: Plan, units: list[Unit]) -> Plan:
    """Plans for units that a source has listed, such as a folder's files."""
    if draft.request.not_before:
        first = floor_hour(draft.request.not_before)
        units = [unit for unit in units if not unit.hour or unit.hour >= first]
    due = due_units(units, draft.ledger, draft.request)
    hours = [unit.hour for unit in units if unit.hour]
    if hours:
        draft = replace(draft, start=min(hours), end=max(hours) + HOUR)
    return replace(draft, units=due, skipped=len(set(map(_item, units)) - set(map(_item, due))))


def _with_hours(draft: Plan, source: ArchiveSource, wanted: Intervals, known: Intervals) -> Plan:
    """Plans for a site's hours: those that are wanted, minus those that are known."""
    wanted = (wanted & Intervals.between(draft.request.not_before, None)).whole_hours()
    unknown = wanted if draft.request.replay else wanted - known
    due = due_units(source.units(unknown.hours()), draft.ledger.during(unknown), draft.request)
    for start, end in wanted.hull().times():
        draft = replace(draft, start=start, end=end)
    due_hours = Intervals.of_hours(unit.hour for unit in due if unit.hour)
    return replace(draft, units=due, skipped=(wanted - due_hours).count_hours())


def _range(draft: Plan, source: ArchiveSource) -> Plan:
    """The hours of a range that this site has not given in full, whatever other sources have."""
    ledger, request = draft.ledger, draft.request
    hours = archive_hours(draft.start, draft.end)
    wanted = Intervals.between(hours[0], hours[-1] + HOUR)
    own = Ledger([one for one in ledger.receipts if one.source == source.name], ledger.filters)
    # Where an hour has two files, or another site is preferred, each file is judged by itself.
    known = settled_hours(own, request.recorded_filter, request.hooks)
    known -= Intervals.of_hours(DOUBLED_HOURS)
    if source.prefers_mirror:
        known -= Intervals.between(MIRROR_FROM, None)
    plan = _with_hours(draft, source, wanted, known)
    if not request.recheck:
        return plan
    return replace(plan, rechecks=Rechecks(_hours_read_before(plan, source, wanted)))


def _with_start(plan: Plan, source: ArchiveSource) -> Plan:
    """Adds the hours that are followed, and a cursor if this run moves their start or is new."""
    ledger, request, newest = plan.ledger, plan.request, latest_hour()
    recorded = following_start(ledger)
    as_wide = ledger.including(request.recorded_filter.at_any_time())
    is_new = not any(cursor.filter in as_wide for cursor in following_cursors(ledger))
    if plan.live:
        start = recorded or newest
        new_from = _first_new_hour(ledger, as_wide, start)
        plan = replace(plan, new_from=min(new_from, newest) if is_new else new_from)
    else:
        start = min(filter(None, (recorded, plan.start)), default=newest)

    if is_new or start != recorded:
        older = start, plan.new_from or newest + HOUR
        plan = replace(plan, opening=replace(_cursor(plan, FOLLOWING), span=older))
    limits = (start, source.first_hour, request.not_before, request.retained_from)
    first = floor_hour(max(filter(None, limits)))
    return replace(plan, followed=Intervals.between(first, newest + HOUR))


def _first_new_hour(ledger: Ledger, as_wide: set[str], start: datetime) -> datetime:
    """The hour after the last that these filters have reached, or else that any filter has."""
    reached = [(one.filter, one.span[1]) for one in following_cursors(ledger) if one.span]
    for reading, hours in group_readings(ledger).items():
        reached += [(reading.filter, end) for _, end in hours.hull().times() if end > start]
    own = [end for used, end in reached if used in as_wide]
    return max(own or [end for _, end in reached] or [start])


def _follow(draft: Plan, source: ArchiveSource) -> Plan:
    """The new hours, and then the older ones that are missing, each oldest first."""
    ledger, request = draft.ledger, draft.request
    assert draft.new_from is not None
    wanted = missing_hours(ledger, request.recorded_filter, request.hooks, draft.followed)
    wanted |= _fruitless_hours(draft, source)
    # Sites differ in the hour that they file an event under, so a change of site overlaps by one.
    wanted |= (draft.followed - hours_cut(ledger)) & Intervals.of_hours([draft.new_from - HOUR])
    if request.replay:
        wanted |= _last_hours_read(draft)
    plan = _with_hours(draft, source, wanted, known=Intervals())
    units = sorted(plan.units, key=lambda unit: plan.is_older(unit.hour))
    start = min((unit.hour for unit in units if unit.hour), default=plan.start)
    plan = replace(plan, units=units, start=start)
    return replace(plan, rechecks=Rechecks(_due_rechecks(plan, source)))


def _fruitless_hours(plan: Plan, source: ArchiveSource) -> Intervals:
    """The hours that were missing or failed at this source, even if a range asked for them."""
    own = source.equivalent or {source.name}
    readings = group_readings(plan.ledger)
    tried = Intervals.union(hours for one, hours in readings.items() if one.state != "done")
    ledger = plan.ledger.during(tried)
    fruitless = {
        receipt.hour
        for receipt in ledger.receipts
        if receipt.hour and receipt.source in own
        if all(one.state != "done" for one in ledger.history(receipt.source, receipt.unit))
    }
    cut_until = [retention.until for retention in plan.ledger.retentions]
    earliest = max(filter(None, (source.first_hour, plan.request.retained_from, *cut_until)))
    return Intervals.of_hours(hour for hour in fruitless if hour >= floor_hour(earliest))


def _last_hours_read(plan: Plan) -> Intervals:
    """The hours of the last run that followed, which is what a replay without a range repeats."""
    live = [receipt for receipt in plan.ledger.receipts if receipt.live]
    last_run = max((receipt.read_at for receipt in live), default=None)
    hours = (one.hour for one in live if one.hour and one.read_at == last_run)
    return plan.followed & Intervals.of_hours(hours)


def _hours_read_before(
    plan: Plan, source: ArchiveSource, hours: Intervals
) -> Iterator[tuple[Unit, Receipt]]:
    hours &= Intervals.between(plan.request.not_before, None).whole_hours()
    yield from _read_before(plan, plan.ledger.during(hours), source.units(hours.hours()))


def _read_before(plan: Plan, ledger: Ledger, units: list[Unit]) -> Iterator[tuple[Unit, Receipt]]:
    """The hours among the units that are not due, each with its latest whole reading."""
    due = {unit.name for unit in plan.units}
    for unit in units:
        if not unit.hour or unit.name in due:
            continue
        for copy in filter(None, (unit, unit.fallback)):
            done = [one for one in ledger.history(copy.source, copy.name) if one.state == "done"]
            if done:
                cut_until = ledger.dropped_until(done[-1])
                if not (cut_until and unit.hour <= cut_until):
                    yield replace(copy, fallback=None), done[-1]
                break


def _due_rechecks(plan: Plan, source: ArchiveSource) -> Iterator[tuple[Unit, Receipt]]:
    """Following asks about a recent hour on its next runs, and then each time its age doubles."""
    as_wide = plan.ledger.including(plan.request.recorded_filter)
    checks = [
        cursor.read_at
        for cursor in plan.ledger.cursors
        if (cursor.unit, cursor.source) == (RECHECK, plan.source) and cursor.filter in as_wide
    ]
    last, current = seconds(max(checks)) if checks else 0, seconds(plan.began)
    ages = [HOUR_SECONDS << doublings for doublings in range(20)]
    aged = Intervals((last - age, current - age + 1) for age in ages)
    candidates = plan.followed & (aged | Intervals.between(plan.began - DAY, None))

    def is_due(hour: datetime, read_at: datetime) -> bool:
        since = [check for check in checks[-EAGER_LOOKS:] if check > read_at]
        if hour > plan.began - DAY and len(since) < EAGER_LOOKS - 1:
            return True
        before, after = ((time - hour) // HOUR for time in (max([read_at, *since]), plan.began))
        return after.bit_length() > before.bit_length()

    for unit, receipt in _hours_read_before(plan, source, candidates):
        if unit.hour and is_due(unit.hour, receipt.read_at):
            yield unit, receipt


def report_gaps(plan: Plan, ledger: Ledger, receipts: list[Receipt]) -> None:
    """Warns of flaws in the hours that a run has read, and of those still missing since the start.

    `ledger` is the lake's after the run, and `receipts` are the run's own.
    """
    event_filter = plan.request.recorded_filter.at_any_time()
    missing = Intervals()
    if plan.followed:
        missing = missing_hours(ledger, event_filter, plan.request.hooks, plan.followed)
    touched = Intervals.of_hours(receipt.hour for receipt in receipts if receipt.hour)
    reach = NEIGHBOURS * HOUR_SECONDS
    near = ledger.during(Intervals((start - reach, end + reach) for start, end in touched))
    as_read = coverage(Ledger(near.receipts, ledger.filters), event_filter)
    warnings = as_read.within(touched - missing).warnings("missing", "thin")

    # The archive never gets some of its hours, and a warning on every run would go unread.
    found = why_missing(ledger, event_filter, missing)
    planned = Intervals.of_hours(unit.hour for unit in plan.units if unit.hour)
    waiting = found.of("missing", "failed") - planned - touched
    if waiting:
        hours = counted(waiting.count_hours(), "earlier hour")
        log.info("still without %s that the source did not give; see 'ghtide status'", hours)
    warnings += describe_missing(found.within(missing - waiting))
    is_blind = event_filter.keywords and not event_filter.enriching
    if is_blind and lacks_messages(receipts or ledger.receipts, plan.start, plan.end):
        warnings.append(NO_MESSAGES)
    for warning in warnings:
        log.warning("%s", warning)


def warn_if_disk_is_short(plan: Plan, folder: Path) -> None:
    """Warns if the plan may need more room than the disk of the lake's folder has free."""
    event_filter = plan.event_filter
    older = sum(unit.size for unit in plan.units if plan.is_older(unit.hour))
    needed = plan.bytes - older + int(min(older, plan.request.backfill_bytes))
    # Keeping everything takes about as much room as the gzip files.
    if event_filter.repos or event_filter.actors or event_filter.keywords:
        needed //= 50
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needed > free * 0.9:
        log.warning(
            "the disk looks short: this may need %s and %s is free", size(needed), size(free)
        )
