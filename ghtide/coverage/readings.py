"""Sorts the ledger's hourly receipts into a few groups, so that questions need not visit each."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from ghtide.intervals import Intervals
from ghtide.sources.hours import DOUBLED_HOURS, file_names
from ghtide.sources.thin import thin_types
from ghtide.sources.units import is_url
from ghtide.stores.ledger import Ledger, Receipt, State

_NOT_THIN: frozenset[str] = frozenset()


class Reading(NamedTuple):
    """What some receipts have in common: all that decides which questions they answer."""

    state: State
    filter: str
    had_private: bool
    dropped: tuple[str, ...]
    hooks: str | None
    thin: frozenset[str] = _NOT_THIN
    is_cut: bool = False
    """Retention has dropped events of the hour since."""
    is_outdated: bool = False
    """A later reading found more events in the same file."""
    half: int | None = None
    """Which of its hour's two files this is, if the hour needs both."""


Readings = dict[Reading, Intervals]


@lru_cache(maxsize=4)
def group_readings(ledger: Ledger, judge_thin: bool = False) -> Readings:
    """The hours of each kind of reading. Judging which are thin takes as long as all the rest."""
    by_hour = receipts_by_hour(ledger.receipts)
    thin = _thin_copies(by_hour) if judge_thin else {}
    hours: dict[tuple[object, ...], list[datetime]] = defaultdict(list)
    for hour, receipts in by_hour.items():
        halves = halves_of(hour, receipts) if hour in DOUBLED_HOURS else None
        for position, receipt in enumerate(receipts, 1):
            until = ledger.dropped_until(receipt) if ledger.retentions else None
            later = receipts[position:]
            reading = (  # a plain tuple, which is several times faster to make
                receipt.state,
                receipt.filter,
                receipt.private > 0,
                receipt.dropped,
                receipt.hooks,
                thin.get(id(receipt), _NOT_THIN),
                until is not None and hour <= until and receipt.seen > 0,
                bool(later) and _is_outdated(receipt, later),
                halves.get((receipt.source, receipt.unit)) if halves else None,
            )
            hours[reading].append(hour)
    return {Reading._make(reading): Intervals.of_hours(its) for reading, its in hours.items()}


def hours_of(readings: Iterable[tuple[Reading, Intervals]]) -> Intervals:
    """The hours that these readings hold between them. An hour with two files needs both."""
    by_half: dict[int | None, list[Intervals]] = defaultdict(list)
    for reading, hours in readings:
        by_half[reading.half].append(hours)
    both = Intervals.union(by_half[0]) & Intervals.union(by_half[1])
    return Intervals.union([*by_half[None], both])


def hours_cut(ledger: Ledger) -> Intervals:
    """The hours from which retention has dropped events, whatever filter had kept them."""
    return Intervals.union(hours for one, hours in group_readings(ledger).items() if one.is_cut)


def receipts_by_hour(receipts: Iterable[Receipt]) -> dict[datetime, list[Receipt]]:
    """Each hour's receipts, oldest first."""
    by_hour: dict[datetime, list[Receipt]] = defaultdict(list)
    for receipt in receipts:
        if receipt.hour:
            by_hour[receipt.hour].append(receipt)
    return dict(by_hour)


def halves_of(hour: datetime, receipts: list[Receipt]) -> dict[tuple[str, str], int]:
    """For an hour with two files: 0 or 1 for each source and unit that needs the other file too.

    The other is needed unless it is known to be absent. A folder has only what was found in it.
    """
    stems = [name.partition(".")[0] for name in file_names(hour)]
    files = {
        (receipt.source, receipt.unit): stems.index(stem)
        for receipt in receipts
        if (stem := receipt.unit.partition(".")[0]) in stems
    }
    halves = {}
    for (source, unit), half in files.items():
        states = {
            receipt.state
            for receipt in receipts
            if receipt.source == source and files.get((source, receipt.unit)) == 1 - half
        }
        if states - {"missing"} or (is_url(source) and not states):
            halves[source, unit] = half
    return halves


def _is_outdated(receipt: Receipt, later: list[Receipt]) -> bool:
    unit = receipt.source, receipt.unit
    return any((one.source, one.unit) == unit and one.outdates(receipt) for one in later)


def fullest_copies(by_hour: dict[datetime, list[Receipt]]) -> dict[datetime, Receipt]:
    """For each hour, the reading that saw most among those that were whole."""
    fullest: dict[datetime, Receipt] = {}
    for hour, receipts in by_hour.items():
        for receipt in receipts:
            if receipt.state == "done" and receipt.seen >= fullest.get(hour, receipt).seen:
                fullest[hour] = receipt
    return fullest


def _thin_copies(by_hour: dict[datetime, list[Receipt]]) -> dict[int, frozenset[str]]:
    """The types that readings are thin for, by the `id` of their receipts.

    A smaller copy of an hour is judged too, since the fullest may have had a narrower filter.
    """
    fullest = fullest_copies(by_hour)
    judged = thin_types(fullest)
    thin = {}
    smaller: dict[str, dict[datetime, list[Receipt]]] = defaultdict(lambda: defaultdict(list))
    for hour, best in fullest.items():
        for receipt in by_hour[hour]:
            if receipt.seen < best.seen and receipt.state == "done" and hour not in DOUBLED_HOURS:
                smaller[receipt.source][hour].append(receipt)
            elif hour in judged:
                thin[id(receipt)] = judged[hour]
    for copies in smaller.values():
        judged = thin_types(fullest | fullest_copies(copies))
        thin |= {id(one): judged[hour] for hour in copies.keys() & judged for one in copies[hour]}
    return thin
