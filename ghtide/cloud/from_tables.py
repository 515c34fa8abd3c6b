"""Extracts from BigQuery. Rows do not say which load brought them, so their counts are watched."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import groupby

from ghtide.cloud.extraction import Extraction
from ghtide.cloud.supplier import Work
from ghtide.events.times import DAY, HOUR, floor_hour, hours_between, now
from ghtide.prices import Usage
from ghtide.sources.bigquery import DayTable, day_of, days_holding
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.thin import counted_types
from ghtide.stores.firestore.hours import Pass

_ROWS_A_SCAN = 400_000
"""What a scheduled run reads at once when it has no watch-list, since it holds their marks."""

_Passes = dict[datetime, Pass]


class Tables:
    def __init__(self, extraction: Extraction) -> None:
        self._extraction, self._bigquery = extraction, extraction.services.bigquery

    def supply(self, work: Work) -> None:
        for day in reversed(days_holding(work.start, work.end)):
            self._extraction.check_limits()
            table = (self._bigquery.table(day) if day <= now() else None) or DayTable(day, 0, 0)
            if work.complete.get(table.name) != table.rows:
                self._supply_table(table, work)

    def _supply_table(self, table: DayTable, work: Work) -> None:
        extraction = self._extraction
        with self._metered():
            counts = self._bigquery.rows_by_hour(table) if table.rows else {}
        held = [hour for hour in counts if work.start <= hour < work.end]
        own = hours_between(max(table.day, work.start), min(table.day + DAY, work.end))
        lacking = [hour for hour in own if hour not in counts]
        records = extraction.services.hours.get(held + lacking)

        passes: _Passes = {}
        for hour in held:
            rows, types = counts[hour].total(), counted_types(counts[hour])
            passes[hour] = Pass(table.name, work.filter_at(hour), rows, work.backfill, types)
        due = {
            hour: one
            for hour, one in passes.items()
            if not extraction.is_read(records.get(hour), one.unit, one.filter, one.rows)
        }
        for scan in self._scans(due, work):
            self._publish(table, scan)
        for hour in lacking:
            if hour not in records:
                extraction.close(hour, "missing", "BigQuery has no rows for it")
        # Otherwise some of its hours have yet to become due.
        if max([table.day + DAY - HOUR, *counts]) < work.end:
            work.complete[table.name] = table.rows

    def repeat(self, hour: datetime, done: Pass, marks: set[bytes]) -> None:
        if table := self._bigquery.table(day_of(done.unit)):
            self._publish(table, {hour: done}, marks)

    def _scans(self, due: _Passes, work: Work) -> Iterator[_Passes]:
        """A backfill scans a table once. A scheduled run takes its newest hour by itself first."""
        for filter, hours in groupby(sorted(due, reverse=True), work.filter_at):
            event_filter = self._extraction.filters[filter]
            keeps_most = not (event_filter.repos or event_filter.actors)
            scan: _Passes = {}
            for hour in hours:
                scan[hour] = due[hour]
                is_full = keeps_most and sum(one.rows for one in scan.values()) > _ROWS_A_SCAN
                if not work.backfill and (hour == work.end - HOUR or is_full):
                    yield scan
                    scan = {}
            if scan:
                yield scan

    def _publish(self, table: DayTable, passes: _Passes, again: set[bytes] | None = None) -> None:
        [filter] = {one.filter for one in passes.values()}
        extraction = self._extraction
        extraction.check_limits()
        for hour, done in passes.items():
            extraction.open(hour, done.backfill, again)
        hour_of = cache(floor_hour)
        with self._metered():
            event_filter = self._bigquery.followed(
                table, extraction.event_filter(filter), extraction.names
            )
            decoder = EventDecoder(event_filter, extraction.services.settings.keep_emails)
            for events in decoder.decode(self._bigquery.read(table, passes, decoder.event_filter)):
                by_hour = defaultdict(list)
                for event in events:
                    by_hour[hour_of(event.created_at)].append(event)
                for hour, some in by_hour.items():
                    extraction.publish(hour, some)
        extraction.absorb(decoder, table.name)
        bad, private = decoder.bad, decoder.private
        for hour, done in passes.items():
            extraction.close(hour, "done", done=done, bad=bad, private=private)
            bad = private = 0  # such a row is counted once, under the scan's newest hour

    @contextmanager
    def _metered(self) -> Iterator[None]:
        try:
            yield
        finally:
            scanned, self._bigquery.scanned = self._bigquery.scanned, 0
            self._extraction.budget.spend(Usage.of_scanning(scanned, self._bigquery.use_sql))
