"""BigQuery as a source of `ghtide run`."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from ghtide.cloud import within_limits
from ghtide.cloud.services import Services
from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.events.times import HOUR, floor_day, floor_hour, now
from ghtide.pipeline.job import make_load
from ghtide.pipeline.plan import Plan
from ghtide.sources.bigquery import DayTable, day_of, days_holding
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.hours import archive_hours
from ghtide.sources.thin import counted_types
from ghtide.sources.units import Unit
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.metadata import read_names
from ghtide.stores.lake.rows import without_repeats
from ghtide.stores.lake.staging import Stager
from ghtide.stores.lake.writer import Writer
from ghtide.stores.ledger import Receipt


def units(settings: Settings) -> list[Unit]:
    within_limits(settings.filter())
    hours = _hours(*settings.span())
    tables = map(Services(settings).bigquery.table, days_holding(hours[0], hours[-1] + HOUR))
    return [Unit("bigquery", t.name, None, t.name, t.bytes, str(t.rows)) for t in tables if t]


def loads(plan: Plan, writer: Writer, settings: Settings, replay: bool) -> Iterator[Load]:
    bigquery, began, hours = Services(settings).bigquery, now(), _hours(plan.start, plan.end)
    names = set(read_names(writer.lake.snapshot))
    for unit in plan.units:
        table = DayTable(day_of(unit.name), int(unit.version or 0), unit.size)
        rows = bigquery.rows_by_hour(table)
        held = [hour for hour in hours if hour in rows]
        event_filter = (
            bigquery.followed(table, plan.event_filter, names) if held else plan.event_filter
        )

        batch, kept = writer.next_batch(), Counter[datetime]()
        stager = Stager(writer.folder, batch, spare_core=True)
        decoder = EventDecoder(event_filter, settings.keep_emails, track_span=True)
        for events in decoder.decode(
            bigquery.read(table, held, decoder.event_filter) if held else ()
        ):
            stager.add(events)
            kept.update(floor_hour(event.created_at) for event in events)
        parts = without_repeats(writer.folder, stager.finish())

        read = Receipt(source=unit.source, unit=unit.name, state="done", read_at=began)
        # An open range may reach further next time, with the table unchanged.
        unfinished = max(rows, default=hours[0]) > hours[-1] and (plan.end or began) >= began
        cursor = replace(read, version=None if unfinished else unit.version, role="cursor")
        yield make_load(cursor, plan.event_filter, batch, parts, decoder)
        for hour in hours:
            if plan.event_filter.spans(hour) and (hour in rows or floor_day(hour) == table.day):
                summary = replace(read, unit=f"{unit.name} {hour:%H}h", role="summary", hour=hour)
                if hour in rows:
                    seen, types = rows[hour].total(), counted_types(rows[hour])
                    summary = replace(summary, seen=seen, types=types, kept=kept[hour])
                else:
                    summary = replace(summary, state="missing")
                yield Load(summary, plan.event_filter.at_any_time(), writer.next_batch())


def _hours(start: datetime | None, end: datetime | None) -> list[datetime]:
    if start is None:
        raise UsageError("--source 'bigquery' needs a range; give --from, and --to if you like")
    return archive_hours(start, end)
