"""Points in time order, with their coverage: what counts and plugins give, and sinks take."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ghtide.config import Settings
from ghtide.events.filter import Filter
from ghtide.metrics.history import history
from ghtide.metrics.knowledge import CLOSING_UNDATED, MERGE_UNKNOWN, Knowledge
from ghtide.metrics.needs import Need
from ghtide.metrics.spans import BEGINNING
from ghtide.query.database import Database
from ghtide.query.selection import reused_names, selected
from ghtide.query.sql import BATCH_ROWS
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.schema import TIME
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.table import Lake
from ghtide.wording import counted

log = logging.getLogger(__name__)

T = TypeVar("T")

_SUMMARY = """
SELECT min(least(created, updated)), max(updated) + 1, count_if(created IS NULL),
       count_if(is_pull AND closed IS NOT NULL AND merged IS NULL AND NOT tells_merge),
       count(*) FILTER (closed_undated)
FROM items LEFT JOIN closings USING (item)
"""


class Series(NamedTuple):
    name: str
    points: pa.Table
    """`time`, the tags, the values, `coverage` and `fill`."""
    tags: Sequence[str] = ()


class Source:
    """The history that points are made from."""

    def __init__(self, db: Database, snapshot: Snapshot, event_filter: Filter) -> None:
        self.db, self._event_filter = db, event_filter
        [summary] = db.sql(_SUMMARY).fetchall()
        self._first, self._last, self._undated, self._unsure, self._closed_undated = summary
        self._knowledge = Knowledge(db, "items", snapshot, event_filter, self._last)
        self._warned: set[str] = set()

    def rows(self, query: str, parameters: Sequence[object] = ()) -> Iterator[tuple[Any, ...]]:
        for batch in self.db.sql(query, params=parameters).to_arrow_reader(BATCH_ROWS):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def finished(self, points: pa.Table, need: Need, past: bool) -> pa.Table:
        """Those within the range, with their coverage. With `past`, each rests on all before it."""
        for test, bound in (
            (pc.greater_equal, self._event_filter.start),
            (pc.less, self._event_filter.end),
        ):
            if bound:
                points = points.filter(test(points["time"], pa.scalar(bound, TIME)))
        known = self._knowledge.known(need)
        seconds = pc.divide(points["time"].cast(pa.int64()), 10**6).to_pylist()
        whole = (known.without_a_break() if past else known).holds(seconds)
        if "inferred" in points.column_names and points["inferred"].type == pa.bool_():
            whole = pc.and_not(whole, points["inferred"].fill_null(False))
        for warning in self._warnings(need, past):
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)
        fill = self._knowledge.fill(need)
        points = points.append_column("coverage", pc.if_else(whole, "complete", "incomplete"))
        return points.append_column("fill", pc.if_else(whole, pa.scalar(None, pa.string()), fill))

    def _warnings(self, need: Need, past: bool) -> Iterator[str]:
        yield from reused_names(self._event_filter)
        if self._first is None:
            yield self._knowledge.nothing()
            return
        start, end = self._event_filter.start, self._event_filter.end
        first = max(BEGINNING, int(start.timestamp())) if start else self._first
        last = int(end.timestamp()) if end else max(self._last, first + 1)
        yield from self._knowledge.explain(need, first, last, past)
        if self._undated:
            yield f"{counted(self._undated, 'item')} of unknown creation time, so with no `opened`"
        if self._unsure:
            yield f"{counted(self._unsure, 'pull request')} {MERGE_UNKNOWN}"
        if self._closed_undated:
            yield f"{counted(self._closed_undated, 'pull request')} {CLOSING_UNDATED}"


def from_history(settings: Settings, make: Callable[[Source], T]) -> T:
    """`make` is called again if a purge overtakes it."""

    def read(snapshot: Snapshot) -> T:
        event_filter = selected(settings, snapshot)
        with history(snapshot, event_filter) as db:
            return make(Source(db, snapshot, event_filter))

    return reading(Lake.open(settings.store), read)


def times(seconds: pa.Array | pa.ChunkedArray) -> pa.Array:
    return seconds.cast(pa.timestamp("s", "UTC")).cast(TIME)
