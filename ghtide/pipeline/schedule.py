"""Spreads a plan's units over workers, and gives their loads back in order."""

import logging
from collections import deque
from collections.abc import Container, Iterator
from concurrent.futures import Future
from itertools import islice

from msgspec.structs import replace

from ghtide.events.renames import Name, all_identified, follow, renames
from ghtide.events.times import DAY, now
from ghtide.pipeline.job import Job, Result, do_job
from ghtide.pipeline.plan import Plan
from ghtide.pipeline.workers import Workers
from ghtide.sources.units import Unit
from ghtide.stores.lake.inline import Inline
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.metadata import read_names
from ghtide.stores.lake.writer import Writer
from ghtide.stores.ledger import Receipt

log = logging.getLogger(__name__)


_Running = tuple[Job, Future[Result]]


class Schedule:
    """Order makes the first copy win, keeps `batch` rising, and shows hooks time going forward."""

    def __init__(self, plan: Plan, writer: Writer, workers: Workers, keep_emails: bool) -> None:
        self._plan, self._writer, self._workers = plan, writer, workers
        self._keep_emails, self._began = keep_emails, now()
        self._units = iter(plan.units)
        self._running: deque[_Running] = deque()
        self._names: set[Name] = set(
            read_names(writer.lake.snapshot) if plan.event_filter.repos else ()
        )
        self._adopt_names()

    def groups(self) -> Iterator[list[Load]]:
        """One unit's loads, or on a cluster all that are ready, to be checked at once."""
        while self._fill():
            group = self._next_loads()
            if self._workers.urgent:
                while self._running and self._running[0][1].done():
                    group += self._next_loads()
                self._fill()
            yield group

    def finished_early(self, taken: Container[tuple[str, str]]) -> list[Load]:
        """For a run that is interrupted: the loads that wait behind an unfinished unit.

        `taken` has the source and name of the units that the run has dealt with. Any other hour
        before the last finished one gets a failed receipt, or following would leave a hole there.
        """
        finished: dict[Unit, list[Load]] = {}
        for job, future in self._running:
            succeeded = future.done() and not future.cancelled() and not future.exception()
            if succeeded and not self._missed_a_rename(job, future):
                finished[job.unit] = self._learning_names(future.result().loads)
        loads: list[Load] = []
        for unit in self._plan.units:
            if not finished:
                break
            if unit in finished:
                loads += finished.pop(unit)
            elif unit.hour and (unit.source, unit.name) not in taken:
                loads.append(self._interrupted(unit))
        return loads

    def _interrupted(self, unit: Unit) -> Load:
        receipt = Receipt(
            source=unit.source,
            unit=unit.name,
            state="failed",
            read_at=self._began,
            hour=unit.hour,
            reason="the run was interrupted",
        )
        return Load(receipt, self._plan.filter_for(unit), 0)

    def _fill(self) -> bool:
        room = max(self._workers.window() - len(self._running), 0)
        self._running += map(self._started, map(self._job, islice(self._units, room)))
        return bool(self._running)

    def _job(self, unit: Unit) -> Job:
        event_filter = replace(self._plan.filter_for(unit), repo_ids=self._ids)
        # Following also retries what a backfill of the distant past found lacking.
        live = self._plan.live and unit.hour is not None and unit.hour > self._began - 31 * DAY
        writer = self._writer
        return Job(
            unit, event_filter, self._keep_emails, self._identified,
            writer.folder, writer.next_batch(), self._began, live, self._workers.spare_core,
        )  # fmt: skip

    def _started(self, job: Job) -> _Running:
        return job, (self._workers.pool if job.unit.location else Inline()).submit(do_job, job)

    def _next_loads(self) -> list[Load]:
        while self._missed_a_rename(*self._running[0]):
            self._running = deque(map(self._redone_if_stale, self._running))
        return self._learning_names(self._running.popleft()[1].result().loads)

    def _learning_names(self, loads: list[Load]) -> list[Load]:
        if new := {name for load in loads for name in load.names} - self._names:
            for entry, name in renames(self._plan.event_filter, self._names, new):
                log.warning("%s was renamed: it also appears as %s, which is followed", entry, name)
            self._names |= new
            self._adopt_names()
        return loads

    def _missed_a_rename(self, job: Job, future: Future[Result]) -> bool:
        """Whether, while this unit was read, an earlier one showed that it holds a watched id."""
        news = self._ids is not job.event_filter.repo_ids and self._ids - job.event_filter.repo_ids
        return bool(news and not news.isdisjoint(future.result().unwatched_ids))

    def _redone_if_stale(self, running: _Running) -> _Running:
        job, future = running
        if not (future.done() and self._missed_a_rename(job, future)):
            return running
        job.folder.discard([file for load in future.result().loads for file in load.files])
        return self._started(
            replace(job, event_filter=replace(job.event_filter, repo_ids=self._ids))
        )

    def _adopt_names(self) -> None:
        self._ids = follow(self._plan.event_filter, self._names).repo_ids
        self._identified = all_identified(self._plan.event_filter, self._names)
