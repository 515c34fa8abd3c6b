"""What the ledger says about a range of hours: the one account of gaps that every answer gives."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from ghtide.coverage.hours import _best
from ghtide.coverage.hours import rows as rows
from ghtide.coverage.messages import NO_MESSAGES as NO_MESSAGES
from ghtide.coverage.messages import filtered_blindly as filtered_blindly
from ghtide.coverage.messages import lacks_messages
from ghtide.events.filter import Filter
from ghtide.events.times import HOUR, floor_hour, hours_between, iso, now
from ghtide.sources.thin import EVERY_TYPE, LOSSY_FROM, NEIGHBOURS, thin_types, types_judging
from ghtide.stores.ledger import Ledger, Receipt
from ghtide.wording import counted, some

log = logging.getLogger(__name__)

_THIN_ADVICE = (
    "counts from there are lower bounds; 'ghtide enrich' fills in a watch-list from GitHub's API, "
    "and a third party's mirror (--source mirror) has more from 2026-09-06"
)
_LOSSY = "from 2025-05-23 on, when the archives began to miss events"
Span = tuple[datetime, datetime]


class Coverage(msgspec.Struct):
    """The hours for which an answer may be incomplete."""

    unread: list[datetime] = []
    missing: list[datetime] = []
    failed: list[datetime] = []
    thin: list[datetime] = []
    """For a type that the answer needs."""
    lossy: list[datetime] = []
    """Those that are not thin, but from a time when no hour is complete."""
    narrower: list[datetime] = []
    dropped: list[datetime] = []
    partial_files: list[str] = []
    """Files that are no hours, and were not read whole or were read with a narrower filter."""

    def warnings(self) -> list[str]:
        gaps = (
            (self.unread, "never read", ""),
            (self.missing, "missing at the source", ""),
            (self.failed, "not read whole", ""),
            (self.narrower, "read with a narrower filter", ""),
            (self.dropped, "emptied or cut by retention", ""),
            (self.thin, "thin, with far fewer events than usual", f": {_THIN_ADVICE}"),
            (self.lossy, _LOSSY, ": counts from there are lower bounds"),
        )
        warnings = [
            f"{counted(len(hours), 'hour')} {gap} ({_between(hours)}){advice}"
            for hours, gap, advice in gaps
            if hours
        ]
        if files := some(self.partial_files):
            warnings.append(f"read only in part or with a narrower filter: {files}")
        return warnings


def _thin(receipts: Iterable[Receipt]) -> dict[datetime, frozenset[str]]:
    """The types that each hour is thin for, judged by the fullest copy that was read whole."""
    fullest: dict[datetime, Receipt] = {}
    for receipt in receipts:
        hour = receipt.hour
        if hour and receipt.state == "done" and receipt.seen >= fullest.get(hour, receipt).seen:
            fullest[hour] = receipt
    return thin_types(fullest)


def _thin_for(event_filter: Filter, receipts: Iterable[Receipt]) -> set[datetime]:
    needed = types_judging(event_filter)
    return {hour for hour, types in _thin(receipts).items() if not needed.isdisjoint(types)}


def coverage(
    ledger: Ledger, event_filter: Filter, retained_from: datetime | None = None
) -> Coverage:
    """The gaps within the filter's range. An open end stops at the ledger's last hour there."""
    known: dict[datetime, list[Receipt]] = defaultdict(list)
    for receipt in ledger.receipts:
        if receipt.hour:
            known[receipt.hour].append(receipt)
    start = event_filter.start or min(known, default=None)
    end = event_filter.end or (max(known) + HOUR if known else None)
    gaps = Coverage(partial_files=_partial_files(ledger, event_filter))
    if start is None or end is None:
        return gaps
    kept_all = ledger.kept_all(event_filter.at_any_time())
    # A fuller copy of an hour is no help if it was read with a narrower filter.
    usable = [r for r in ledger.receipts if r.state == "done" and kept_all(r)]
    covered, thin = {receipt.hour for receipt in usable}, _thin_for(event_filter, usable)
    for hour in hours_between(start, min(end, now())):
        if hour not in known:
            gaps.unread.append(hour)
        elif retained_from and hour <= retained_from:
            gaps.dropped.append(hour)
        elif hour not in covered:
            by_state = {"missing": gaps.missing, "failed": gaps.failed, "done": gaps.narrower}
            by_state[_best(known[hour]).state].append(hour)
        elif hour in thin:
            gaps.thin.append(hour)
        elif hour >= LOSSY_FROM:
            gaps.lossy.append(hour)
    return gaps


def _partial_files(ledger: Ledger, event_filter: Filter) -> list[str]:
    files = [receipt for receipt in ledger.receipts if receipt.span and receipt.role == "unit"]
    kept_all = ledger.kept_all(event_filter)
    whole = {(r.source, r.unit) for r in files if r.state == "done" and kept_all(r)}
    return sorted({r.unit for r in files if (r.source, r.unit) not in whole})


def histories(ledger: Ledger) -> dict[str, Span]:
    """By repository, in lower case: the span within which every issue and pull request that was
    opened is in the lake, with all that happened to it until the span's end."""
    ends: dict[tuple[str | None, str, datetime], datetime] = {}  # each run repeats the last's start
    for receipt in ledger.receipts:
        if receipt.unit == "history" and receipt.span:
            key, end = (receipt.subject, receipt.filter, receipt.span[0]), receipt.span[1]
            ends[key] = max(end, ends.pop(key, end))
    spans: dict[str, Span] = {}
    for (subject, filter, start), end in ends.items():
        # Without a subject, it says that nothing had changed in the repositories of its filter.
        for repo in [subject] if subject else ledger.filters[filter].repos:
            spans[repo] = _joined(spans.get(repo, (start, end)), (start, end))
    return spans


def _joined(*spans: Span) -> Span:
    """Two spans as one if they touch, or else the later."""
    earlier, later = sorted(spans)
    return (earlier[0], max(earlier[1], later[1])) if later[0] <= earlier[1] else later


def report_gaps(
    before: Ledger,
    new: list[Receipt],
    event_filter: Filter,
    start: datetime | None,
    end: datetime | None,
) -> None:
    """Warns of what the units that a run has just read turned out to lack."""
    touched = {receipt.hour for receipt in new if receipt.hour}
    gaps = Coverage()
    if touched:
        first, last = min(touched) - NEIGHBOURS * HOUR, max(touched) + NEIGHBOURS * HOUR
        near = [r for r in (*before.receipts, *new) if r.hour and first <= r.hour <= last]
        gaps.thin = sorted(touched & _thin_for(event_filter, near))
        missing = {row.hour for row in rows(near) if row.state == "missing"}
        gaps.missing = sorted(hour for hour in touched if hour in missing)
    for warning in gaps.warnings():
        log.warning("%s", warning)
    if (
        event_filter.keywords
        and not event_filter.enriching
        and lacks_messages(new or before.receipts, start, end)
    ):
        log.warning("%s", NO_MESSAGES)


def _between(hours: Sequence[datetime]) -> str:
    if len(hours) == 1:
        return iso(hours[0])
    return f"between {iso(hours[0])} and {iso(hours[-1] + HOUR)}"
