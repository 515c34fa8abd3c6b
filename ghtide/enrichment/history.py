"""Keeps the watched repositories' issues and pull requests up to date, by their update times."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from math import ceil

import msgspec

from ghtide.enrichment import issues
from ghtide.enrichment.catch_up import JOB, CatchUp, Position, Surveyed
from ghtide.enrichment.session import Session
from ghtide.errors import TransientError
from ghtide.events.filter import Filter, Name
from ghtide.sources.github import listings, repos, timelines
from ghtide.sources.github.facts import GITHUB_OPENED
from ghtide.sources.github.graphql import Failed, Node
from ghtide.sources.github.listings import KINDS
from ghtide.sources.github.responses import GoneError, PrivateError, StopError
from ghtide.sources.github.timelines import IssueRef

log = logging.getLogger(__name__)

_FIELDS = f"databaseId nameWithOwner isPrivate {listings.NEWEST}"
_READ_AT_ONCE = 1000
"""How many repositories' stored items are read from the lake at a time."""
_STORED = """
SELECT repo_id, lower(repo), number, is_pull_request, CASE WHEN source = $source THEN updated_at END
FROM issues
WHERE repo_id IN (SELECT unnest($ids))
   OR (repo_id IS NULL AND lower(repo) IN (SELECT unnest($repos)))
"""


def fill_histories(session: Session) -> None:
    """Fetches every issue and pull request of the watched repositories that has changed."""
    recorder, start = session.recorder, session.event_filter.start or GITHUB_OPENED
    earlier = {}
    for receipt in recorder.receipts(JOB):
        if receipt.position:
            position = msgspec.json.decode(receipt.position, type=Position)
            earlier[position.repo_id] = receipt, position
    work, names = {}, set()
    for listed_as, one in _survey(session):
        work[one.id] = CatchUp(session, one, start, earlier.get(one.id))
        names |= {Name(listed_as, one.id), Name(one.repo, one.id)}
    due = [one for one in work.values() if one.is_due]
    changed = f"news in {len(due):,} of {len(work):,} repositories"
    if not session.announce(JOB, changed, ceil(sum(one.requests for one in due))):
        return

    try:
        for group, wanted in _group_into_requests(_with_stored_items(session, due)):
            _fetch_ahead(session, group, wanted)
            for member in group.values():
                with session.attempt(JOB, member.repo):
                    member.run()
    except StopError:
        _record_whole(session, names, work, start)
        raise
    _record_whole(session, names, work, start)


def _with_stored_items(session: Session, due: list[CatchUp]) -> Iterator[CatchUp]:
    for first in range(0, len(due), _READ_AT_ONCE):
        some = due[first : first + _READ_AT_ONCE]
        by_id, by_name = {one.id: one for one in some}, {one.repo: one for one in some}
        for id, repo, number, is_pull, updated_at in session.rows(
            _STORED, source=session.github.url, ids=list(by_id), repos=list(by_name)
        ):
            one = by_name[repo] if id is None else by_id[id]
            one.stored[number] = KINDS[bool(is_pull)], updated_at
        yield from some


def _group_into_requests(
    due: Iterator[CatchUp],
) -> Iterator[tuple[dict[str, CatchUp], list[IssueRef]]]:
    """Groups of repositories whose outdated items fit one request, each with those items."""
    group: dict[str, CatchUp] = {}
    wanted: list[IssueRef] = []
    for one in due:
        numbers = one.outdated_in_survey()
        if len(wanted) + len(numbers) > timelines.ISSUES_PER_REQUEST:
            yield group, wanted
            group, wanted = {}, []
        group[one.repo] = one
        wanted += [(one.repo, number) for number in numbers]
    yield group, wanted


def _fetch_ahead(session: Session, group: dict[str, CatchUp], wanted: list[IssueRef]) -> None:
    compare = any(number in group[repo].stored for repo, number in wanted)
    with suppress(TransientError):  # each repository then asks, and fails, on its own
        for batch in issues.fetch(session, JOB, wanted, compare):
            for (repo, number), found in batch:
                group[repo].note_ahead(number, found)
            # So that these are stored even if the work stops before the group's own receipts.
            session.recorder.record(session.recorder.receipt("news", ""))


def _record_whole(
    session: Session, names: set[Name], work: dict[int, CatchUp], start: datetime
) -> None:
    """One receipt says which histories are whole, so quiet repositories cost the ledger little."""
    recorder = session.recorder
    if whole := frozenset(name.repo for name in names if not work[name.repo_id or 0].is_due):
        receipt = recorder.receipt(JOB, "", span=(start, recorder.began))
        recorder.record(receipt, Filter(repos=whole), names=names)


def _survey(session: Session) -> Iterator[tuple[str, Surveyed]]:
    """Each watched repository's listed name and newest items, at fifty repositories a request."""
    github, event_filter = session.github, session.event_filter

    def surveyed(node: Node) -> Surveyed:
        newest = {kind: listings.listing_of(node[kind], github.time) for kind in KINDS}
        return Surveyed(node["databaseId"], node["nameWithOwner"].lower(), newest)

    named = sorted(
        entry for entry in event_filter.repos if "/" in entry and event_filter.admits_repo(entry)
    )
    for entry, node in repos.look_up(github, named, _FIELDS):
        if isinstance(node, Failed):
            session.fail(JOB, entry, node.reason)
        elif node is None:
            session.pass_over(JOB, entry, GoneError("not found"))
        elif not repos.is_allowed(github, node):
            session.pass_over(JOB, entry, PrivateError(repos.PRIVATE))
        else:
            if (one := surveyed(node)).repo != entry:
                log.warning("%s was renamed to %s, which is followed", entry, one.repo)
            yield entry, one
    for owner in sorted(entry for entry in event_filter.repos if "/" not in entry):
        with session.attempt(JOB, owner):
            owned = [surveyed(node) for node in repos.owned_by(github, owner, _FIELDS)]
            yield from ((one.repo, one) for one in owned if event_filter.admits_repo(one.repo))
