"""Judges whether an archive hour is thin: whether it has far fewer events of a type than usual.

The archive loses types unequally. An hour of July 2026 had 165,000 events, but only 268 on pull
requests, so the total says little.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from statistics import median_low

from ghtide.events.times import HOUR
from ghtide.stores.ledger import Receipt

LOSSY_FROM = datetime(2025, 5, 23, tzinfo=UTC)
"""From this day the archive misses events even in hours that are not thin."""
NEIGHBOURS = 3
"""An hour is compared with this many hours on each side."""

# The types that are common enough to be judged by their own count, and the floor of each as a
# percentage of the year's floor. Each is at most half of the type's real share.
_PERCENT = {
    "PushEvent": 25,
    "PullRequestEvent": 5,
    "IssuesEvent": 2,
    "IssueCommentEvent": 4,
    "WatchEvent": 4,
}
COUNTED_TYPES = tuple(_PERCENT)
EVERY_TYPE = frozenset(COUNTED_TYPES)

# From each year on, a number of events that lies well under the quietest whole hours.
_FLOORS = (
    (2026, 80_000),
    (2022, 20_000),
    (2020, 15_000),
    (2018, 8_000),
    (2016, 4_000),
    (2015, 2_000),
    (2013, 800),
    (2012, 300),
    (0, 100),
)
_FAR_BELOW = 4  # times; within three hours, the daily rhythm changes counts by less than two
_FEWEST_TO_COMPARE = 100  # smaller counts differ that much by chance
_FIRST_YEAR_OF_COMMENTS = 2012
_STRETCH = 24

# By then GH Archive caught little besides pushes, and only the mirror's hours were this large.
_MOSTLY_PUSHES_FROM = datetime(2026, 2, 1, tzinfo=UTC)
_FEWEST_AT_THE_MIRROR = 300_000


def counted_types(counts: Mapping[str, int]) -> dict[str, int]:
    """The part of a count by type that ledgers record."""
    return {type: counts[type] for type in COUNTED_TYPES if counts.get(type)}


def thin_types(copies: list[Receipt]) -> dict[datetime, frozenset[str]]:
    """The thin hours, each with the `COUNTED_TYPES` that it is thin for.

    `copies` has one reading of each hour, in time order. A count is thin below its year's floor,
    or far below those of the neighbouring hours.
    """
    thin: dict[datetime, frozenset[str]] = defaultdict(frozenset)
    hours = [one.hour for one in copies if one.hour and one.types is not None]
    by_type = [one.types for one in copies if one.types is not None]
    for type in COUNTED_TYPES:
        for hour in _too_few(hours, [types.get(type, 0) for types in by_type], type):
            thin[hour] |= {type}

    # Earlier releases recorded only the total.
    totals = {one.hour: one.seen for one in copies if one.types is None and one.hour}
    for hour, seen in totals.items():
        if hour >= _MOSTLY_PUSHES_FROM and seen < _FEWEST_AT_THE_MIRROR:
            thin[hour] = EVERY_TYPE - {"PushEvent"}
    for hour in _too_few(list(totals), list(totals.values()), None):
        thin[hour] = EVERY_TYPE
    return dict(thin)


@cache
def fewest_events(year: int, type: str | None = None) -> int:
    """The floor for an hour of this year: for one of `COUNTED_TYPES`, or for the total."""
    if type == "IssueCommentEvent" and year < _FIRST_YEAR_OF_COMMENTS:
        return 0
    floor = next(floor for since, floor in _FLOORS if year >= since)
    return floor * _PERCENT[type] // 100 if type else floor


def type_judging(type: str) -> str:
    """The one of `COUNTED_TYPES` whose being thin means that this type is thin too.

    GitHub numbers pushes, creations and deletions apart from the rest, and they go together.
    """
    if type in _PERCENT:
        return type
    return "PushEvent" if type in ("CreateEvent", "DeleteEvent") else "PullRequestEvent"


def _too_few(hours: list[datetime], counts: list[int], type: str | None) -> Iterator[datetime]:
    """Of hours in time order, yields those whose count is thin."""
    for start in range(0, len(hours), _STRETCH):
        end = min(start + _STRETCH, len(hours))
        around = slice(max(start - NEIGHBOURS, 0), end + NEIGHBOURS)
        near = sorted(counts[around])  # faster than `min` and `max`
        # Most stretches of a long ledger are even, and floors only rise with the years.
        if near[0] >= fewest_events(hours[end - 1].year, type) and near[0] * _FAR_BELOW >= near[-1]:
            continue
        by_hour = dict(zip(hours[around], counts[around], strict=True))
        yield from (hour for hour in hours[start:end] if _is_thin(hour, by_hour, type))


def _is_thin(hour: datetime, counts: dict[datetime, int], type: str | None) -> bool:
    if counts[hour] < fewest_events(hour.year, type):
        return True
    around = (hour + step * HOUR for step in range(-NEIGHBOURS, NEIGHBOURS + 1) if step)
    usual = median_low([counts[other] for other in around if other in counts] or [0])
    return usual >= _FEWEST_TO_COMPARE and counts[hour] * _FAR_BELOW < usual
