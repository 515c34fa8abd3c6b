"""BigQuery's rows, which come as Arrow batches, as records."""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ghtide.events.payloads import embedded_json
from ghtide.events.record import UNDECODABLE, Account, Record, Repo
from ghtide.sources.records import Broken, Records, reason_of


def records_in(batch: pa.RecordBatch) -> Records:
    others = batch["other"].to_pylist() if "other" in batch.schema.names else [None] * len(batch)
    records = Records()
    for type, second, id, actor, repo, org, public, payload, other in zip(
        batch["type"].to_pylist(),
        since_epoch(batch["created_at"], seconds=1).to_pylist(),
        batch["id"].to_pylist(),
        ids_and_names(batch["actor"], "login"),
        ids_and_names(batch["repo"], "name"),
        ids_and_names(batch["org"], "login"),
        batch["public"].to_pylist(),
        batch["payload"].cast(pa.binary()).to_pylist(),
        others,
        strict=True,
    ):
        record = Record(
            type, second, id, Account(*actor), Repo(*repo), Account(*org), public, other=other
        )
        _add(record, payload or b"", records)
    return records


def _add(record: Record, payload: bytes, records: Records) -> None:
    try:
        if not record.type:
            raise ValueError("the row has no type")
        record.payload = msgspec.Raw(embedded_json(payload) or b"null")
        records.whole.append(record)
    except UNDECODABLE as error:
        record.payload = msgspec.Raw(msgspec.json.encode(payload.decode(errors="replace")))
        records.broken.append(Broken(reason_of(error), msgspec.json.encode(record).decode()))


def count_by_hour_and_type(batch: pa.RecordBatch) -> Iterator[tuple[int, str, int]]:
    """Yields an hour since the epoch, a type, and the number of the batch's rows with both."""
    hours = since_epoch(batch["created_at"], seconds=3600)
    for hour in hours.unique():
        for found in batch["type"].filter(pc.equal(hours, hour)).value_counts().to_pylist():
            yield hour.as_py(), found["values"], found["counts"]


def since_epoch(timestamps: pa.Array, seconds: int) -> pa.Array:
    """In whole units of so many seconds. BigQuery's timestamps are in microseconds."""
    return pc.divide(timestamps.view(pa.int64()), seconds * 10**6)


def ids_and_names(column: pa.StructArray, name: str) -> Iterator[tuple[Any, Any]]:
    ids, names = (pc.struct_field(column, field).to_pylist() for field in ("id", name))
    return zip(ids, names, strict=True)
