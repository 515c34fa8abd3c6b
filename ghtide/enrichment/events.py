"""Events that the archive missed, and what today's events no longer tell of pull requests."""

from functools import partial
from math import ceil

from msgspec.structs import replace

from ghtide.enrichment import issues
from ghtide.enrichment.polling import Polling
from ghtide.enrichment.session import Session
from ghtide.pipeline.hooks import hooks_for
from ghtide.pipeline.screening import Screening
from ghtide.query.database import connect
from ghtide.query.fields import register_fields
from ghtide.query.selection import where
from ghtide.sources.github import timelines
from ghtide.sources.github.facts import History
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.ledger import Receipt
from ghtide.wording import counted

_JOB = "pull requests"
# Batches tell which came first, the event or the fetch. An event's date can be weeks too early, and
# a dump can be older than its import.
_UNTOLD = """
WITH untold AS (
    SELECT arg_max(repo, created_at) AS repo, repo_id, number, max(batch) AS batch,
           max(created_at) AS latest
    FROM pull_events
    WHERE title IS NULL
    GROUP BY repo_id, number, CASE WHEN repo_id IS NULL THEN pull_events.repo END
), fetched AS (
    SELECT repo, repo_id, number, batch FROM issues_files WHERE source = $source
)
SELECT untold.repo, untold.number FROM untold
ANTI JOIN fetched AS by_id
    ON (by_id.repo_id, by_id.number) = (untold.repo_id, untold.number)
    AND by_id.batch > untold.batch
ANTI JOIN fetched AS by_name
    ON lower(by_name.repo) = lower(untold.repo) AND by_name.number = untold.number
    AND by_name.batch > untold.batch
WHERE untold.number > 0 AND untold.repo IS NOT NULL
ORDER BY latest DESC, untold.repo, untold.number
"""


def fill_events(session: Session) -> None:
    """Hooks are called, since `ghtide run` will pass over these events as already stored."""
    settings, recorder = session.settings, session.recorder
    event_filter = replace(session.event_filter, enriching=bool(session.event_filter.keywords))
    enricher = session.enricher if event_filter.enriching or settings.enrich_first else None
    screening = Screening(recorder.writer, hooks_for(settings, None), enricher, False, True)
    polling = Polling(session.enricher, recorder.writer, event_filter, settings, releases=False)
    feeds = f"{counted(len(polling.repos), 'feed')} to poll, free where nothing has changed"
    if not session.announce("events", feeds, 2 * len(polling.repos)):
        return

    def take(load: Load) -> Receipt:
        recorder.queue(load := screening.screen(load))
        receipt = load.receipt
        if receipt.state == "failed":
            session.fail(receipt.unit, receipt.subject or "", receipt.reason or "")
        elif receipt.state == "missing":
            session.report.gone.append(receipt.subject or "")
        if screening.is_costly and receipt.seen:  # a crash would repeat its hooks and requests
            recorder.commit()
        recorder.commit_if_due()
        return receipt

    polling.run(take)
    screening.warn()


def fill_pull_requests(session: Session) -> None:
    """Fetches the pull requests of stored events, unless that was done since the events came."""
    wanted = reading(session.recorder.writer.lake, partial(_untold_pull_requests, session))
    work = f"{len(wanted):,} without title, author, labels and merge state"
    if not session.announce(_JOB, work, ceil(len(wanted) / timelines.A_REQUEST)):
        return
    recorder, done = session.recorder, 0
    for batch in issues.fetch(session, "details", wanted, compare=True):
        if done := done + sum(isinstance(found, History) for _, found in batch):
            recorder.record(recorder.receipt(_JOB, "", seen=done))
            recorder.commit_if_due()


def _untold_pull_requests(session: Session, snapshot: Snapshot) -> list[timelines.Wanted]:
    condition, parameters = where(session.event_filter, "events")
    condition = f"starts_with(type, 'PullRequest') AND {condition}"
    with connect(snapshot) as db:
        register_fields(db, "pull_events", ["number", "title"], condition, parameters)
        return db.sql(_UNTOLD, params={"source": session.github.url}).fetchall()
