"""Works out what to write to InfluxDB and what to delete, from the record of what was sent."""

from bisect import bisect_right
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple

from ghtide.metrics.line_protocol import Line

_MOST_DELETES = 50
_DAY = 86400 * 10**9
_UNSURE = b""
"""Stands for the digest of a point that InfluxDB may have in any form, or not at all."""

Sent = dict[bytes, tuple[int, bytes]]
"""By the digest of a point's identity: its time, and the digest of its line."""


class Written(NamedTuple):
    """How many points a run wrote, deleted and left as they were."""

    written: int
    deleted: int
    unchanged: int


class Change(NamedTuple):
    """The requests that bring a measurement up to date, and the records to keep around them."""

    holes: list[tuple[int, int]]
    """The spans of time to delete."""
    due: list[str]
    """The lines to write after that."""
    during: Sent
    """Should the run fail midway, the next must not trust any point that it was to touch."""
    after: Sent
    counts: Written


def reconciled(one: Sent, other: Sent) -> Sent:
    """Joins two records of one measurement, trusting only the points that they agree on."""
    return {
        key: point if one.get(key) == other.get(key) else (point[0], _UNSURE)
        for key, point in (one | other).items()
    }


def difference(sent: Sent, current: list[Line], times: range, rewrite: bool) -> Change:
    """Returns the change that turns the sent points into the current ones.

    Only within `times` is a point deleted for not being among the current ones.
    """
    by_key = {_digest(line.identity): line for line in current}
    stale = {key: time for key, (time, _) in sent.items() if key not in by_key and time in times}
    holes = _holes(sorted(stale.values()))
    after = {key: known for key, known in sent.items() if key not in stale}
    after |= {key: (line.nanoseconds, _digest(line.text)) for key, line in by_key.items()}
    due = {
        key: line
        for key, line in by_key.items()
        if rewrite or sent.get(key) != after[key] or _in_hole(line, holes)
    }
    touched = stale | {key: line.nanoseconds for key, line in due.items()}
    during = sent | {key: (time, _UNSURE) for key, time in touched.items()}
    counts = Written(len(due), len(stale), len(current) - len(due))
    return Change(holes, [line.text for line in due.values()], during, after, counts)


def _holes(times: list[int]) -> list[tuple[int, int]]:
    """Spans to delete, which hold these sorted times. A deletion is slow, so they are few."""
    days = [list(group) for _, group in groupby(times, key=lambda time: time // _DAY)]
    return [(one[0], one[-1]) for one in (days if len(days) <= _MOST_DELETES else [times])]


def _in_hole(line: Line, holes: list[tuple[int, int]]) -> bool:
    begun = bisect_right(holes, line.nanoseconds, key=lambda hole: hole[0]) if holes else 0
    return begun > 0 and line.nanoseconds <= holes[begun - 1][1]


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=12).digest()
