"""The whole pipeline without a queue: from a source, through hooks, into the lake."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Literal

import msgspec

from ghtide.coverage import report_gaps
from ghtide.errors import GhtideError
from ghtide.events.times import DAY, now
from ghtide.pipeline.enrich import api
from ghtide.pipeline.hooks import Processor, hooks_for
from ghtide.pipeline.plan import CLOUD_SOURCES, Plan, plan
from ghtide.pipeline.schedule import Schedule
from ghtide.pipeline.screening import Screening
from ghtide.pipeline.workers import Workers, cores, local_workers
from ghtide.settings import Settings
from ghtide.sources.units import is_url
from ghtide.stores.lake.compaction import Compaction
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.sweep import sweep
from ghtide.stores.lake.table import Lake
from ghtide.stores.lake.writer import Writer, open_writer
from ghtide.stores.ledger import Receipt
from ghtide.wording import counted

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COMMITS = 2.0
_FILES_A_QUICK_COMMIT = 50_000
"""In a larger lake commits take longer, and so come more seldom."""

Progress = Callable[[int, int, int], None]
"""Told the units finished, the units in all, and the events kept so far."""


class Report(msgspec.Struct):
    receipts: list[Receipt] = []
    failures: list[Receipt] = []
    """Those for which a rerun may help."""

    def total(self, count: Literal["seen", "kept", "added", "bad", "private"]) -> int:
        return sum(getattr(one, count) for one in self.receipts if one.role != "summary")

    def describe(self) -> str:
        seen, kept, added = self.total("seen"), self.total("kept"), self.total("added")
        text = f"{counted(seen, 'event')} seen, {kept:,} kept, {added:,} new"
        if private := self.total("private"):
            text += f", {counted(private, 'private event')} left out (--private-repos keeps them)"
        if bad := self.total("bad"):
            text += f", {counted(bad, 'bad record')} set aside (see the view bad_records)"
        return text


class IncompleteRunError(GhtideError):
    """Some units failed. All the rest is stored, and `report` says what happened."""

    def __init__(self, report: Report, rest: str = "the rest is stored") -> None:
        first = report.failures[0]
        others = f" and {len(report.failures) - 1:,} more" if len(report.failures) > 1 else ""
        super().__init__(f"{first.name}{others} failed ({first.reason}); {rest}")
        self.report = report


def run(
    settings: Settings,
    processor: Processor | None = None,
    *,
    replay: bool = False,
    progress: Progress = lambda *_: None,
) -> Report:
    """Reads what the lake lacks. With `replay` it reads all again, and hooks see every event."""
    hooks = hooks_for(settings, processor)
    planned = plan(settings, replay)
    hooks.warn_if_unreachable(planned.wanted)
    report, polling = Report(), planned.live and api.can_poll(settings, planned.wanted)
    with (
        api.enricher_for(settings) if polling or settings.enrich_first else nullcontext() as asking,
        open_writer(planned.lake or Lake.create(settings.store)) as writer,
    ):
        enricher = asking if settings.enrich_first else None
        screening = Screening(writer, hooks, enricher, replay, polling)
        with _workers(planned, writer, settings) as workers:
            intake = _Intake(screening, workers, planned, report)
            if workers.urgent and hooks:
                from ghtide.pipeline.shipping import pack

                screening.parcel = pack(processor)
            done, kept, total = 0, 0, len(planned.units)
            progress(done, total, kept)
            for loads in _groups(planned, writer, workers, settings, replay):
                done, kept = done + len(loads), kept + Report(intake.take(loads)).total("kept")
                progress(min(done, total), total, kept)
            intake.commit()
            if asking and polling:
                from ghtide.pipeline.enrich.polling import Polling

                polls = Polling(asking, writer, planned.wanted, settings, releases=True)
                polls.run(lambda load: intake.take([load])[0])
            intake.finish()
        _apply_retention(writer, settings)
        screening.warn()

    report_gaps(planned.ledger, report.receipts, planned.wanted, planned.start, planned.end)
    log.info("%s", report.describe())
    if report.failures:
        raise IncompleteRunError(report)
    return report


@contextmanager
def _workers(planned: Plan, writer: Writer, settings: Settings) -> Iterator[Workers]:
    """The cloud's sources are one stream, which this process reads."""
    to_read = sum(1 for unit in planned.units if unit.location)
    to_read *= planned.source not in CLOUD_SOURCES
    if not (settings.scheduler and to_read):
        size = min(settings.workers or cores(), to_read)
        with local_workers(size, writer.lake.root.is_remote) as workers:
            yield workers
        return
    from ghtide.pipeline.cluster import cluster_workers

    source = None if is_url(planned.source) else Path(planned.source).expanduser().resolve()
    writer.folder = writer.folder.outliving()
    with cluster_workers(settings.scheduler, settings.workers, writer.folder, source) as workers:
        writer.pool = workers.urgent or writer.pool
        yield workers
    sweep(writer.lake, writer.folder)  # what lost workers have left


def _groups(
    planned: Plan, writer: Writer, workers: Workers, settings: Settings, replay: bool
) -> Iterator[list[Load]]:
    if planned.source not in CLOUD_SOURCES:
        return Schedule(planned, writer, workers, settings.keep_emails).groups()
    loads = import_module(CLOUD_SOURCES[planned.source]).loads(planned, writer, settings, replay)
    return ([load] for load in loads)


class _Intake:
    """Screens loads, and commits them now and then."""

    def __init__(
        self, screening: Screening, workers: Workers, planned: Plan, report: Report
    ) -> None:
        self._screening, self._writer = screening, screening.writer
        self._compaction = Compaction(screening.writer, workers.pool)
        self._ledger, self._report = planned.ledger, report
        self._commit_at = time.monotonic() + _SECONDS_BETWEEN_COMMITS

    def take(self, loads: list[Load]) -> list[Receipt]:
        loads = self._screening.screen_all(loads)
        for load in loads:
            self._writer.add(load)
        # A crash repeats the hooks and the requests of whatever is not committed.
        costly = self._screening.is_costly and any(load.receipt.seen for load in loads)
        if costly or self._screening.is_stuck or time.monotonic() > self._commit_at:
            self.commit()
        if self._screening.is_stuck:
            raise IncompleteRunError(self._report, "run this again to go on from there")
        return [load.receipt for load in loads]

    def finish(self) -> None:
        self.commit()
        self._compaction.finish()

    def commit(self) -> None:
        for receipt in self._writer.commit():
            self._report.receipts.append(receipt)
            if receipt.state != "failed":
                continue
            if self._ledger.known_as_damaged(receipt):
                log.warning("%s is still damaged: %s", receipt.name, receipt.reason)
            else:
                log.warning("%s failed: %s", receipt.name, receipt.reason)
                self._report.failures.append(receipt)
        self._compaction.advance()
        slowness = max(len(self._writer.lake.snapshot.all_files) / _FILES_A_QUICK_COMMIT, 1)
        self._commit_at = time.monotonic() + slowness * _SECONDS_BETWEEN_COMMITS


def _apply_retention(writer: Writer, settings: Settings) -> None:
    if not (settings.max_events or settings.max_age_days):
        return
    from ghtide.stores.lake.deletion import retain

    oldest = now() - settings.max_age_days * DAY if settings.max_age_days else None
    if dropped := retain(writer, settings.max_events, oldest and oldest.replace(microsecond=0)):
        log.info("retention dropped the oldest %s", counted(dropped, "event"))
