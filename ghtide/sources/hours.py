"""GH Archive's hours: what their files are called, and about how much they hold."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from ghtide.errors import UsageError
from ghtide.events.times import HOUR, floor_hour, hours_between, iso, now

FIRST_HOUR = datetime(2011, 2, 12, tzinfo=UTC)
UPLOAD_DELAY = timedelta(minutes=10)

# Between these two names, files are named for the hour in San Francisco.
_PACIFIC_FROM = datetime(2012, 3, 11, tzinfo=UTC)
_PACIFIC_UNTIL = datetime(2015, 1, 1, tzinfo=UTC)
DOUBLED_HOURS = frozenset(hours_between(_PACIFIC_UNTIL, _PACIFIC_UNTIL + 8 * HOUR))
"""The hours that have a file under each of the two clocks."""
_PACIFIC = "America/Los_Angeles"
_FILE_NAME = re.compile(r"(\d{4})-(\d\d)-(\d\d)-(\d\d?)\.(?:json|jsonl|ndjson)(?:\.gz)?", re.I)

# From each year on: rough megabytes of gzip in an hour of GH Archive.
_MEGABYTES = (
    (2026, 25),
    (2022, 110),
    (2020, 70),
    (2018, 30),
    (2016, 18),
    (2015, 7),
    (2013, 4),
    (2012, 2),
    (0, 1),
)


def latest_hour() -> datetime:
    """The newest hour whose file should be there by now."""
    return floor_hour(now() - UPLOAD_DELAY) - HOUR


def archive_hours(start: datetime | None, end: datetime | None) -> list[datetime]:
    """The hours of a range that the archive can have by now."""
    newest = latest_hour()
    if start is None:
        raise UsageError("--to needs --from; the whole archive starts at --from 2011-02-12")
    hours = list(hours_between(max(start, FIRST_HOUR), min(end or now(), newest + HOUR)))
    if not hours:
        raise UsageError(
            f"the archive has no hour in the range from {iso(start)}; "
            f"it runs from {iso(FIRST_HOUR)} to {iso(newest + HOUR)}"
        )
    return hours


def file_names(hour: datetime) -> list[str]:
    """The files that hold a UTC hour: one, except where the names' clock was changed."""
    names = [] if _PACIFIC_FROM <= hour < _PACIFIC_UNTIL else [_file_name(hour)]
    if 2012 <= hour.year <= 2015:
        local = hour.astimezone(ZoneInfo(_PACIFIC))
        # When summer time ended, the archive lost the hour that came twice.
        if not local.fold and _PACIFIC_FROM.date() <= local.date() < _PACIFIC_UNTIL.date():
            names.append(_file_name(local))
    return names


def _file_name(hour: datetime) -> str:
    return f"{hour.date().isoformat()}-{hour.hour}.json.gz"


def hour_of(file_name: str) -> datetime | None:
    """The UTC hour that a file holds, if it is named as the archive names its files."""
    match = _FILE_NAME.fullmatch(file_name)
    if not match:
        return None
    year, month, day, hour = map(int, match.groups())
    try:
        named = datetime(year, month, day, hour, tzinfo=UTC)
    except ValueError:
        return None
    if _PACIFIC_FROM <= named < _PACIFIC_UNTIL:
        return named.replace(tzinfo=ZoneInfo(_PACIFIC)).astimezone(UTC)
    return named


def usual_bytes(hour: datetime) -> int:
    """About how large GH Archive's file of this hour is."""
    return _usual_bytes(hour.year)


@cache
def _usual_bytes(year: int) -> int:
    return next(megabytes for since, megabytes in _MEGABYTES if year >= since) * 10**6
