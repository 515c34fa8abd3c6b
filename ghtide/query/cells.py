"""Arrow columns as plain values and as text, spelled alike in every format."""

import json
import math
import re
from decimal import Decimal
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow as pa

from ghtide.query import types
from ghtide.query.times import duration_text, is_time, time_texts

ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)

_ESCAPED_BYTE = re.compile(rb"""[^ -~]|['"\\]""")
_NOT_FINITE = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}


def values(column: pa.Array) -> list[Any]:
    """The values of a column, for `ENCODER`. Times and durations are in ISO 8601."""
    type = column.type
    if is_time(type):
        return list(time_texts(column).to_pylist())
    if pa.types.is_struct(type):
        return _structs(column)
    if types.is_list(type):
        return _lists(column)
    if pa.types.is_float32(type):  # by way of text, 0.1 does not become 0.10000000149011612
        column = column.cast(pa.string()).cast(pa.float64())

    found: list[Any] = column.to_pylist()
    if pa.types.is_floating(type):  # JSON has no number for these, and null would mean unknown
        return [x if x is None or math.isfinite(x) else str(x) for x in found]
    if has_tiny_decimals(type):
        return [None if x is None else msgspec.Raw(format(x, "f")) for x in found]
    if pa.types.is_binary(type):
        return [None if x is None else _blob_text(x) for x in found]
    return found


def texts(column: pa.Array) -> list[str | None]:
    """The values of a column as text. Lists, structs and maps are JSON."""
    found = values(column)
    if pa.types.is_string(column.type) or is_time(column.type):
        return found
    if not column.null_count and (is_number(column.type) or pa.types.is_boolean(column.type)):
        return list(ENCODER.encode_lines(found).decode().replace('"', "").splitlines())
    return list(map(_text, found))


def is_number(type: pa.DataType) -> bool:
    """Whether a column of an Arrow type holds numbers."""
    return bool(
        pa.types.is_integer(type)
        or pa.types.is_floating(type)
        or pa.types.is_decimal(type)
        or types.wrapper_of(type) == types.INTEGER
    )


def has_tiny_decimals(type: pa.DataType) -> bool:
    """Whether a type has decimals that Python and Arrow write with an exponent, such as 0E-7."""
    return bool(pa.types.is_decimal(type) and type.scale > 6)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return ENCODER.encode(value).decode().strip('"')


def _lists(column: pa.Array) -> list[Any]:
    """A map is a list of pairs, since its keys need not be text."""
    lists = types.as_plain_list(column)
    items = values(lists.values)
    if pa.types.is_map(column.type):
        items = [list(entry.values()) for entry in items]
    spans = zip(column.is_valid().to_pylist(), pairwise(lists.offsets.to_pylist()), strict=True)
    return [items[start:end] if valid else None for valid, (start, end) in spans]


def _structs(column: pa.Array) -> list[Any]:
    names, wrapper = column.type.names, types.wrapper_of(column.type)
    rows = zip(column.is_valid().to_pylist(), *map(values, column.flatten()), strict=True)
    return [_struct(wrapper, names, fields) if valid else None for valid, *fields in rows]


def _struct(wrapper: str | None, names: list[str], fields: list[Any]) -> Any:
    match wrapper:
        case types.INTEGER:
            return msgspec.Raw(fields[0])
        case types.INTERVAL:
            return duration_text(*fields)
        case types.UNION:
            return fields[names.index(fields[0])]
        case types.VARIANT:
            return json.loads(fields[0], parse_float=Decimal, parse_constant=_NOT_FINITE.get)
    return dict(zip(names, fields, strict=True))


def _blob_text(blob: bytes) -> str:
    """As DuckDB spells it, and reads it back."""
    return _ESCAPED_BYTE.sub(lambda byte: rb"\x%02X" % ord(byte[0]), blob).decode()
