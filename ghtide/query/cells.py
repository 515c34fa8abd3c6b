"""Converts Arrow columns to plain values and to text, in the same way for every output format."""

import json
import math
import re
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow as pa

from ghtide.query import types

ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)

_ESCAPED_BYTE = re.compile(rb"""[^ -~]|['"\\]""")
_NOT_FINITE = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86_400
_PYTHON_DAYS = range(-719_162, 2_932_897)  # the years 1 to 9999, counted from 1970
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats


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
    """The values of a list or map column. A map becomes pairs, as its keys need not be text."""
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
    """A blob in the escaped form that DuckDB prints and parses."""
    return _ESCAPED_BYTE.sub(lambda byte: rb"\x%02X" % ord(byte[0]), blob).decode()


def is_time(type: pa.DataType) -> bool:
    """Whether an Arrow type is one of DuckDB's dates, times of day or timestamps."""
    return bool(pa.types.is_timestamp(type) or pa.types.is_date32(type) or pa.types.is_time64(type))


def fits_python(column: pa.Array) -> bool:
    """Whether a column of times is free of infinity, 24:00 and years outside 1 to 9999."""
    import pyarrow.compute as pc

    type = column.type
    days = range(1) if pa.types.is_time(type) else _PYTHON_DAYS
    extremes = filter(None, pc.min_max(_ticks(column)).as_py().values())
    return all(not _is_infinite(x, type) and x // _ticks_per_day(type) in days for x in extremes)


def time_texts(column: pa.Array) -> pa.Array:
    """A column of times as text. A timestamp with a zone is in UTC."""
    import pyarrow.compute as pc

    type = column.type
    if pa.types.is_time(type) or getattr(type, "unit", None) == "ns" or not fits_python(column):
        ticks = _ticks(column).to_pylist()
        return pa.array([None if x is None else _time_text(x, type) for x in ticks], pa.string())
    if pa.types.is_date(type):
        return column.cast(pa.string())
    # A cast and two edits are ten times as fast as `strftime`.
    naive = column.cast(pa.timestamp("us"))
    text = pc.binary_replace_slice(naive.cast(pa.string()), 10, 11, "T")
    text = pc.replace_substring(text, ".000000", "")
    return pc.binary_join_element_wise(text, "Z", "") if type.tz else text


def duration_text(months: int, days: int, microseconds: int) -> str:
    """An interval as text. Its three parts stay apart, since months and days vary in length."""
    seconds, fraction = divmod(abs(microseconds), 10**6)
    digits = f"{seconds}.{fraction:06}".rstrip("0").rstrip(".")
    return f"P{months}M{days}DT{'-' if microseconds < 0 else ''}{digits}S"


def _ticks(column: pa.Array) -> pa.Array:
    return column.view(pa.int32() if pa.types.is_date(column.type) else pa.int64())


def _ticks_per_day(type: pa.DataType) -> int:
    return 1 if pa.types.is_date(type) else _SECONDS_PER_DAY * _TICKS_PER_SECOND[type.unit]


def _is_infinite(ticks: int, type: pa.DataType) -> bool:
    """DuckDB writes infinity as the largest number, in any unit."""
    return bool(abs(ticks) == 2 ** (type.bit_width - 1) - 1)


def _time_text(ticks: int, type: pa.DataType) -> str:
    if _is_infinite(ticks, type):
        return "infinity" if ticks > 0 else "-infinity"
    if pa.types.is_date(type):
        return _date_text(ticks)
    if pa.types.is_time(type):
        return _clock_text(ticks, type.unit)
    days, rest = divmod(ticks, _ticks_per_day(type))
    return f"{_date_text(days)}T{_clock_text(rest, type.unit)}{'Z' if type.tz else ''}"


def _date_text(days: int) -> str:
    """As in ISO 8601, the year 0 is 1 BC."""
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)
    day = date(1970, 1, 1) + timedelta(rest)
    year = day.year + 400 * cycles
    return f"{'-' if year < 0 else ''}{abs(year):04}-{day:%m-%d}"


def _clock_text(ticks: int, unit: str) -> str:
    seconds, nanoseconds = divmod(ticks * (10**9 // _TICKS_PER_SECOND[unit]), 10**9)
    fraction = f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
