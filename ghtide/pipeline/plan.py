"""Decides which units a run has to read."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from importlib import import_module
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.events.filter import Filter
from ghtide.events.forgotten import Forgotten
from ghtide.events.times import DAY, HOUR, floor_hour, hours_between, iso, now, parse_time
from ghtide.pipeline.sites import MIRROR_FROM, Sites, both_sites, choose_sites, explain_mirror
from ghtide.sources.hours import FIRST_HOUR, archive_hours, latest_hour
from ghtide.sources.units import (
    Unit,
    absent_unit,
    file_units,
    is_url,
    linked_unit,
    list_files,
    public_url,
)
from ghtide.stores.lake.metadata import read_forgotten, read_ledger
from ghtide.stores.lake.root import lake_root
from ghtide.stores.lake.table import Lake
from ghtide.stores.ledger import Ledger, Receipt
from ghtide.wording import counted, size

log = logging.getLogger(__name__)

CLOUD_SOURCES = {
    "bigquery": "ghtide.cloud.pull_tables",
    "firestore": "ghtide.cloud.pull_firestore",
}
"""Modules with `units` and `loads`. They need Google's libraries, so are imported on use."""
_EAGER_LOOKS = 3
"""A missing hour is looked for on this many runs, and then after ever longer waits."""
_LONGEST_WAIT = 30 * DAY


class Plan(msgspec.Struct, frozen=True):
    source: str
    sites: Sites
    event_filter: Filter
    start: datetime | None
    end: datetime | None
    units: list[Unit]
    """What is due, oldest first."""
    skipped: int
    live: bool
    ledger: Ledger
    lake: Lake | None
    """As it was when planned; `None` if there is none yet."""

    def filter_for(self, unit: Unit) -> Filter:
        """An hour is read whole. Any other file gives only its events within the range."""
        return self.event_filter.at_any_time() if unit.hour else self.event_filter

    @property
    def bytes(self) -> int:
        return sum(unit.size for unit in self.units)

    def describe(self) -> str:
        if self.source == "firestore":
            return f"what is new in {self.units[0].source}; keeping {self.event_filter.describe()}"
        other = "table" if self.source == "bigquery" else "file"
        by_source: dict[str, Counter[str]] = defaultdict(Counter)
        for unit in self.units:
            source = unit.source if self.sites.prefers_mirror else self.source
            by_source[source]["hour" if unit.hour else other] += 1
        due = " and ".join(f"{_amounts(kinds)} from {at}" for at, kinds in by_source.items())
        span = f"{iso(self.start)} to {iso(self.end)} (UTC): " if self.start and self.end else ""
        facts = [span + (due or f"nothing from {self.source}")]
        if self.units:
            amount = size(self.bytes)
            facts.append(f"about {amount} to download" if is_url(self.source) else amount)
        if self.skipped:
            facts.append(f"{self.skipped:,} already read")
        return f"{', '.join(facts)}; keeping {self.event_filter.describe()}"


def _amounts(kinds: Counter[str]) -> str:
    return " and ".join(counted(number, kind) for kind, number in kinds.items())


def plan(settings: Settings, replay: bool = False) -> Plan:
    """What `run` would read. It changes nothing and downloads nothing."""
    start, end = settings.span()
    event_filter = replace(settings.filter(), start=start, end=end)
    sites = choose_sites(settings, event_filter)
    source = sites.location
    ledger, forgotten = Ledger([], {}), Forgotten()
    if lake := Lake.find(settings.store):
        ledger, forgotten = read_ledger(lake.snapshot), read_forgotten(lake.snapshot)

    live = False
    if source in CLOUD_SOURCES:
        units = import_module(CLOUD_SOURCES[source]).units(settings)
    elif not is_url(source):
        units = _on_disk(source, start, end)
    elif linked := linked_unit(source):
        units = [linked]
    elif start or end:
        units = sites.units(archive_hours(start, end))
    else:
        followed = _hours_to_follow(
            ledger, sites, both_sites(settings), forgotten.mask(event_filter)
        )
        live, units = True, sites.units(followed)

    if settings.not_before is not None:
        earliest = floor_hour(parse_time(settings.not_before))
        units = [unit for unit in units if not unit.hour or unit.hour >= earliest]
    if hours := [unit.hour for unit in units if unit.hour]:
        start, end = min(hours), max(hours) + HOUR
    name = public_url(source) if is_url(source) else source
    draft = Plan(name, sites, event_filter, start, end, units, 0, live, ledger, lake)
    due = units if replay else _due(draft, forgotten)
    if live and due:
        draft = replace(draft, start=due[0].hour)
    chosen = replace(draft, units=due, skipped=len(units) - len(due))
    log.info("%s", chosen.describe())
    if any(sites.is_mirror(source) for source in {unit.source for unit in due}):
        explain_mirror(sites, event_filter, live)
    if not (root := lake_root(settings.store)).is_remote:
        _warn_if_disk_is_short(chosen, root.home)
    return chosen


