"""The ready-made metrics, each with the coverage of its period."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import MAXYEAR

import pyarrow as pa
from msgspec.structs import replace

from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import now
from ghtide.metrics.catalogue import BY_NAME, IN_LABEL, METRICS, OF_PULL_CLOSINGS, WITH_OPEN, Metric
from ghtide.metrics.figures import By, Figure, Figures, Period, by_repo, figures, periods_of
from ghtide.metrics.history import lives, lives_of_parts
from ghtide.metrics.knowledge import CLOSING_UNDATED, MERGE_UNKNOWN, Knowledge
from ghtide.metrics.needs import RELEASES, TALK
from ghtide.metrics.rows import Row, as_table
from ghtide.metrics.scope import Scope
from ghtide.metrics.spans import BEGINNING, Span
from ghtide.query.database import Database
from ghtide.query.selection import reused_names, selected
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.table import Lake
from ghtide.wording import counted

log = logging.getLogger(__name__)

_COMPARED = ("issues_opened", "pulls_opened", "pulls_merged", "median_hours_to_merge")
_EXTENT = """
SELECT min(first), max(last) + 1, (SELECT min(undated_from) FROM lives) FROM (
    SELECT min(least(created, closed, merged, updated)) AS first,
           max(greatest(created, closed, merged, updated)) AS last FROM lives
    UNION ALL SELECT min(time), max(time) FROM acts
    UNION ALL SELECT min(time), max(time) FROM published
)
"""
_UNKNOWNS = """
SELECT count(*) FILTER (created IS NULL), count(*) FILTER (created IS NOT NULL AND NOT start_seen),
       count(*) FILTER (merge_unknown), count(*) FILTER (closed_undated)
