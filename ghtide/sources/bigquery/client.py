"""Reads day tables, with the Storage Read API or with SQL."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa

from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.events.renames import Name, follow
from ghtide.gcp import calling, exceptions, grpc_client, retry_options
from ghtide.sources.bigquery.rows import (
    count_by_hour_and_type,
    ids_and_names,
    records_in,
    since_epoch,
)
from ghtide.sources.bigquery.tables import DayTable, on_names, restriction
from ghtide.sources.records import Records
from ghtide.wording import size

_COLUMNS = ["type", "created_at", "id", "actor", "repo", "org", "public", "payload"]
# SQL bills each leaf that is named, so the URLs inside the records are left out.
_LEAVES = {
    "actor": "STRUCT(actor.id AS id, actor.login AS login) AS actor",
    "repo": "STRUCT(repo.id AS id, repo.name AS name) AS repo",
    "org": "STRUCT(org.id AS id, org.login AS login) AS org",
}
_ROWS_AT_ONCE = 500
_TIME_AND_TYPE_BYTES = 24
_NAME_BYTES = 150
"""The most that a row's time, type and names come to."""
_SMALLEST_BILL = 10 << 20
_PATIENCE = 60

_Counts = dict[datetime, Counter[str]]


class BigQuery:
    """It never changes from one way of reading to the other, since SQL costs more."""

    def __init__(self, project: str, dataset: str, use_sql: bool, byte_cap: int) -> None:
        self._project, self._dataset = project, dataset
        self.use_sql, self._byte_cap = use_sql, byte_cap
        self.scanned = 0
        """Bytes billed so far; for the Storage Read API, an upper bound."""

    def table(self, day: datetime) -> DayTable | None:
        """Metadata is free. `None` if the table does not exist, as today's does not until 01:08."""
        from google.cloud.bigquery import DEFAULT_RETRY

        name, retry = f"{self._dataset}.{day:%Y%m%d}", DEFAULT_RETRY.with_timeout(_PATIENCE)
        with calling("BigQuery"):
            try:
                table = self._client.get_table(name, retry=retry, timeout=_PATIENCE)
            except exceptions.NotFound:
                return None
        return DayTable(day, table.num_rows or 0, table.num_bytes or 0)

    def rows_by_hour(self, table: DayTable) -> _Counts:
        """Each hour's rows, by type. Tables only grow, so a changed count means new rows."""
        return self._count(table, "created_at IS NOT NULL", _TIME_AND_TYPE_BYTES * table.rows)

    def count(self, table: DayTable, hours: Iterable[datetime], event_filter: Filter) -> int:
        """The rows that `read` would give, without touching their payloads."""
        where = restriction(table, hours, event_filter)
        return sum(map(Counter.total, self._count(table, where, _NAME_BYTES * table.rows).values()))

    def followed(self, table: DayTable, event_filter: Filter, names: set[Name]) -> Filter:
        """The filter with the ids of its `owner/name` entries, so that a scan finds them renamed.

        Those that `names` lacks are looked for in the table, and added to it.
        """
        known = {name.repo for name in names if name.repo_id}
        unknown = frozenset(entry for entry in event_filter.repos - known if "/" in entry)
        if unknown and not table.early:
            [where] = on_names(Filter(repos=unknown))
            for batch in self._scan(table, ["repo"], where, _NAME_BYTES * table.rows):
                names |= {Name(n.lower(), id) for id, n in ids_and_names(batch["repo"], "name")}
        return follow(event_filter, names)

    def read(
        self, table: DayTable, hours: Iterable[datetime], event_filter: Filter
    ) -> Iterator[Records]:
        """One scan for all the hours. It gives at least the rows that the filter keeps."""
        columns = [*_COLUMNS, "other"] if table.early else _COLUMNS
        for batch in self._scan(
            table, columns, restriction(table, hours, event_filter), table.bytes
        ):
            for offset in range(0, batch.num_rows, _ROWS_AT_ONCE):
                yield records_in(batch.slice(offset, _ROWS_AT_ONCE))

    def _count(self, table: DayTable, where: str, most_bytes: int) -> _Counts:
        groups: list[tuple[int, str, int]] = []
        if self.use_sql:  # its rows come over REST, where a day's would take many minutes
            selected = "TIMESTAMP_TRUNC(created_at, HOUR) AS start, type, COUNT(*) AS total"
            for batch in self._query(selected, table, f"{where} GROUP BY start, type"):
                hours = since_epoch(batch["start"], seconds=3600).to_pylist()
                types, totals = batch["type"].to_pylist(), batch["total"].to_pylist()
                groups += zip(hours, types, totals, strict=True)
        else:
            for batch in self._stream(table, ["created_at", "type"], where, most_bytes):
                groups += count_by_hour_and_type(batch)
        counts: _Counts = defaultdict(Counter)
        for hour, type, total in groups:
            counts[datetime.fromtimestamp(hour * 3600, UTC)][type] += total
        return dict(counts)

    def _scan(
        self, table: DayTable, columns: list[str], where: str, most_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        if self.use_sql:
            return self._query(", ".join(_LEAVES.get(name, name) for name in columns), table, where)
        return self._stream(table, columns, where, most_bytes)

    def _stream(
        self, table: DayTable, columns: list[str], where: str, most_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        self.scanned += most_bytes
        project, dataset = self._dataset.rsplit(".", 1)
        request = {
            "table": f"projects/{project}/datasets/{dataset}/tables/{table.name}",
            "data_format": "ARROW",
            "read_options": {"selected_fields": columns, "row_restriction": where},
        }
        with calling("BigQuery"):
            session = self._storage.create_read_session(
                parent=f"projects/{self._project}",
                read_session=request,
                max_stream_count=1,
                **retry_options(_PATIENCE),
            )
            for stream in session.streams:  # there is none if no row can match
                schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
                for response in self._storage.read_rows(stream.name):  # it resumes by itself
                    if batch := response.arrow_record_batch.serialized_record_batch:
                        yield pa.ipc.read_record_batch(pa.py_buffer(batch), schema)

    def _query(self, selected: str, table: DayTable, where: str) -> Iterator[pa.RecordBatch]:
        from google.cloud.bigquery import QueryJobConfig

        sql = f"SELECT {selected} FROM `{self._dataset}.{table.name}` WHERE {where}"
        with calling("BigQuery"):
            trial = self._client.query(sql, QueryJobConfig(dry_run=True, use_query_cache=False))
            needed = max(trial.total_bytes_processed or 0, _SMALLEST_BILL)
            if needed > self._byte_cap:
                raise GhtideError(
                    f"the query would scan {size(needed)}, over the cap of {size(self._byte_cap)}; "
                    "raise max_query_gb, or set bigquery_read to 'storage'"
                )
            self.scanned += needed
            job = self._client.query(sql, QueryJobConfig(maximum_bytes_billed=self._byte_cap))
            yield from job.result(page_size=2000).to_arrow_iterable()

    @cached_property
    def _client(self) -> Any:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery import Client

        emulated = bool(os.environ.get("BIGQUERY_EMULATOR_HOST"))
        return Client(self._project, AnonymousCredentials() if emulated else None)  # type: ignore[no-untyped-call]

    @cached_property
    def _storage(self) -> Any:
        from google.cloud.bigquery_storage import BigQueryReadClient

        variable = "BIGQUERY_STORAGE_EMULATOR_HOST"
        if os.environ.get("BIGQUERY_EMULATOR_HOST") and not os.environ.get(variable):
            raise GhtideError(f"BIGQUERY_EMULATOR_HOST is set, so set {variable} too")
        return grpc_client(BigQueryReadClient, variable)
