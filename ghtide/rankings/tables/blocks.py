"""What the readers of both formats share."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

_BLOCK = 8 << 20


class Block(NamedTuple):
    rows: pa.Table
    """Text columns, named as `folded` gives their headings."""
    lines: Sequence[int]
    bad: list[tuple[int, str]]
    """Lines that are no row, and why."""
    headings: Sequence[str]
    """Of all columns, wanted or not, as they are written."""


@lru_cache(maxsize=1024)
def folded(heading: str) -> str:
    """`Owner Login`, `owner_login` and `owner.login` are one heading."""
    return re.sub(r"[\W_]", "", heading.lower())


def pieces(
    head: str, file: TextIO, line: int, ending: Callable[[str], str]
) -> Iterator[tuple[int, str]]:
    """Whole lines and the number of the first. `ending` reads on to where a row is sure to end."""
    while text := head + file.read(_BLOCK) + file.readline():
        text += ending(text)
        yield line, text
        head, line = "", line + text.count("\n")


def as_table(records: list[dict[str, Any]], wanted: Collection[str]) -> pa.Table:
    names = sorted({name for record in records for name in record if name in wanted})
    columns = {name: pa.array([one.get(name) for one in records], pa.string()) for name in names}
    return pa.table(columns or {"": pa.nulls(len(records), pa.string())})


def line_count(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))