FROM lives WHERE (updated >= ? OR closed_undated) AND coalesce(created, 0) < ?
"""


def health(settings: Settings, by: By | None = None, ignore: Iterable[str] = ()) -> pa.Table:
    """A row for each metric, and with `by` for each period. Gaps are logged as warnings."""

    def read(snapshot: Snapshot) -> pa.Table:
        with health_of(snapshot, settings, ignore) as report:
            rows = report.rows(by)
            for warning in report.warnings():
                log.warning("%s", warning)
        return as_table(rows, dated=bool(by))

    return reading(Lake.open(settings.store), read)


@contextmanager
def health_of(
    snapshot: Snapshot, settings: Settings, ignore: Iterable[str] = (), public: bool = False
) -> Iterator["Health"]:
    """The health of the selected repositories. For the `public`, private ones do not exist."""
    event_filter = selected(settings, snapshot, public=public)
    authors = [ignore] if isinstance(ignore, str) else list(ignore)
    with lives(snapshot, event_filter, _ignored(event_filter, *authors)) as db:
        yield Health(db, snapshot, event_filter)


def health_of_each(
    snapshot: Snapshot, settings: Settings, public: bool = False
) -> dict[str, list[Row]]:
    """The rows of each entry of `repos` by itself, from one reading of the lake.

    The `public` gets no entry without public items, since its name may be private.
    """
    event_filter = selected(settings, snapshot, public=public)
    found = {}
    with lives_of_parts(snapshot, event_filter, _ignored(event_filter)) as narrowed:
        for entry in sorted(event_filter.repos):
            named = {entry, *event_filter.exclude_repos}
            meanings = frozenset(one for one in event_filter.meanings if one.entry in named)
            part = replace(event_filter, repos=frozenset([entry]), meanings=meanings)
            its_health = Health(narrowed(part), snapshot, part)
            if not (public and its_health.is_empty):
                found[entry] = its_health.rows(None)
    return found


def _ignored(event_filter: Filter, *authors: str) -> frozenset[str]:
    return Scope(ignore_authors=[*authors, *event_filter.exclude_actors]).ignored()


def _range(event_filter: Filter, first: int, until: int) -> Span:
    """An open end is that of what the lake knows. The range is never empty."""
    if (
        event_filter.start and event_filter.start.year == MAXYEAR
    ):  # its periods would end beyond the calendar
        raise UsageError(f"the range starts in {MAXYEAR}; give a --from that has come")
    present = max(until, int(now().timestamp()))
    end = min(int(event_filter.end.timestamp()), present) if event_filter.end else until
    start = max(
        BEGINNING,
        int(event_filter.start.timestamp()) if event_filter.start else min(first, end - 1),
    )
    if start >= end and not event_filter.end:
        end = present
    return start, max(end, start + 1)


class Health:
    """The range runs from `start` to `end`, and the lake's knowledge stops at `until`."""

    def __init__(self, db: Database, snapshot: Snapshot, event_filter: Filter) -> None:
        self._db, self._event_filter = db, event_filter
        [(first, last, self._undated_from)] = db.sql(_EXTENT).fetchall()
        self.knowledge = Knowledge(db, "lives", snapshot, event_filter, last)
        self.is_empty = first is None
        since, until = self.knowledge.watched() or (0, 0)
        self.until = max(last or 0, until) or int(now().timestamp())
        self.start, self.end = _range(event_filter, first or since, self.until)

    def skip_until(self, time: int) -> None:
        """Starts the range no earlier than this, unless a start was asked for."""
        if not self._event_filter.start:
            self.start = min(max(self.start, time), self.end - 1)

    def rows(self, by: By | None, brief: bool = False) -> list[Row]:
        """Of the waiting times, `brief` gives only the estimates, which is all that charts show."""
        seen_until = min(self.end, self.until)
        found: dict[Period, Figures] = {}
        if self.start < seen_until:
            found = figures(self._db, self.start, seen_until, by, brief)
        by_start = {period.start: of_period for period, of_period in found.items()}
        metrics = [one for one in METRICS if not (brief and one.name + WITH_OPEN in BY_NAME)]
        return [
            row
            for period in periods_of(self.start, self.end, by)
            for row in self._rows_of(metrics, period, by_start.get(period.start, {}))
        ]

    def by_repo(self) -> list[tuple[str, list[Row]]]:
        """A few metrics for each repository, with the coverage that all of them have together."""
        metrics, whole_range = [BY_NAME[name] for name in _COMPARED], Period(self.start, self.end)
        return [
            (repo, list(self._rows_of(metrics, whole_range, found)))
            for repo, found in by_repo(self._db, self.start, self.end)
        ]

    def _rows_of(self, metrics: list[Metric], period: Period, found: Figures) -> Iterator[Row]:
        labels = sorted(label for _, label in found if label is not None)
        merges_unknown = found.get(("merges_unknown", None), Figure()).value
        # A period that --from or --to cuts is judged by the part that was asked for.
        start = max(period.start, self.start) if self._event_filter.start else period.start
        end = min(period.end, self.end) if self._event_filter.end else period.end
        needs = {metric.need for metric in metrics}
        shares = {need: self.knowledge.known(need).share(start, end) for need in needs}
        for metric in metrics:
            covered = int(shares[metric.need] * 10_000) / 10_000
            for label in labels if metric.name == IN_LABEL else [None]:
                figure = found.get((metric.name, label)) or Figure(0 if metric.is_count else None)
                value = figure.value and round(figure.value, 4)
                head = period.start, metric.name, label
                doubtful = figure.unsure or (metric.of_merges and merges_unknown)
                doubtful = doubtful or self._may_have_undated_closing(metric, end)
                if covered == 1 and not doubtful and self._knows_beyond(metric, start, end, value):
                    yield Row(*head, value, figure.waiting, "complete", covered, None)
                    continue
                fill = self.knowledge.fill(metric.need, start, end)
                if value or (value == 0 and not metric.is_count):
                    yield Row(*head, value, figure.waiting or None, "incomplete", covered, fill)
                else:
                    yield Row(*head, None, figure.waiting or None, "unknown", covered, fill)

    def _may_have_undated_closing(self, metric: Metric, end: int) -> bool:
        """Such a closing may belong in any period after the earliest time that it can have."""
        if self._undated_from is None or metric.name not in OF_PULL_CLOSINGS:
            return False
        return bool(self._undated_from < (self.end if metric.reach == "future" else end))

    def _knows_beyond(self, metric: Metric, start: int, end: int, value: float | None) -> bool:
        """Whether the times outside its period, on which a value also rests, are known."""
        if metric.reach == "period":
            return True
        known = self.knowledge.known(metric.need)
        if metric.reach == "past":
            return known.share(BEGINNING, start) == 1
        # The waits are followed until half of them have ended.
        followed = self.end if value is None else min(self.end, end + int(3600 * value))
        return known.share(end, followed) == 1

    def warnings(self) -> list[str]:
        if self.is_empty:
            return [self.knowledge.nothing(), *reused_names(self._event_filter)]
        found = self.knowledge.explain(TALK, self.start, self.end, past=True)
        found += reused_names(self._event_filter)
        [counts] = self._db.execute(_UNKNOWNS, [self.start, self.end]).fetchall()
        lacks = (
            ("item", "of unknown creation time, which no opening, backlog or waiting time counts"),
            ("item", "whose start was not seen, so that the first response is unknown"),
            ("pull request", MERGE_UNKNOWN),
            ("pull request", CLOSING_UNDATED),
        )
        found += [
            f"{counted(count, noun)} {lack}"
            for count, (noun, lack) in zip(counts, lacks, strict=True)
            if count
        ]
        if self.knowledge.known(RELEASES).share(self.start, self.end) < 1:
            fill = self.knowledge.fill(RELEASES, self.start, self.end)
            found.append(f"releases come only from events; '{fill}' would read those")
        return found
