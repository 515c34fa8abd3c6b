"""CSV below its header."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from ghtide.rankings.tables.blocks import Block, as_table, folded, line_count, pieces

_LONGEST_CELL_LINES = 200


def headings_in(line: str, delimiter: str) -> list[str]:
    """Splits a line that may be the header."""
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return []


class Csv:
    """Of two columns with one heading, the first is read."""

    def __init__(self, headings: list[str], delimiter: str, wanted: Collection[str]) -> None:
        self._headings, self._delimiter = headings, delimiter
        self._names = list(map(folded, headings))
        self._wanted = [name for name in dict.fromkeys(self._names) if name in wanted]

    def blocks(self, head: str, file: TextIO, first_line: int) -> Iterator[Block]:
        def rest_of_cell(text: str) -> str:
            rest, quotes = "", text.count('"')
            for line in islice(file, _LONGEST_CELL_LINES if quotes % 2 else 0):
                rest += line
                if line.count('"') % 2:
                    break
            return rest

        for line, text in pieces(head, file, first_line, rest_of_cell):
            yield self._at_once(text, line) or self._row_by_row(text, line)

    def _at_once(self, text: str, line: int) -> Block | None:
        if text.count('"') % 2 or f'{self._delimiter} "' in text:
            return None
        with suppress(pa.ArrowInvalid):
            rows = pyarrow.csv.read_csv(
                pa.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(
                    include_columns=self._wanted,
                    column_types=dict.fromkeys(self._wanted, pa.string()),
                ),
            )
            if rows.num_rows == line_count(text):
                return Block(rows, range(line, line + rows.num_rows), [], self._headings)
        return None

    def _row_by_row(self, text: str, first_line: int) -> Block:
        lines = io.StringIO(text).readlines()
        records, numbers, bad, at = [], [], [], 0
        while at < len(lines):
            try:
                cells, length = self._row(lines[n] for n in range(at, len(lines)))
            except csv.Error as error:  # a stray quote must not take the rows below with it
                bad.append((first_line + at, str(error)))
                at += 1
                continue
            named_cells = list(zip(self._names, cells, strict=False))
            records.append(dict(reversed(named_cells)))
            numbers.append(first_line + at)
            at += length
        return Block(as_table(records, self._wanted), numbers, bad, self._headings)

    def _row(self, lines: Iterable[str]) -> tuple[list[str], int]:
        """The first row, and how many lines it takes."""
        lines = islice(lines, _LONGEST_CELL_LINES)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            raise csv.Error("its quotes do not pair up, or a cell is far too long") from None
        is_short, beyond = any(self._names[len(cells) :]), cells[len(self._names) :]
        if "".join(cells).strip() and (is_short or "".join(beyond).strip()):
            raise csv.Error(f"it has {len(cells)} cells and the header {len(self._names)}")
        return cells, reader.line_num
