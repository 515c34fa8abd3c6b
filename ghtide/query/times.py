"""Spells Arrow's dates, times and timestamps, and DuckDB's intervals, in ISO 8601."""

from datetime import date, timedelta

import pyarrow as pa

_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_IN_A_DAY = 86_400
_PYTHONS_DAYS = range(-719_162, 2_932_897)  # the years 1 to 9999, counted from 1970
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats


def is_time(type: pa.DataType) -> bool:
    """Whether an Arrow type is one of DuckDB's dates, times of day or timestamps."""
    return bool(pa.types.is_timestamp(type) or pa.types.is_date32(type) or pa.types.is_time64(type))


def fits_python(column: pa.Array) -> bool:
    """Whether a column of times is free of infinity, 24:00 and years outside 1 to 9999."""
    import pyarrow.compute as pc

    type = column.type
    days = range(1) if pa.types.is_time(type) else _PYTHONS_DAYS
    extremes = filter(None, pc.min_max(_ticks(column)).as_py().values())
    return all(not _is_infinite(x, type) and x // _in_a_day(type) in days for x in extremes)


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
    spelled = pc.binary_replace_slice(naive.cast(pa.string()), 10, 11, "T")
    spelled = pc.replace_substring(spelled, ".000000", "")
    return pc.binary_join_element_wise(spelled, "Z", "") if type.tz else spelled


def duration_text(months: int, days: int, microseconds: int) -> str:
    """An interval as text. Its three parts stay apart, since months and days vary in length."""
    seconds, fraction = divmod(abs(microseconds), 10**6)
    digits = f"{seconds}.{fraction:06}".rstrip("0").rstrip(".")
    return f"P{months}M{days}DT{'-' if microseconds < 0 else ''}{digits}S"


def _ticks(column: pa.Array) -> pa.Array:
    return column.view(pa.int32() if pa.types.is_date(column.type) else pa.int64())


def _in_a_day(type: pa.DataType) -> int:
    return 1 if pa.types.is_date(type) else _SECONDS_IN_A_DAY * _IN_A_SECOND[type.unit]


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
    days, rest = divmod(ticks, _in_a_day(type))
    return f"{_date_text(days)}T{_clock_text(rest, type.unit)}{'Z' if type.tz else ''}"


def _date_text(days: int) -> str:
    """As in ISO 8601, the year 0 is 1 BC."""
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)
    day = date(1970, 1, 1) + timedelta(rest)
    year = day.year + 400 * cycles
    return f"{'-' if year < 0 else ''}{abs(year):04}-{day:%m-%d}"


def _clock_text(ticks: int, unit: str) -> str:
    seconds, nanoseconds = divmod(ticks * (10**9 // _IN_A_SECOND[unit]), 10**9)
    fraction = f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
