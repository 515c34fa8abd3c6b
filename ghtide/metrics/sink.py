"""Keeps a measurement in InfluxDB equal to a series, by sending only the difference."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from urllib.parse import quote

import msgspec
from filelock import FileLock

from ghtide.config import Settings
from ghtide.digests import digest
from ghtide.errors import GhtideError, UsageError
from ghtide.events.periods import floor, following
from ghtide.events.times import now
from ghtide.metrics.difference import Sent, Written, difference
from ghtide.metrics.figures import By
from ghtide.metrics.health import health
from ghtide.metrics.influx import Influx
from ghtide.metrics.line_protocol import lines
from ghtide.metrics.series import Series
from ghtide.stores.lake.metadata import retained_from
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.root import Root
from ghtide.stores.lake.table import Lake

_FORMAT = 1
_LINES_A_REQUEST = 5000
_LONGEST_TAG = 200
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,199}")


class _State(msgspec.Struct):
    format: int
    sent: msgspec.Raw


def write_health(
    settings: Settings,
    influx: Influx,
    by: By = "week",
    ignore: Iterable[str] = (),
    name: str = "health",
    rewrite: bool = False,
) -> Written:
    """The ready-made metrics. The range grows to whole periods, or a part would replace a whole."""
    start, end = settings.span()
    if end and floor(end, by) < end <= now():
        end = following(floor(end, by), by)
    settings = settings.replace(start=start and floor(start, by), end=end)
    points = health(settings, by, ignore).rename_columns({"period": "time"})
    series = Series(name, points, ["metric", "label"])
    return write_series(settings, influx, series, {"period": by}, rewrite)


def write_series(
    settings: Settings,
    influx: Influx,
    series: Series,
    tags: Mapping[str, str] = {},
    rewrite: bool = False,
) -> Written:
    """`settings` are those that the series was made with. `rewrite` sends every point again."""
    if not _NAME.fullmatch(series.name):
        raise UsageError(
            f"{series.name!r} cannot name a measurement; use letters, digits and _.:/-"
        )
    tags = {"repository": _subject(settings), **tags}
    for name in series.points.column_names:
        if name in tags or name.startswith("_"):
            raise UsageError(
                f"{series.name!r} uses the name {name!r}, which the sink or InfluxDB sets itself"
            )
    lake = Lake.open(settings.store)
    start, end = settings.span()
    retained = reading(lake, retained_from)
    place = influx.url.rstrip("/"), influx.database, influx.org, influx.bucket
    path = f"_sinks/influx-{digest(place, series.name, tags)}.msgpack"
    # What lies outside the range, or what retention took from the lake, is still true.
    first = max(_nanoseconds(start, -(2**63)), _nanoseconds(retained, -(2**63)))
    last = _nanoseconds(end, 2**63)
    with FileLock((lake.root.home / path).with_suffix(".lock")), influx.connected() as connection:
        sent = _load(lake.root, path)
        current = [line for line in lines(series, tags) if not sent or line.nanoseconds >= first]
        change = difference(sent, current, range(first, last), rewrite)
        if not (change.due or change.holes):
            connection.ping()
            return change.counts
        _save(lake.root, path, change.during)
        for hole in change.holes:
            connection.delete(series.name, tags, *hole)
        for offset in range(0, len(change.due), _LINES_A_REQUEST):
            connection.write(change.due[offset : offset + _LINES_A_REQUEST])
        _save(lake.root, path, change.after)
    return change.counts


def _subject(settings: Settings) -> str:
    """A watch-list goes by its file's name, so that the series outlasts a change to the list."""
    names = sorted(settings.replace(watchlist=None).filter().repos)
    names += [quote(str(settings.watchlist))] if settings.watchlist else []
    subject = ",".join(names) or "all"
    # Each line repeats it, and InfluxDB takes 64 kB of tags at most.
    return subject if len(subject) <= _LONGEST_TAG else f"{subject[:100]}...{digest(subject)}"


def _nanoseconds(time: datetime | None, default: int) -> int:
    return int(time.timestamp()) * 10**9 if time else default


def _load(root: Root, path: str) -> Sent:
    try:
        state = msgspec.msgpack.decode(root.read(path), type=_State)
        if state.format > _FORMAT:
            raise UsageError(f"{root}/{path} has format {state.format}; upgrade ghtide")
        return msgspec.msgpack.decode(state.sent, type=Sent)
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise GhtideError(
            f"{root}/{path} is damaged; delete it, and every point is sent again"
        ) from None


def _save(root: Root, path: str, sent: Sent) -> None:
    root.write(path, msgspec.msgpack.encode({"format": _FORMAT, "sent": sent}))
