"""The whole pipeline without a queue: from a source, through hooks, into the lake."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Literal

import msgspec

from ghtide.config import Settings
from ghtide.coverage import report_gaps
from ghtide.enrichment import api
from ghtide.errors import GhtideError
from ghtide.events.times import DAY, now
from ghtide.pipeline.hooks import Processor, hooks_for
from ghtide.pipeline.interrupts import termination_as_interrupt, uninterrupted
from ghtide.pipeline.plan import CLOUD_SOURCES, Plan, plan
from ghtide.pipeline.schedule import Schedule
from ghtide.pipeline.screening import Screening
from ghtide.pipeline.unmatched import never_matched
from ghtide.pipeline.workers import Workers, cores, local_workers
from ghtide.sources.units import is_url
from ghtide.stores.lake.compaction import Compaction
from ghtide.stores.lake.inline import Inline
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.sweep import sweep
from ghtide.stores.lake.table import Lake
from ghtide.stores.lake.writer import Writer, open_writer
from ghtide.stores.ledger import Receipt
from ghtide.wording import counted, some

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
    hooks.warn_if_unreachable(planned.event_filter)
    # A plan that prefers the mirror has said already why it cannot poll.
    may_poll = planned.live and not planned.sites.prefers_mirror
    report, polling = Report(), may_poll and api.can_poll(settings, planned.event_filter)
    with (
        termination_as_interrupt(),
        api.enricher_for(settings) if polling or settings.enrich_first else nullcontext() as asking,
        open_writer(planned.lake or Lake.create(settings.store)) as writer,
    ):
        enricher = asking if settings.enrich_first else None
        screening = Screening(writer, hooks, enricher, replay, polling)
        with _workers(planned, writer, settings) as workers:
            intake = _Intake(screening, workers, planned, report)
            if workers.urgent and hooks:
                from ghtide.pipeline.shipping import pack

                screening.hook_bundle = pack(processor)
            if planned.source in CLOUD_SOURCES:
                loads = import_module(CLOUD_SOURCES[planned.source]).loads
                groups = ([load] for load in loads(planned, writer, settings, replay))
                intake.take_all(groups, progress)
            else:
                schedule = Schedule(planned, writer, workers, settings.keep_emails)
                intake.take_all(schedule.groups(), progress, schedule)
            if asking and polling:
                from ghtide.enrichment.polling import Polling

                polls = Polling(asking, writer, planned.event_filter, settings, releases=True)
                with intake.saving_on_error():
                    polls.run(lambda load: intake.take([load])[0])
            intake.finish()
        lonely = writer.retrying(lambda: never_matched(writer.lake.snapshot, planned.event_filter))
        _apply_retention(writer, settings)
        screening.warn()

    if lonely:
        log.warning("no event has matched %s so far; check the spelling", some(lonely, 10))
    report_gaps(planned.ledger, report.receipts, planned.event_filter, planned.start, planned.end)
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


class _Intake:
    """Screens loads, and commits them now and then."""

    def __init__(
        self, screening: Screening, workers: Workers, planned: Plan, report: Report
    ) -> None:
        self._screening, self._writer = screening, screening.writer
        self._compaction = Compaction(screening.writer, workers.pool)
        self._planned, self._report = planned, report
        self._commit_at = time.monotonic() + _SECONDS_BETWEEN_COMMITS
        self._optional = {(unit.source, unit.name) for unit in planned.units if unit.optional}
        self._substituted: set[tuple[str, str]] = set()
        """The mirror's units that were not to be had, and whose hours GH Archive has given."""
        self._taken: set[tuple[str, str]] = set()
        self._is_between_steps = True

    def take_all(
        self, groups: Iterable[list[Load]], progress: Progress, schedule: Schedule | None = None
    ) -> None:
        """Takes and commits the loads of the plan's units."""
        done, kept, total = 0, 0, len(self._planned.units)
        with self.saving_on_error(schedule):
            progress(done, total, kept)
            for loads in groups:
                done += len({load.batch for load in loads})  # a fallback shares its unit's batch
                kept += Report(self.take(loads)).total("kept")
                progress(min(done, total), total, kept)
        self.commit()

    @contextmanager
    def saving_on_error(self, schedule: Schedule | None = None) -> Iterator[None]:
        """Commits what is finished if the block is interrupted, or fails outside the writer."""
        try:
            yield
        except BaseException:
            if self._is_between_steps:
                with suppress(Exception), uninterrupted():  # the first error is the one to report
                    self._save(schedule)
            raise

    def take(self, loads: list[Load]) -> list[Receipt]:
        with self._step(may_take_long=self._screening.is_costly):
            loads = self._add(loads)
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
        with self._step():
            receipts = self._writer.commit()
        self._report.receipts += receipts
        for receipt in receipts:
            if receipt.state == "failed":
                self._report_failure(receipt)
        self._compaction.advance()
        slowness = max(len(self._writer.lake.snapshot.all_files) / _FILES_A_QUICK_COMMIT, 1)
        self._commit_at = time.monotonic() + slowness * _SECONDS_BETWEEN_COMMITS

    @contextmanager
    def _step(self, may_take_long: bool = False) -> Iterator[None]:
        """A change to the writer. If it breaks off, what the writer holds cannot be committed."""
        with nullcontext() if may_take_long else uninterrupted():
            self._is_between_steps = False
            yield
            self._is_between_steps = True

    def _add(self, loads: list[Load]) -> list[Load]:
        # Before the hooks, since no other copy makes up for their failure.
        read = {(load.batch, load.receipt.unit) for load in loads if load.receipt.state == "done"}
        for load in loads:
            unit = load.receipt.source, load.receipt.unit
            self._taken.add(unit)
            has_other_copy = unit in self._optional or (load.batch, load.receipt.unit) in read
            if load.receipt.state == "failed" and load.receipt.hour and has_other_copy:
                self._substituted.add(unit)
        loads = self._screening.screen_all(loads)
        for load in loads:
            self._writer.add(load)
        return loads

    def _save(self, schedule: Schedule | None) -> None:
        self._writer.pool = Inline()  # the signal may have ended the workers too
        self._writer.commit()
        # With hooks or enrichment still to come, an hour that is read is not finished.
        if schedule and not self._screening.is_costly:
            self._add(schedule.finished_early(self._taken))
            self._writer.commit()

    def _report_failure(self, receipt: Receipt) -> None:
        if (receipt.source, receipt.unit) in self._substituted:
            log.warning(
                "%s failed at the mirror (%s); GH Archive's copy stands in until a later run",
                receipt.name,
                receipt.reason,
            )
        elif self._planned.ledger.known_as_damaged(receipt):
            log.warning("%s is still damaged: %s", receipt.name, receipt.reason)
        else:
            log.warning("%s failed: %s", receipt.name, receipt.reason)
            self._report.failures.append(receipt)


def _apply_retention(writer: Writer, settings: Settings) -> None:
    if not (settings.max_events or settings.max_age_days):
        return
    from ghtide.stores.lake.deletion import retain

    oldest = now() - settings.max_age_days * DAY if settings.max_age_days else None
    if dropped := retain(writer, settings.max_events, oldest and oldest.replace(microsecond=0)):
        log.info("retention dropped the oldest %s", counted(dropped, "event"))
