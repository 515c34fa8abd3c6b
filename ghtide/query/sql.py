"""Users' own SQL over the lake's views."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import TypeVar

import duckdb
import pyarrow as pa

from ghtide.config import Settings
from ghtide.coverage import NO_MESSAGES
from ghtide.errors import UsageError
from ghtide.query.database import Database, connect, one_line
from ghtide.query.fields import register_fields
from ghtide.query.frames import for_data_frames
from ghtide.query.types import exact_rows
from ghtide.query.unenriched import lacks_messages
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.table import Lake

log = logging.getLogger(__name__)

T = TypeVar("T")
BATCH_ROWS = 8192
_PULL_FIELDS = ["number", "title", "author", "labels", "state", "merged", "merged_at"]
_VIEWS = "SELECT view_name FROM duckdb_views() WHERE NOT internal ORDER BY view_oid"


def sql(query: str, settings: Settings) -> pa.Table:
    """The result of a DuckDB query over the lake's views: events, commits, issues and others."""
    return for_data_frames(stream_sql(query, settings, pa.RecordBatchReader.read_all))


def stream_sql(query: str, settings: Settings, consume: Callable[[pa.RecordBatchReader], T]) -> T:
    """`consume` is called again, from the first row, if a purge overtakes the query."""

    def read(snapshot: Snapshot) -> T:
        with connect_fully(snapshot) as db, _blaming_the_query(db):
            if not db.extract_statements(query):
                raise UsageError(f"the query {query!r} is empty; try 'SELECT count(*) FROM events'")
            if re.search(r"\bcommits\b", query, re.IGNORECASE) and lacks_messages(db, snapshot):
                log.warning("%s", NO_MESSAGES)
            result = db.sql(query)
            if result is None:  # a statement such as COPY gives no rows
                return consume(pa.table({}).to_reader())
            return consume(exact_rows(result, BATCH_ROWS))

    return reading(Lake.open(settings.store), read)


@contextmanager
def connect_fully(snapshot: Snapshot) -> Iterator[Database]:
    """With every view that users can query."""
    with connect(snapshot) as db:
        register_fields(db, "pull_request_files", _PULL_FIELDS, "starts_with(type, 'PullRequest')")
        db.execute(files(__package__).joinpath("more_views.sql").read_text())
        yield db


@contextmanager
def _blaming_the_query(db: Database) -> Iterator[None]:
    try:
        yield
    except duckdb.CatalogException as error:
        views = (name for (name,) in db.sql(_VIEWS).fetchall() if not name.endswith("_files"))
        raise UsageError(f"{one_line(error)}; the views are {', '.join(views)}") from None
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        raise UsageError(one_line(error)) from None
