"""Reads a CSV or JSON file as blocks of text cells, and knows the line that each row began on.

Arrow reads a block that is a clean row a line. Any other is read row by row, to find what is bad.
"""

import io
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pyarrow as pa

from ghtide.errors import UsageError
from ghtide.rankings.tables.blocks import Block, folded
from ghtide.rankings.tables.from_csv import Csv, headings_in
from ghtide.rankings.tables.from_json import json_blocks

_OPENS_JSON = re.compile(r'[ \t]*(\[\s*[{\]]|\{\s*")')
_HEAD, _HEADER_WITHIN = 1 << 16, 20


def read_table(
    path: Path, wanted: Collection[str], is_header: Callable[[set[str]], bool], needs: str
) -> Iterator[Block]:
    """Only the `wanted` columns. `needs` says in words what `is_header` asks for."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", errors="replace") as file:
            head = file.read(_HEAD) + file.readline()
            if "\0" in head[:8]:
                raise UsageError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as JSON")
            lines = head.split("\n", _HEADER_WITHIN)
            for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
                rest = "\n".join(lines[number:])
                if _OPENS_JSON.match(below := f"{line}\n{rest}"):
                    yield from json_blocks(below, file, number, wanted)
                    return
                for delimiter in ",;\t|":
                    headings = headings_in(line, delimiter)
                    if is_header(set(map(folded, headings))):
                        yield from Csv(headings, delimiter, wanted).blocks(rest, file, number + 1)
                        return
    except OSError as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else error
        raise UsageError(f"cannot read {str(path)!r}: {reason}") from None
    raise UsageError(f"{path} is not JSON, and has no header that names {needs}")
