"""Writes facts to files that await a commit, and keeps forgotten people out of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from ghtide.events.forgotten import Forgotten
from ghtide.events.times import now
from ghtide.stores.lake.columns import array_of
from ghtide.stores.lake.files import DataFile, Folder, conformed, month_of, read_columns
from ghtide.stores.lake.root import Root
from ghtide.stores.lake.rows import about, with_column, without
from ghtide.stores.lake.schema import ABOUT_EVENTS, FACTS, TIME, FactKind


def fact_rows(kind: FactKind, facts: Sequence[msgspec.Struct]) -> pa.Table:
    """Converts facts of one class, whose fields are named as the kind's columns, to rows."""
    names, columns = facts[0].__struct_fields__, zip(*map(astuple, facts), strict=True)
    return pa.table(list(map(array_of, columns, map(FACTS[kind].field, names))), list(names))


def stage_facts(
    folder: Folder,
    kind: FactKind,
    tables: Iterable[pa.Table],
    batch: int,
    source: str,
    seen_at: datetime,
) -> list[DataFile]:
    """Stages facts. Missing columns are null, and a row without its own times gets `seen_at`."""

    def complete(rows: pa.Table) -> pa.Table:
        rows = with_column(
            with_column(conformed(rows, FACTS[kind]), "batch", batch), "source", source
        )
        rows = with_column(rows, "seen_at", rows["seen_at"].fill_null(pa.scalar(seen_at, TIME)))
        return with_column(rows, "created_at", pc.coalesce(rows["created_at"], rows["seen_at"]))

    if kind not in ABOUT_EVENTS:
        return folder.write(kind, month_of(now()), map(complete, tables))
    by_month = defaultdict(list)
    for rows in map(complete, tables):
        months = pc.strftime(rows["created_at"].cast(pa.timestamp("us")), "%Y-%m")
        for month in months.unique().to_pylist():
            by_month[month].append(rows.filter(pc.equal(months, month)))
    return [file for month, rows in by_month.items() for file in folder.write(kind, month, rows)]


def revise_facts(
    folder: Folder, file: DataFile, people: Forgotten, drop: set[str], batch: int
) -> list[DataFile]:
    """Replaces a staged file by one without these people and keys, and with a batch number."""
    if batch == file.last_batch and not drop and not has_facts_about(folder.root, file, people):
        return [file]

    def change(rows: pa.Table) -> pa.Table:
        rows = without(rows, pa.array(drop, pa.string())) if drop else rows
        return with_column(without_people(rows, people), "batch", batch)

    revised = folder.rewrite(file, change)
    folder.discard([file])
    return revised


def has_facts_about(root: Root, file: DataFile, people: Forgotten) -> bool:
    """Whether a file of facts has a row whose actor is one of these people."""
    return bool(people) and bool(
        pc.any(about(read_columns(root, file, ["actor", "actor_id"]), people)).as_py()
    )


def without_people(rows: pa.Table, people: Forgotten) -> pa.Table:
    """The rows whose actor is none of these people."""
    return rows.filter(pc.invert(about(rows, people))) if people else rows
