"""The ledger's hours, by month."""

from collections import defaultdict
from datetime import datetime
from functools import lru_cache

from ghtide.coverage import Row, rows
from ghtide.stores.lake.files import month_of
from ghtide.stores.lake.metadata import read_ledger
from ghtide.stores.lake.snapshot import Snapshot


@lru_cache(maxsize=1)
def ledger_hours(snapshot: Snapshot) -> dict[str, dict[datetime, Row]]:
    """Oldest first. A month is written as 2015-01."""
    months: dict[str, dict[datetime, Row]] = defaultdict(dict)
    for row in rows(receipt for receipt in read_ledger(snapshot).receipts if receipt.hour):
        assert row.hour is not None
        months[month_of(row.hour)][row.hour] = row
    return dict(months)
