"""Loads plugins, feeds them the history in order, and gathers their points."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa

from ghtide.config import Settings
from ghtide.errors import GhtideError, UsageError
from ghtide.events.times import utc
from ghtide.io.files import user_path
from ghtide.metrics.catalogue import TALK
from ghtide.metrics.records import Comment, Issue, IssueEvent, Point
from ghtide.metrics.series import ItemHistory, Scope, Series, from_history
from ghtide.stores.lake.schema import TIME
from ghtide.usercode import describe, load_file

GROUP = "ghtide.metrics"
METHODS = ("receive_issue", "receive_issue_event", "receive_comment")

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
    """Runs plugins over the selected history, and returns a series for each.

    A plugin is a file, an entry point's name, a class, or an object with the methods.
    """
    makers = load_plugins(plugins)

    def make(history: ItemHistory) -> list[Series]:
        running = [_Running(name, maker) for name, maker in makers.items()]
        _feed(history, scope or Scope(), running)
        return [plugin.series(history) for plugin in running]

    return from_history(settings, make)


def load_plugins(plugins: Iterable[object]) -> dict[str, object]:
    """The plugins by name. Each is a class, an object or a module that has the methods."""
    loaded = {}
    for given in plugins:
        if isinstance(given, str | Path):
            name, plugin = _load(str(given))
        else:
            name, plugin = getattr(given, "__name__", type(given).__name__), given
        if not _receives(plugin):
            raise UsageError(f"the plugin {name!r} has none of {', '.join(METHODS)}")
        if name in loaded:
            raise UsageError(f"two plugins are called {name!r}; rename one")
        loaded[name] = plugin
    return loaded


def _load(given: str) -> tuple[str, object]:
    is_file = given.lower().endswith(".py") or os.sep in given
    installed = None if is_file else entry_points(group=GROUP)
    if installed is not None and given not in installed.names:
        others = ", ".join(sorted(installed.names)) or "none"
        raise UsageError(f"the plugin {given!r} is neither a .py file nor installed ({others} are)")
    name = Path(given).stem if is_file else given
    try:
        if installed is None:
            loaded = load_file(user_path(given), f"ghtide_plugin_{name}")
        else:
            loaded = installed[given].load()
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load the plugin {given!r}: {describe(error)}") from error
    return name, _defined_in(loaded, given) if isinstance(loaded, ModuleType) else loaded


def _defined_in(module: ModuleType, given: str) -> object:
    """The module's one class with the methods, or else the module, which may have them too."""
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__ and _receives(value)
    ]
    leaves = {one for one in classes if not set(classes) & set(one.__subclasses__())}
    if len(leaves) > 1:
        names = ", ".join(sorted(one.__name__ for one in leaves))
        raise UsageError(f"the plugin {given!r} defines {names}; give each a file of its own")
    return leaves.pop() if leaves else module


def _receives(plugin: object) -> bool:
    return any(callable(getattr(plugin, method, None)) for method in METHODS)


class _Running:
    """One plugin during a run, with the points that it has returned."""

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

    def series(self, history: ItemHistory) -> Series:
        tags, values = self._tags.keys(), self._values.keys()
        if taken := (tags & values) | ((tags | values) & _RESERVED):
            raise GhtideError(
                f"the plugin {self._name!r} uses the name {min(taken)!r}, which is taken; tags and "
                f"values need names of their own, other than {', '.join(sorted(_RESERVED))}"
            )
        columns = {"time": pa.array([point["time"] for point in self._points], TIME)}
        columns |= {name: self._column(name) for name in (*tags, *values)}
        points = history.with_coverage(pa.table(columns).sort_by("time"), TALK)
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


def _feed(history: ItemHistory, scope: Scope, running: list[_Running]) -> None:
    for_issues, for_events, for_comments = (
        [receiver for plugin in running for receiver in plugin.receivers(method)]
        for method in METHODS
    )
    issues = history.rows(_ISSUES.format(scope=scope.condition("author"))) if for_issues else ()
    for row in issues:
        issue = Issue(*row[:7], *(time and utc(time) for time in row[7:11]), *row[11:])
        for receive in for_issues:
            receive(issue)

    if for_events:
        history.db.execute(_HOLD_REMARKS.format(body="body" if for_comments else "''"))
    parts = [_EVENTS] if for_events else []
    parts += [_COMMENTS] if for_comments else []
    query = " UNION ALL ".join(parts).format(scope=scope.condition("author", "actor"))
    rows = history.rows(_IN_ORDER.format(query)) if parts else ()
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
