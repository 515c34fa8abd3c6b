"""A snapshot: the files that make up the lake at one version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import Any

import pyarrow as pa

from ghtide.stores.lake.files import DataFile, from_micros
from ghtide.stores.lake.root import Root
from ghtide.stores.lake.schema import ABOUT_EVENTS, Kind

_ORDER = attrgetter("first_batch", "first", "path")
_ACTION_COLUMNS = {
    "path": "path",
    "kind": "partition.kind",
    "month": "partition.month",
    "size": "size_bytes",
    "rows": "num_records",
    "first": "min.created_at",
    "last": "max.created_at",
    "first_batch": "min.batch",
    "last_batch": "max.batch",
}
"""Where Delta's add actions hold each field of a `DataFile`."""
_TIMES = ("first", "last")


class Snapshot:
    """The lake's files at one version. Every list of them is in the order of their batches."""

    def __init__(self, root: Root, files: list[DataFile] | pa.Table) -> None:
        """`files` may be Delta's add actions, which become records only when they are asked for."""
        self.root = root
        self._listing = files
        self._columns: dict[str, list[Any]] = {}
        self._by_kinds: dict[tuple[Kind, ...], list[DataFile]] = {}

    @cached_property
    def all_files(self) -> list[DataFile]:
        """The files of every kind."""
        return self._records([True] * len(self._listing))

    def files(self, *kinds: Kind) -> list[DataFile]:
        """Returns the files of these kinds, in a list that the caller may change."""
        if kinds not in self._by_kinds:
            self._by_kinds[kinds] = self._records([kind in kinds for kind in self._column("kind")])
        return list(self._by_kinds[kinds])

    def changed(self, add: Iterable[DataFile], remove: Iterable[DataFile]) -> "Snapshot":
        """Returns the snapshot that adding and removing these files gives."""
        removed = {file.path for file in remove}
        kept = (file for file in self.all_files if file.path not in removed)
        return Snapshot(self.root, sorted([*kept, *add], key=_ORDER))

    def within(self, start: datetime | None, end: datetime | None) -> "Snapshot":
        """Leaves out the files of events outside a time range, each of which DuckDB would open."""
        if not (start or end):
            return self
        dated = ("events", "commits", *ABOUT_EVENTS)

        def is_outside(file: DataFile) -> bool:
            is_apart = (start and file.last < start) or (end and file.first >= end)
            return bool(is_apart) and file.kind in dated

        return Snapshot(self.root, [file for file in self.all_files if not is_outside(file)])

    def of_month(self, kind: Kind, month: str) -> list[DataFile]:
        """Returns the files of one partition."""
        return self.by_month.get((kind, month), [])

    @cached_property
    def by_month(self) -> dict[tuple[Kind, str], list[DataFile]]:
        """The files of each partition."""
        files = defaultdict(list)
        for file in self.all_files:
            files[file.kind, file.month].append(file)
        return dict(files)

    @cached_property
    def last_batch(self) -> int:
        """The highest batch number. A restore can repeat it, unlike a `LakeState`."""
        return max(self._column("last_batch"), default=0)

    @cached_property
    def last_batches(self) -> dict[Kind, int]:
        """The highest batch number of each kind that has any rows."""
        highest: dict[Kind, int] = {}
        for kind, batch in zip(self._column("kind"), self._column("last_batch"), strict=True):
            if batch > highest.get(kind, -1):
                highest[kind] = batch
        return highest

    def _column(self, field: str) -> list[Any]:
        """One field of every file in the listing. Delta's times stay microseconds."""
        if field not in self._columns:
            if isinstance(self._listing, list):
                values = list(map(attrgetter(field), self._listing))
            else:
                column = self._listing[_ACTION_COLUMNS[field]].combine_chunks()
                values = (column.view(pa.int64()) if field in _TIMES else column).to_pylist()
            self._columns[field] = values
        return self._columns[field]

    def _records(self, chosen: list[bool]) -> list[DataFile]:
        if isinstance(self._listing, list):
            return list(compress(self._listing, chosen))

        def values(field: str) -> Iterator[Any]:
            picked = compress(self._column(field), chosen)
            return map(from_micros, picked) if field in _TIMES else picked

        return sorted(map(DataFile, *map(values, _ACTION_COLUMNS)), key=_ORDER)
