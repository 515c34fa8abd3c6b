"""Extracts from archive files, at a site or in a folder."""

from datetime import datetime

from ghtide.cloud.extraction import Extraction
from ghtide.cloud.supplier import Work
from ghtide.errors import TransientError
from ghtide.events.event import Event
from ghtide.events.renames import all_identified
from ghtide.events.times import hours_between, now
from ghtide.pipeline.sites import Sites
from ghtide.sources.archive import Reading
from ghtide.sources.thin import counted_types
from ghtide.sources.units import Unit
from ghtide.stores.firestore.hours import PART_OF, Pass

AT_THE_MIRROR = " at the mirror"
"""Ends the unit of a pass, since the mirror's files have the same names as GH Archive's."""


class Files:
    def __init__(self, extraction: Extraction, sites: Sites) -> None:
        self._extraction, self._sites = extraction, sites
        self._hour = now()

    def supply(self, work: Work) -> None:
        hours = list(hours_between(work.start, work.end))
        units = (u for u in reversed(self._sites.units(hours)) if u.name not in work.complete)
        failures = [failure for unit in units if (failure := self._supply_file(unit, work))]
        if failures:
            raise TransientError(failures[0])

    def _supply_file(self, unit: Unit, work: Work) -> str | None:
        """Gives the failure, if there is one that a rerun may mend."""
        extraction, hour = self._extraction, unit.hour
        assert hour is not None
        extraction.check_limits()
        record, filter = extraction.services.hours.get([hour]).get(hour), work.filter_at(hour)
        name = unit.name + AT_THE_MIRROR if self._sites.is_mirror(unit.source) else unit.name
        if not extraction.is_read(record, name, filter, None):
            reading = self._read(unit, filter, work.backfill)
            if reading.state == "missing":
                if record is None:
                    extraction.close(hour, "missing", reading.reason or "there is no file")
                return None
            name = name if reading.state == "done" else PART_OF + name
            decoder = reading.decoder
            done = Pass(name, filter, decoder.seen, work.backfill, counted_types(decoder.types))
            extraction.close(
                hour, reading.state, reading.reason, done, decoder.bad, decoder.private
            )
            damaged_for_good = reading.version and record and record.reason == reading.reason
            if reading.state == "failed" and not damaged_for_good:
                return f"{unit.name} failed: {reading.reason}"
        work.complete[unit.name] = 0
        return None

    def repeat(self, hour: datetime, done: Pass, marks: set[bytes]) -> None:
        for unit in self._sites.units([hour]):
            self._read(unit, done.filter, done.backfill, marks)
            self._extraction.checkpoint()

    def _read(
        self, unit: Unit, filter: str, backfill: bool, again: set[bytes] | None = None
    ) -> Reading:
        extraction = self._extraction
        assert unit.hour is not None
        self._hour, event_filter = unit.hour, extraction.event_filter(filter)
        extraction.open(unit.hour, backfill, again)
        keep_emails = extraction.services.settings.keep_emails
        reading = Reading(
            unit, event_filter, keep_emails, all_identified(event_filter, extraction.names)
        )
        reading.run(self)
        extraction.absorb(reading.decoder, unit.name)
        return reading

    def add(self, events: list[Event]) -> None:
        self._extraction.publish(self._hour, events)

    def retract(self) -> None:
        """What is published cannot be called back."""
