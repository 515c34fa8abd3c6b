"""Goes through all users or all repositories by id, from wherever the last run stopped."""

import logging
from typing import Literal

from ghtide.enrichment.session import Session
from ghtide.sources.github import people

log = logging.getLogger(__name__)

Crawl = Literal["users", "repos"]
_JOB = "crawl"


def crawl(session: Session, kind: Crawl) -> None:
    recorder, latest = session.recorder, session.recorder.latest(_JOB, kind)
    last_id = int(latest.position or 0) if latest else 0
    log.info("%s: all %s after id %s; it needs a request for each hundred", _JOB, kind, last_id)
    if session.dry_run:
        return
    pages = people.all_users if kind == "users" else people.all_repositories
    seen = 0
    for facts, id in pages(session.github, last_id):
        recorder.add(kind, facts)
        seen += len(facts)
        recorder.record(recorder.receipt(_JOB, kind, seen=seen, position=str(id)))
        recorder.commit_if_due()
