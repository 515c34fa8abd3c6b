"""Reads CSV as people save it: any common delimiter, a title above the header, stray quotes."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Self

from ghtide.io.errors import DamagedError
from ghtide.io.streams import MAX_RECORD, Overlong, line_blocks, too_long

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20
"""How many lines are searched for the header."""
NOT_UTF8 = "it is not UTF-8; save it as 'CSV UTF-8'"


class Header(NamedTuple):
    """A table's header, and where it is in the file."""

    headings: list[str]
    delimiter: str
    line: int
    end: int
    """The offset of the first byte after it."""


class Row(NamedTuple):
    """The cells that begin on one line. If they are no row of the table, `error` says why."""

    line: int
    cells: list[str]
    error: str | None = None


@lru_cache(maxsize=1024)
def folded(heading: str) -> str:
    """Normalises a heading, so that `Owner Login`, `owner_login` and `owner.login` are one."""
    return re.sub(r"[\W_]", "", heading.lower())


def find_header(head: bytes, is_header: Callable[[set[str]], bool]) -> Header | None:
    """Finds the first line whose `folded` headings `is_header` accepts, with any delimiter."""
    end = 0
    for number, line in enumerate(head.splitlines(keepends=True)[:HEADER_WITHIN], 1):
        end += len(line)
        text = line.decode(errors="replace")
        for delimiter in DELIMITERS:
            headings = [cell.strip() for cell in _split(text, delimiter)]
            if is_header(set(map(folded, headings))):
                return Header(headings, delimiter, number, end)
    return None


class Reader:
    """Splits a stream of bytes into rows. A bad row costs only itself.

    Given `headings`, a row with more or fewer cells is bad. `errors` is as for `bytes.decode`.
    """

    def __init__(
        self,
        pieces: Iterable[bytes],
        delimiter: str,
        headings: Sequence[str] = (),
        first_line: int = 1,
        errors: str = "strict",
    ) -> None:
        csv.field_size_limit(MAX_RECORD)
        self.blocks = _whole_lines(pieces)
        """The input still to come. Each block goes to `rows_in`, or is counted in `line`."""
        self.line = first_line
        """The number of the line that the next row begins on."""
        self._delimiter, self._errors = delimiter, errors
        self._names = list(map(folded, headings))
        self._pending: deque[bytes] = deque()

    @classmethod
    def below(
        cls, header: Header, head: bytes, rest: Iterable[bytes], errors: str = "strict"
    ) -> Self:
        """A reader of the rows below a header that was found in `head`."""
        pieces = chain([head[header.end :]], rest)
        return cls(pieces, header.delimiter, header.headings, header.line + 1, errors)

    def rows(self) -> Iterator[Row]:
        """Yields every row that is not blank."""
        for block in self.blocks:
            yield from self.rows_in(block)

    def rows_in(self, block: bytes) -> Iterator[Row]:
        """Yields the rows of a block, and of the next too if a quoted cell goes on into it."""
        self._pending.extend(block.splitlines())
        suspects = 0  # lines that a stray quote ran over, which are not searched a second time
        while self._pending:
            lines: list[bytes] = []
            cells, error = self._parse(lines, may_span=not suspects)
            suspects = max(suspects - 1, 0)
            if error and len(lines) > 1:  # a stray quote must not take the rows below with it
                self._pending.extendleft(reversed(lines[1:]))
                suspects, lines = len(lines) - 2, lines[:1]
                cells = _split(self._decoded(lines[0]), self._delimiter)
            if error or "".join(cells).strip():
                yield Row(self.line, cells, error)
            self.line += len(lines)

    def _parse(self, lines: list[bytes], may_span: bool) -> tuple[list[str], str | None]:
        """Parses the next row, and adds the lines that it takes to `lines`."""
        text = self._take(lines, may_span)
        reader = csv.reader(text, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = _split(self._decoded(lines[0]), self._delimiter)
            # Text after a closing quote, often a space, is harmless.
            if len(lines) > 1 or lines[0].count(b'"') % 2:
                return cells, "its quotes do not pair up, or a cell is far too long"
        width = len(self._names)
        if width and len(cells) != width and "".join(cells).strip():
            is_short, surplus = any(self._names[len(cells) :]), "".join(cells[width:])
            if is_short or surplus.strip():
                return cells, f"it has {len(cells)} cells and the header {width}"
        return cells, None

    def _take(self, lines: list[bytes], may_span: bool) -> Iterator[str]:
        size = 0
        while size <= MAX_RECORD:
            if not self._pending:
                block = next(self.blocks, None)
                if block is None:
                    return
                self._pending.extend(block.splitlines())
            lines.append(self._pending.popleft())
            size += len(lines[-1]) + 1
            yield self._decoded(lines[-1]) + "\n"
            if not may_span:
                return

    def _decoded(self, line: bytes) -> str:
        try:
            return line.decode(errors=self._errors)
        except UnicodeDecodeError:
            raise DamagedError(NOT_UTF8) from None


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for block in line_blocks(pieces):
        if isinstance(block, Overlong):
            raise DamagedError(too_long())
        if block:
            yield block


def _split(line: str, delimiter: str) -> list[str]:
    """Splits one line, whatever its quotes are like."""
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [line]