def _hours_to_follow(
    ledger: Ledger, sites: Sites, known: frozenset[str], event_filter: Filter
) -> list[datetime]:
    """Those since the last run that kept as much, and earlier ones that are still lacking.

    If no run has, the filter is new or wider, and starts with the hours of the last run.
    A change between the two `known` sites goes on from where the other one stopped.
    """
    newest, kept_all, source = (
        latest_hour(),
        ledger.kept_all(event_filter),
        public_url(sites.location),
    )
    own, followed = sites.equivalent or {source}, known if source in known else {source}
    receipts = [(r.hour, r) for r in ledger.receipts if r.source in followed and r.hour]
    tried = {(hour, r.source) for hour, r in receipts if r.source in own}
    lacking = tried - {(hour, r.source) for hour, r in receipts if r.state == "done"}
    # A backfill of the distant past is no reason to read all the years since.
    recent = [(hour, r) for hour, r in receipts if r.live or hour > r.read_at - 7 * DAY]
    alike = [(hour, r) for hour, r in recent if kept_all(r)] or recent
    last_hour, last_run = max(((hour, r.read_at) for hour, r in alike), default=(newest, None))
    again = {(hour, r.source) for hour, r in alike if r.read_at == last_run or r.state == "failed"}
    hours = {*hours_between(last_hour, newest + HOUR), *(h for h, _ in (again & tried) | lacking)}
    earliest = MIRROR_FROM if sites.is_mirror(source) else FIRST_HOUR
    return sorted(hour for hour in hours if hour >= earliest)


def _on_disk(source: str, start: datetime | None, end: datetime | None) -> list[Unit]:
    path = Path(source).expanduser().absolute()
    try:
        files, others = list_files(path) if path.is_dir() else ([str(path)], [])
        units = file_units(files)
    except OSError as error:
        raise UsageError(
            f"cannot read --source {str(error.filename)!r} ({error.strerror}); "
            "give a URL, a folder, a file, 'bigquery' or 'firestore'"
        ) from None
    if others:
        example = Path(others[0]).name
        log.info("passing over %s, such as %s", counted(len(others), "other file"), example)
    if not units:
        raise UsageError(f"--source {source!r} holds no file of events; give JSON or CSV files")

    hours = {unit.hour for unit in units if unit.hour}
    if hours and path.is_dir() and (start or end):
        asked = hours_between(max(start or min(hours), FIRST_HOUR), min(end or max(hours), now()))
        folder = str(path.resolve())
        units += [absent_unit(folder, hour) for hour in asked if hour not in hours]
    first = start and floor_hour(start)
    in_range = [
        unit
        for unit in units
        if not unit.hour or ((not first or unit.hour >= first) and (not end or unit.hour < end))
    ]
    if hours and not any(unit.location for unit in in_range):
        log.warning(
            "%s holds only hours from %s to %s (UTC), outside the range",
            source,
            iso(min(hours)),
            iso(max(hours) + HOUR),
        )
    return sorted(in_range, key=lambda unit: unit.hour or FIRST_HOUR)


def _due(plan: Plan, forgotten: Forgotten) -> list[Unit]:
    event_filter = forgotten.mask(plan.event_filter)
    for_files = plan.ledger.kept_all(event_filter)
    for_hours = plan.ledger.kept_all(event_filter.at_any_time())
    due = []
    for unit in plan.units:
        key = (unit.source, unit.name)
        history = plan.ledger.history(*(key if unit.hour else map(forgotten.redact, key)))
        kept_all = for_hours if unit.hour else for_files
        if unit.location is None:
            settled = any(r.state == "missing" or kept_all(r) for r in history)
        elif unit.source in plan.sites.equivalent:
            due += _due_at_either_site(plan, unit, kept_all)
            continue
        else:
            settled = _settled(unit, list(filter(kept_all, history)), plan.live)
        if not settled:
            due.append(unit)
    return due


def _due_at_either_site(plan: Plan, unit: Unit, kept_all: Callable[[Receipt], bool]) -> list[Unit]:
    """An hour from either site will do, unless it only stood in for the mirror's."""
    histories = {
        source: list(filter(kept_all, plan.ledger.history(source, unit.name)))
        for source in plan.sites.equivalent
    }
    own = histories[unit.source]
    done = (r for history in histories.values() for r in history if r.state == "done")
    read_from = {r.source for r in done if r.seen or not plan.sites.is_mirror(r.source)}
    if not read_from:
        copies = filter(None, (unit, unit.fallback))
        settled = all(_settled(copy, histories[copy.source], plan.live) for copy in copies)
        return [] if settled else [unit]
    if unit.fallback and own and unit.source not in read_from:
        is_waiting = plan.live and _is_backing_off(own)
        return [] if is_waiting else [replace(unit, fallback=None, optional=True)]
    return []


def _settled(unit: Unit, history: list[Receipt], live: bool) -> bool:
    """`history` has the unit's readings with a filter that includes this run's."""
    if unit.version is None and not unit.hour:
        return False  # nothing says that it still has the same content
    if any(r.state == "done" and r.version == unit.version for r in history):
        return True
    # A range that is asked for is always tried. Following backs off from what stays lacking.
    fruitless = [r for r in history if r.state == "missing" or r.version]
    return live and _is_backing_off(fruitless) and history[-1] is fruitless[-1]


def _is_backing_off(fruitless: list[Receipt]) -> bool:
    if len(fruitless) < _EAGER_LOOKS:
        return False
    wait = min(HOUR * 2 ** min(len(fruitless) - _EAGER_LOOKS, 10), _LONGEST_WAIT)
    return now() < fruitless[-1].read_at + wait


def _warn_if_disk_is_short(plan: Plan, root: Path) -> None:
    event_filter = plan.event_filter
    # Keeping everything takes about as much room as the gzip files.
    needed = plan.bytes // (
        50 if event_filter.repos or event_filter.actors or event_filter.keywords else 1
    )
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if needed > free * 0.9:
        log.warning(
            "the disk looks short: this may need %s and %s is free", size(needed), size(free)
        )
