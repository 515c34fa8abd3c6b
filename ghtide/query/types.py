"""Carries a DuckDB result into Arrow without changing any value.

DuckDB's own conversion drops the offset of a TIMETZ, overflows on a UHUGEINT or a long INTERVAL,
and gives the internal bytes of several other types. Such values travel as text instead, or in a
wrapper: a struct whose first field has one of the names below.
"""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:  # a command that prints rows need not load DuckDB
    from duckdb import DuckDBPyRelation

INTEGER, INTERVAL, UNION, VARIANT = _WRAPPERS = (
    "ghtide:digits",
    "ghtide:months",
    "ghtide:tag",
    "ghtide:json",
)

_AS_TEXT = ("time with time zone", "bit", "geometry", "type")
_MICROSECONDS = "hour({0}) * 3600000000 + minute({0}) * 60000000 + microsecond({0})"


def exact_rows(result: "DuckDBPyRelation", batch_rows: int) -> pa.RecordBatchReader:
    """Streams a query's result, with text and wrappers in place of what Arrow would distort."""
    columns = [f"#{number}" for number in range(1, len(result.columns) + 1)]
    exact = list(map(_exact, columns, result.types))
    if exact != columns:
        named = zip(exact, map(_identifier, result.columns), strict=True)
        result = result.project(", ".join(f"{value} AS {name}" for value, name in named))
    return result.to_arrow_reader(batch_rows)


def _exact(value: str, type: Any) -> str:
    """An SQL expression for a value of a DuckDB type. It is `value` itself if Arrow holds that."""
    match type.id:
        case name if name in _AS_TEXT:
            return f"{value}::VARCHAR"
        case "uhugeint" | "bignum":
            return _struct(value, {INTEGER: f"{value}::VARCHAR"})
        case "variant":
            return _struct(value, {VARIANT: f"{value}::JSON"})
        case "interval":
            months, micros = f"12 * year({value}) + month({value})", _MICROSECONDS.format(value)
            return _struct(value, {INTERVAL: months, "days": f"day({value})", "micros": micros})
        case "union":
            members = {
                name: _exact(f"union_extract({value}, {sql_literal(name)})", member)
                for name, member in type.children[1:]  # the first is the tag
            }
            return _struct(value, {UNION: f"union_tag({value})::VARCHAR", **members})
        case "list" | "array":
            item = _exact("item", type.children[0][1])
            return value if item == "item" else f"list_transform({value}, lambda item: {item})"
        case "map":
            entry = _exact_fields("entry", type)
            entries = f"list_transform(map_entries({value}), lambda entry: {entry})"
            return value if entry == "entry" else f"map_from_entries({entries})"
        case "struct" | "tuple":
            return _exact_fields(value, type)
    return value


def _exact_fields(value: str, type: Any) -> str:
    plain, exact = {}, {}
    for number, (name, field) in enumerate(type.children, 1):
        label = name or f"element{number}"  # as DuckDB names the fields of a tuple for Arrow
        plain[label] = f"struct_extract_at({value}, {number})"
        exact[label] = _exact(plain[label], field)
    return value if exact == plain else _struct(value, exact)


def _struct(unless_null: str, fields: dict[str, str]) -> str:
    listed = ", ".join(f"{_identifier(name)} := {value}" for name, value in fields.items())
    return f"(CASE WHEN {unless_null} IS NOT NULL THEN struct_pack({listed}) END)"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_literal(text: str) -> str:
    """A text as a quoted SQL string."""
    return "'" + text.replace("'", "''") + "'"


def wrapper_of(type: pa.DataType) -> str | None:
    """Which of the wrappers an Arrow type is, if any."""
    if pa.types.is_struct(type) and type.num_fields and type.field(0).name in _WRAPPERS:
        return str(type.field(0).name)
    return None


def is_list(type: pa.DataType) -> bool:
    """Whether an Arrow type is a list of any length or of a fixed one, or a map."""
    return bool(
        pa.types.is_list(type) or pa.types.is_fixed_size_list(type) or pa.types.is_map(type)
    )


def as_plain_list(column: pa.Array) -> pa.ListArray:
    """A column for which `is_list` holds, as lists that use all their items. Maps list entries."""
    import pyarrow.compute as pc

    lists = column.cast(pa.list_(column.type.field(0)))
    lengths = pc.list_value_length(lists).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    return pa.ListArray.from_arrays(offsets, lists.flatten(), mask=column.is_null())


def distinct_names(names: list[str]) -> list[str]:
    """Numbers each repeat of a column's name, avoiding the names of all other columns."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 0
        while candidate in distinct or (number and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct.append(candidate)
    return distinct
