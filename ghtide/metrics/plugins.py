"""Feeds plugins the history in order, and gathers their points."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa

from ghtide.config import Settings
from ghtide.errors import GhtideError, UsageError
from ghtide.events.times import utc
from ghtide.metrics.loading import METHODS, load_plugins
from ghtide.metrics.needs import TALK
from ghtide.metrics.records import Comment, Issue, IssueEvent, Point
from ghtide.metrics.scope import Scope
from ghtide.metrics.series import Series, Source, from_history
from ghtide.stores.lake.schema import TIME
from ghtide.usercode import describe

_RESERVED = {"time", "name", "coverage", "fill"}
_ISSUES = """
SELECT repo, number, is_pull, title, author, if(closed IS NULL, 'open', 'closed'), labels,
       created, updated, if(closed_undated, NULL, closed), merged, is_draft, is_bot(author)
FROM items LEFT JOIN closings USING (item) WHERE {scope} ORDER BY updated, item
"""
_EVENTS = """
SELECT time, item, position, true AS is_event, repo, number, event, label, actor, inferred, verdict,
       undated
FROM item_events WHERE {scope}
"""
_COMMENTS = """
SELECT greatest(time, created), item, -1, false, repo, number, id, type, actor, false, body,
       false
FROM item_comments JOIN items USING (item) WHERE {scope}
"""
# An event's `name`, `detail` and `text` are its kind, its label and a review's verdict.
# A comment's are its id, its type and its body.
_IN_ORDER = """
SELECT * EXCLUDE (item, position), is_bot(actor)
FROM ({}) AS t(
    time, item, position, is_event, repo, number, name, detail, actor, inferred, text, undated
)
ORDER BY time, item, position, is_event, name, detail, actor
"""

# Events and comments are drawn from the remarks three times, which would read their files thrice.
_HOLD_REMARKS = """
CREATE TABLE held_remarks AS SELECT * REPLACE ({body} AS body) FROM item_remarks;
CREATE OR REPLACE VIEW item_remarks AS FROM held_remarks
"""

Receiver = Callable[[Any], None]


def run_plugins(
    settings: Settings, plugins: Iterable[object], scope: Scope | None = None
) -> list[Series]:
    """A plugin is a file, an entry point's name, a class, or an object with the methods."""
    makers = load_plugins(plugins)

    def make(source: Source) -> list[Series]:
        running = [_Running(name, maker) for name, maker in makers.items()]
        _feed(source, scope or Scope(), running)
        return [plugin.series(source) for plugin in running]

    return from_history(settings, make)


class _Running:
    def __init__(self, name: str, plugin: object) -> None:
        self._name = name
        self._points: list[dict[str, Any]] = []
        self._tags: dict[str, None] = {}
        self._values: dict[str, None] = {}
        try:
            self._plugin = plugin() if isinstance(plugin, type) else plugin
        except (Exception, SystemExit) as error:
            raise UsageError(f"cannot load the plugin {name!r}: {describe(error)}") from error

    def receivers(self, method: str) -> list[Receiver]:
        if (receive := getattr(self._plugin, method, None)) is None:
            return []

        def guarded(record: Issue | IssueEvent | Comment) -> None:
            try:
                if (result := receive(record)) is not None:
                    for point in [result] if isinstance(result, Point | Mapping) else result:
                        self._add(point)
            except (Exception, SystemExit) as error:
                raise GhtideError(
                    f"the plugin {self._name!r} failed in {method} on "
                    f"{record.repo}#{record.number}: {describe(error)}"
                ) from error

        return [guarded]

    def _add(self, point: object) -> None:
        point = Point(**point) if isinstance(point, Mapping) else point
        if not isinstance(point, Point):
            raise TypeError(f"it returned {point!r:.80}; return a list of ghtide.metrics.Point")
        if not isinstance(point.time, datetime) or point.time.tzinfo is None:
            raise TypeError(f"a point's time is {point.time!r}; give a datetime with a time zone")
        if not point.values:
            raise ValueError("a point has no values; give at least one")
        self._tags.update(dict.fromkeys(point.tags))
        self._values.update(dict.fromkeys(point.values))
        self._points.append({"time": point.time, **point.tags, **point.values})

    def series(self, source: Source) -> Series:
        tags, values = self._tags.keys(), self._values.keys()
        if taken := (tags & values) | ((tags | values) & _RESERVED):
            raise GhtideError(
                f"the plugin {self._name!r} uses the name {min(taken)!r}, which is taken; tags and "
                f"values need names of their own, other than {', '.join(sorted(_RESERVED))}"
            )
        columns = {"time": pa.array([point["time"] for point in self._points], TIME)}
        columns |= {name: self._column(name) for name in (*tags, *values)}
        points = source.finished(pa.table(columns).sort_by("time"), TALK, past=False)
        return Series(self._name, points, list(tags))

    def _column(self, name: str) -> pa.Array:
        cells = [point.get(name) for point in self._points]
        if name in self._tags:
            cells = [None if cell is None else str(cell) for cell in cells]
        kinds = {type(cell) for cell in cells if cell is not None}
        if isinstance(name, str) and name and (kinds <= {int, float} or kinds in ({bool}, {str})):
            try:
                return pa.array(cells)
            except (OverflowError, UnicodeError, pa.ArrowException):
                pass
        raise GhtideError(
            f"the plugin {self._name!r} gives {name!r} values that no column can hold; "
            "give all 64-bit numbers, all text or all booleans, under a name that is text"
        )


def _feed(source: Source, scope: Scope, running: list[_Running]) -> None:
    for_issues, for_events, for_comments = (
        [receiver for plugin in running for receiver in plugin.receivers(method)]
        for method in METHODS
    )
    issues = source.rows(_ISSUES.format(scope=scope.condition("author"))) if for_issues else ()
    for row in issues:
        issue = Issue(*row[:7], *(time and utc(time) for time in row[7:11]), *row[11:])
        for receive in for_issues:
            receive(issue)

    if for_events:
        source.db.execute(_HOLD_REMARKS.format(body="body" if for_comments else "''"))
    parts = [
        part
        for part, event_filter in ((_EVENTS, for_events), (_COMMENTS, for_comments))
        if event_filter
    ]
    query = " UNION ALL ".join(parts).format(scope=scope.condition("author", "actor"))
    rows = source.rows(_IN_ORDER.format(query)) if parts else ()
    for time, is_event, repo, number, name, detail, actor, inferred, text, undated, is_bot in rows:
        if is_event:
            event = IssueEvent(
                repo, number, name, detail, actor, utc(time), inferred, text, undated, is_bot
            )
            for receive in for_events:
                receive(event)
        else:
            comment = Comment(repo, number, name, detail, actor, text or "", utc(time), is_bot)
            for receive in for_comments:
                receive(comment)
