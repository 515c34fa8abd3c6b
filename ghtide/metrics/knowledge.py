"""For which times the lake holds all that a metric needs, and what would fill the rest."""

from msgspec.structs import replace

from ghtide.coverage import Coverage
from ghtide.events.filter import Filter
from ghtide.events.times import floor_hour, iso, utc
from ghtide.metrics.fetches import fetched_span, subjects_of
from ghtide.metrics.hours import Hours, hours_read
from ghtide.metrics.needs import LABELS, LIFE_TYPES, LOSSY_FROM, TALK, Need
from ghtide.metrics.spans import BEGINNING, Known, Span
from ghtide.query.database import Database
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.wording import some

MERGE_UNKNOWN = "closed, and whether by a merge is unknown"
CLOSING_UNDATED = "closed at an unknown time, and counted at the earliest that it can have been"

_MOST_FLAGS = 10
"""More repositories than that come from a watch-list, which the other commands find too."""


class Knowledge:
    def __init__(
        self, db: Database, items: str, snapshot: Snapshot, event_filter: Filter, last: int | None
    ) -> None:
        """`items` is a table with `repo`, `number` and `created`; its facts end before `last`."""
        self._snapshot, self._event_filter = snapshot, event_filter.of_repos()
        self._archive: dict[frozenset[str], Hours] = {}
        self._known: dict[Need, Known] = {}
        self._subject = some(sorted(event_filter.repos)) or "all repositories"
        listed = sorted(event_filter.repos) if len(event_filter.repos) <= _MOST_FLAGS else []
        self._flags = "".join(f" --repo {entry}" for entry in listed)

        subjects = subjects_of(db, items, snapshot, event_filter)
        self._fetched = fetched_span(snapshot, subjects, last)
        # Nothing happened before number 1, so that time is known if each repository's was seen.
        self._unborn: Span = (0, min((one.born or 0 for one in subjects), default=0))

    def known(self, need: Need) -> Known:
        if need not in self._known:
            hours = self._hours(need.types).whole.spans
            spans = [(max(start, need.since), min(end, LOSSY_FROM)) for start, end in hours]
            if need.in_timelines:
                spans.append(self._unborn)
                if self._fetched[0] <= BEGINNING or not need.older_items:
                    spans.append(self._fetched)
            self._known[need] = Known(spans)
        return self._known[need]

    def watched(self) -> Span | None:
        """From the first to the last time that anything was read for, however thin."""
        spans = Known([*self._hours(LIFE_TYPES).read.spans, self._fetched]).spans
        return (spans[0][0], spans[-1][1]) if spans else None

    def fill(self, need: Need, start: int = 0, end: int = 0) -> str:
        """The command that would fill a range."""
        if need.in_timelines:
            return f"ghtide enrich history{self._flags}"
        return f"ghtide run{self._flags} --from {_hour(start)} --to {_hour(end + 3599)}"

    def nothing(self) -> str:
        return (
            f"the lake has no issue or pull request for {self._subject}; "
            f"'{self.fill(TALK)}' would fetch any that there are"
        )

    def explain(self, need: Need, start: int, end: int, past: bool) -> list[str]:
        """Why the range, and with `past` all before it, is not known whole, if it is not."""
        known = self.known(need)
        if (share := known.share(start, end)) < 1:
            reasons = self._reasons(need, start, end)
            percent = int(100 * share)
            lack = f"is whole for only {percent}% of" if percent else "is incomplete from"
            lack += f" {iso(utc(start))} to {iso(utc(end))}"
            lack += f" ({'; '.join(reasons)})" if reasons else ""
        elif past and known.share(BEGINNING, start) < 1:
            lack = f"is not whole before {iso(utc(start))}, so older items that are open are missed"
        else:
            return []
        return [f"the history of {self._subject} {lack}; '{self.fill(need)}' would fill it"]

    def _reasons(self, need: Need, start: int, end: int) -> list[str]:
        reasons = []
        opened_from, until = self._fetched
        if opened_from > BEGINNING:
            reasons.append(
                f"timelines are of items opened from {_day(opened_from)} to {_day(until)}"
            )
        elif until:
            reasons.append(f"timelines were fetched until {iso(utc(until))}")
            start = max(start, until)
        hours, first, last = self._hours(need.types), floor_hour(utc(start)), utc(end)
        if not hours.read.share(start, end) and until:
            return reasons
        within = {
            gap: [hour for hour in getattr(hours.gaps, gap) if first <= hour < last]
            for gap in ("unread", "missing", "failed", "thin", "narrower", "dropped")
        }
        reasons += [line.partition(": ")[0] for line in replace(Coverage(), **within).warnings()]
        if hours.read.spans and start < hours.read.spans[0][0]:
            reasons.append(f"the archive was read from {iso(utc(hours.read.spans[0][0]))}")
        if end > LOSSY_FROM and hours.read.share(max(start, LOSSY_FROM), end):
            reasons.append("from 2025-05-23 the archive lacks many events")
        elif need is LABELS:
            reasons.append("the archive has no label events, so they are inferred")
        return reasons

    def _hours(self, types: frozenset[str]) -> Hours:
        if types not in self._archive:
            self._archive[types] = hours_read(
                self._snapshot, replace(self._event_filter, types=types)
            )
        return self._archive[types]


def _day(seconds: int) -> str:
    return f"{utc(seconds):%Y-%m-%d}"


def _hour(seconds: int) -> str:
    return f"{utc(seconds):%Y-%m-%d-%H}"
