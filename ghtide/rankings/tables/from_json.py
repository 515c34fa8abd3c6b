"""JSON Lines, arrays and pretty-printed objects."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.json

from ghtide.errors import UsageError
from ghtide.rankings.tables.blocks import Block, as_table, folded, line_count, pieces

_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_WHOLE_LINE = re.compile(r"\A(?:\{.*\n)?\{.*\}[ \t]*$", re.MULTILINE)  # the first may be broken
_WRAPPERS = ("items", "users", "repos", "repositories", "data", "rows")
_MOST_BROKEN = 1000
"""In one text, where each error costs a pass over all before it. So lines go one by one."""
_NO_OBJECT = "it is not a whole JSON object"
_raw_decode = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def json_blocks(
    head: str, file: TextIO, first_line: int, wanted: Collection[str]
) -> Iterator[Block]:
    is_lines = head.startswith("{") and bool(_WHOLE_LINE.search(head))
    for line, text in pieces(head, file, first_line, lambda _: "" if is_lines else file.read()):
        if is_lines and (block := _at_once(text, line, wanted)):
            yield block
        else:
            parts = enumerate(text.split("\n") if is_lines else [text], line)
            yield from _blocks((found for at, part in parts for found in _values(part, at)), wanted)


def _at_once(text: str, line: int, wanted: Collection[str]) -> Block | None:
    with suppress(pa.ArrowException):
        found = pyarrow.json.read_json(pa.py_buffer(text.encode())).flatten()
        columns = {folded(name): found[name] for name in found.column_names}
        texts = {name: columns[name].cast(pa.string()) for name in wanted if name in columns}
        if texts and found.num_rows == line_count(text):
            lines = range(line, line + found.num_rows)
            return Block(pa.table(texts), lines, [], found.column_names)
    return None


def _blocks(values: Iterator[tuple[int, Any]], wanted: Collection[str]) -> Iterator[Block]:
    while some := list(islice(values, 50_000)):
        good = [(line, value) for line, value in some if isinstance(value, dict)]
        bad = [(line, _NO_OBJECT) for line, value in some if not isinstance(value, dict)]
        records = [dict(_cells(value)) for _, value in good]
        headings = list(dict.fromkeys(chain.from_iterable(records)))
        rows = [{folded(name): text for name, text in record.items()} for record in records]
        yield Block(as_table(rows, wanted), [line for line, _ in good], bad, headings)


def _values(text: str, line: int) -> Iterator[tuple[int, Any]]:
    """Each with its line. What is broken is `None`."""
    start = end = broken = 0
    while (between := _BETWEEN_OBJECTS.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            value, end = _raw_decode(text, start)
        except (ValueError, RecursionError):
            value, broken = None, broken + 1
        if broken > _MOST_BROKEN:
            raise UsageError(
                f"the JSON is broken in over {_MOST_BROKEN:,} places, such as at line {line}; "
                "mend it, or save it as JSON Lines"
            )
        if not isinstance(value, dict):
            end = _next_object(text, start)
        yield from ((line, one) for one in _unwrapped(value))


def _unwrapped(value: Any) -> list[Any]:
    """An object may only wrap the rows, as GitHub's search does with `items`."""
    if not isinstance(value, dict) or "login" in value:
        return [value]
    lists = [value[name] for name in _WRAPPERS if isinstance(value.get(name), list)]
    return [row for rows in lists for row in rows] if lists else [value]


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from () if prefix else _cells(value, f"{name}.")
        else:
            text = None if value is None else str(value).encode(errors="replace").decode()
            yield prefix + name, text


def _next_object(text: str, start: int) -> int:
    """Where the next line begins that opens an object as far in as the broken one did."""
    indent = start - text.rfind("\n", 0, start) - 1
    found = re.compile(rf"\n[ \t]{{0,{min(indent, 16)}}}\{{").search(text, start)
    return found.start() if found else len(text)
