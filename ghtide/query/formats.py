"""Writes rows as a table, JSON, JSON Lines, CSV or Parquet, keeping untrusted text inert."""

import re
import shutil
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
import pyarrow as pa

from ghtide.errors import UsageError
from ghtide.query import types
from ghtide.query.cells import ENCODER, has_tiny_decimals, is_number, is_time, texts, values
from ghtide.stores.lake.schema import JSON_COLUMNS
from ghtide.wording import printable

Format = Literal["table", "json", "jsonl", "csv", "parquet"]

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_FORMULA = r"^([\x00\t\r]|\s*[=+\-@])"
_NEGATIVE_NUMBER = r"^-[\d.]+([eE][+-]?\d+)?$"
_TERMINAL_CONTROL = re.compile(
    rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]"
)


def format_for(path: Path) -> Format:
    """The format that a file's suffix stands for."""
    if path.suffix.lower() not in _BY_SUFFIX:
        raise UsageError(
            f"cannot tell the format of {str(path)!r}; end it in {', '.join(_BY_SUFFIX)}, "
            "or give --format"
        )
    return _BY_SUFFIX[path.suffix.lower()]


def write_rows(rows: pa.RecordBatchReader, format: Format, out: BinaryIO) -> int:
    """Streams rows to `out` in a format, and returns how many there were."""
    count = 0
    names = types.distinct_names(rows.schema.names)
    schema = pa.schema(map(pa.Field.with_name, rows.schema, names))

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += batch.num_rows
            if batch.num_rows:
                yield batch.rename_columns(names)

    if format == "parquet":
        _write_parquet(schema, batches(), out)
    elif format == "table":
        _write_table(schema, batches(), out)
    else:
        chunks = (
            _csv_chunks(schema, batches()) if format == "csv" else _json_chunks(batches(), format)
        )
        # In a file, text stays as it was written. On a terminal, that could run commands.
        out.writelines(map(_escape_controls, chunks) if out.isatty() else chunks)
    return count


def _escape_controls(chunk: bytes) -> bytes:
    return _TERMINAL_CONTROL.sub(lambda control: rb"\u%04x" % ord(control[0].decode()), chunk)


def _json_chunks(batches: Iterator[pa.RecordBatch], format: Format) -> Iterator[bytes]:
    opening = b"[\n"
    for batch in batches:
        names = batch.schema.names
        columns = map(_json_values, names, batch.columns)
        records = list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
        lines = ENCODER.encode_lines(records)
        if format == "json":
            lines, opening = opening + lines[:-1].replace(b"\n", b",\n"), b",\n"
        yield lines
    if format == "json":
        yield b"[]\n" if opening == b"[\n" else b"\n]\n"


def _json_values(name: str, column: pa.Array) -> list[Any]:
    """A column's values for JSON, in which the lake's JSON columns become objects, not strings."""
    if name in JSON_COLUMNS and pa.types.is_string(column.type):
        return list(map(_raw_object, column.view(pa.binary()).to_pylist()))
    return values(column)


def _raw_object(text: bytes | None) -> msgspec.Raw | str | None:
    if text is None:
        return None
    try:
        if text[:1] == b"{" and b"\n" not in text:
            return msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        pass  # a query gave that name to something else
    return text.decode()


def _csv_chunks(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    import pyarrow.csv

    headings = types.distinct_names([re.sub(_FORMULA, r"'\1", name) for name in schema.names])
    yield ",".join(map(_quoted, headings)).encode() + b"\n"
    for batch in batches:
        buffer = pa.BufferOutputStream()
        safe = pa.record_batch(list(map(_csv_cells, batch.columns)), names=schema.names)
        pyarrow.csv.write_csv(safe, buffer, pyarrow.csv.WriteOptions(include_header=False))
        yield buffer.getvalue().to_pybytes()


def _csv_cells(column: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    type = column.type
    if is_time(type) or has_tiny_decimals(type) or types.wrapper_of(type) == types.INTEGER:
        return _as_text(column)
    if is_number(type) or pa.types.is_boolean(type):
        return column
    cells = column if pa.types.is_string(type) else _as_text(column)
    formulas = pc.match_substring_regex(cells, _FORMULA)
    if types.wrapper_of(type):  # in a union or a variant, -1 may be a number
        formulas = pc.and_not(formulas, pc.match_substring_regex(cells, _NEGATIVE_NUMBER))
    if not pc.any(formulas).as_py():
        return cells
    return pc.if_else(formulas, pc.binary_join_element_wise("'", cells, ""), cells)


def _as_text(column: pa.Array) -> pa.Array:
    return pa.array(texts(column), pa.string())


def _quoted(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'


def _write_parquet(schema: pa.Schema, batches: Iterator[pa.RecordBatch], out: BinaryIO) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_table(schema: pa.Schema, batches: Iterator[pa.RecordBatch], out: BinaryIO) -> None:
    """Sizes the columns by the first batch of rows. Long cells are cut only on a terminal."""
    widest = max(40, shutil.get_terminal_size().columns // 2) if out.isatty() else None
    pages = ([_table_cells(texts(column), widest) for column in batch.columns] for batch in batches)
    names = _table_cells(schema.names, widest)
    first: list[list[str]] = next(pages, [[] for _ in names])
    widths = (max(map(len, [name, *cells])) for name, cells in zip(names, first, strict=True))
    layout = "  ".join(
        f"%{'' if is_number(type) else '-'}{min(width, widest or 60)}s"
        for type, width in zip(schema.types, widths, strict=True)
    )
    out.write((layout % tuple(names)).rstrip().encode() + b"\n")
    for page in chain([first], pages):
        lines = [(layout % row).rstrip() + "\n" for row in zip(*page, strict=True)]
        out.write("".join(lines).encode())


def _table_cells(column: list[str | None], widest: int | None) -> list[str]:
    cells = [text or "" for text in column]
    if not "".join(cells).isprintable():
        cells = [cell if cell.isprintable() else printable(cell) for cell in cells]
    if widest:
        return [cell if len(cell) <= widest else cell[: widest - 1] + "…" for cell in cells]
    return cells
