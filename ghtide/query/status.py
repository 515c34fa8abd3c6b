"""The ledger as a table, from the lake or from Firestore."""

import logging
from datetime import datetime
from operator import attrgetter

import pyarrow as pa

from ghtide.config import FIRESTORE, Settings
from ghtide.coverage import Coverage, Row, rows
from ghtide.events.times import floor_hour
from ghtide.stores.lake.columns import array_of
from ghtide.stores.lake.schema import TIME
from ghtide.stores.ledger import Receipt

log = logging.getLogger(__name__)

_COUNT, _TEXT = pa.int64(), pa.string()
_TYPES = [TIME, _TEXT, _COUNT, _COUNT, _COUNT, pa.bool_(), _TEXT, _TEXT]
_SCHEMA = pa.schema(zip(Row.__struct_fields__, _TYPES, strict=True))


def status(settings: Settings) -> pa.Table:
    """A row for each hour in the range: hour, state, seen, kept, bad, thin, unit and reason.

    For Firestore, `kept` is what was published, and `pending` what of that has yet to arrive.
    """
    start, end = settings.span()
    start = start and floor_hour(start)
    if settings.store == FIRESTORE:
        return _of_firestore(settings, start, end)
    from ghtide.stores.lake.metadata import read_ledger
    from ghtide.stores.lake.reader import reading
    from ghtide.stores.lake.table import Lake

    return _table(reading(Lake.open(settings.store), read_ledger).receipts, start, end)


def _table(receipts: list[Receipt], start: datetime | None, end: datetime | None) -> pa.Table:
    chosen = [
        row
        for row in rows(receipts)
        if not row.hour or ((not start or row.hour >= start) and (not end or row.hour < end))
    ]
    for warning in Coverage(thin=[row.hour for row in chosen if row.thin and row.hour]).warnings():
        log.warning("%s", warning)
    columns = (array_of(list(map(attrgetter(field.name), chosen)), field) for field in _SCHEMA)
    return pa.table(list(columns), schema=_SCHEMA)


def _of_firestore(settings: Settings, start: datetime | None, end: datetime | None) -> pa.Table:
    from ghtide.stores.firestore.database import Database
    from ghtide.stores.firestore.hours import HourLedger
    from ghtide.stores.firestore.state import State

    db = Database(settings.project(), settings.firestore_database, 3 * settings.patience)
    if paused := State(db).position().paused:
        log.warning("%s", paused)
    ledger = HourLedger(db)
    bounds = [("hour", test, time) for test, time in ((">=", start), ("<", end)) if time]
    records = sorted(ledger.find(*bounds), key=lambda record: record.hour)
    table = _table([receipt for record in records for receipt in record.receipts()], None, None)
    pending = [0 if record.settled else len(ledger.pending(record.hour)) for record in records]
    return table.set_column(_SCHEMA.get_field_index("unit"), "pending", pa.array(pending, _COUNT))
