"""Points as lines of InfluxDB's protocol."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ghtide.metrics.series import Series

_SPECIAL = re.compile("[,= ]")
# A tag can hold no line break, and no backslash where it would escape what follows.
_UNREPRESENTABLE = re.compile(r'[\x00-\x1f]|\\(?=[,= "\\\x00-\x1f]|\Z)')


class Line(NamedTuple):
    """One point, in InfluxDB's line protocol."""

    nanoseconds: int
    identity: str
    """All but the values. InfluxDB overwrites a point's fields, and never takes one away."""
    text: str


def lines(series: Series, shared: Mapping[str, str]) -> Iterator[Line]:
    """Formats a series, with the `shared` tags on every point.

    Points of one time and tags lie a nanosecond apart.
    """
    points = series.points
    values = [name for name in points.column_names if name not in ("time", "fill", *series.tags)]
    keys = [_escaped(name) for name in values]
    earlier: Counter[tuple[str, int]] = Counter()
    for batch in points.to_batches(65_536):
        micros = batch["time"].cast(pa.int64()).to_pylist()
        columns = (batch[name].to_pylist() for name in (*series.tags, *values))
        for time, *cells in zip(micros, *columns, strict=True):
            tags = (*shared.items(), *zip(series.tags, cells, strict=False))
            head, exact = _head(series.name, tags)
            fields = [*zip(keys, map(_value, cells[len(series.tags) :]), strict=True), *exact]
            fields = [field for field in fields if field[1]]
            nanoseconds = time * 1000 + earlier[head, time]
            earlier[head, time] += 1
            yield Line(
                nanoseconds,
                f"{head} {[key for key, _ in fields]} {nanoseconds}",
                f"{head} {','.join(map('='.join, fields))} {nanoseconds}",
            )


@lru_cache(maxsize=4096)
def _head(name: str, tags: tuple[tuple[str, str | None], ...]) -> tuple[str, list[tuple[str, str]]]:
    """The measurement with its tags, and a field for each text that its tag cannot hold."""
    given = sorted((key, text) for key, text in tags if text)
    head = ",".join([name, *(f"{_escaped(key)}={_escaped(text)}" for key, text in given)])
    lossy = [(key, text) for key, text in given if _UNREPRESENTABLE.search(text)]
    return head, [(_escaped(f"{key}_exact"), _value(text)) for key, text in lossy]


def _escaped(text: str) -> str:
    text = _UNREPRESENTABLE.sub(lambda found: f"%{ord(found[0]):02X}", text)
    return _SPECIAL.sub(r"\\\g<0>", text)


def _value(value: Any) -> str:
    """Formats a field's value, which is empty if unknown."""
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value}i"
    return repr(value) if value is not None and math.isfinite(value) else ""
