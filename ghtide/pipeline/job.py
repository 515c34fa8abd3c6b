"""The work of one unit: read it, stage what is wanted, and hand back a receipt."""

from array import array
from datetime import datetime

import msgspec
from msgspec.structs import replace

from ghtide.events.filter import Filter
from ghtide.sources.archive import Reading
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.thin import counted_types
from ghtide.sources.units import Unit
from ghtide.stores.lake.files import Folder
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.metadata import BadRecord
from ghtide.stores.lake.rows import without_repeats
from ghtide.stores.lake.staging import Part, Stager
from ghtide.stores.ledger import Receipt


class Job(msgspec.Struct, frozen=True):
    unit: Unit
    event_filter: Filter
    keep_emails: bool
    identified: bool
    """Every watched repository's id is known, so nothing is lost by not looking at the others."""
    folder: Folder
    batch: int
    read_at: datetime
    live: bool
    spare_core: bool


class Result(msgspec.Struct, frozen=True):
    loads: list[Load]
    """The unit's and, if that was not to be had, its fallback's."""
    unwatched_ids: "array[int]"


def do_job(job: Job) -> Result:
    """Reads the job's unit, and then its fallback if the unit is missing, damaged or empty."""
    load, unwatched_ids = _read(job, job.unit)
    if job.unit.fallback is None or (load.receipt.state == "done" and load.receipt.seen):
        return Result([load], unwatched_ids)
    substitute, more_ids = _read(job, job.unit.fallback)
    return Result([load, substitute], unwatched_ids + more_ids)


def _read(job: Job, unit: Unit) -> tuple[Load, "array[int]"]:
    stager = Stager(job.folder, job.batch, job.spare_core)
    reading = Reading(unit, job.event_filter, job.keep_emails, prefilter=job.identified)
    reading.run(stager)
    parts, decoder = without_repeats(job.folder, stager.finish()), reading.decoder
    receipt = Receipt(
        source=unit.source,
        unit=unit.name,
        state=reading.state,
        read_at=job.read_at,
        hour=unit.hour,
        version=reading.version,
        reason=reading.reason,
        live=job.live,
    )
    return make_load(receipt, job.event_filter, job.batch, parts, decoder), decoder.unwatched_ids


def make_load(
    receipt: Receipt, event_filter: Filter, batch: int, parts: list[Part], decoder: EventDecoder
) -> Load:
    """Completes the receipt with what the decoder counted."""
    kept = sum(part.events.rows for part in parts)
    receipt = replace(
        receipt,
        span=decoder.span,
        seen=decoder.seen,
        types=counted_types(decoder.types) if receipt.hour and decoder.seen else None,
        private=decoder.private,
        kept=kept,
        bad=decoder.bad,
    )
    bad = [
        BadRecord(receipt.source, receipt.unit, one.reason, one.text) for one in decoder.set_aside
    ]
    return Load(receipt, event_filter, batch, parts, bad, decoder.names)
