"""Brings one repository's history up to date, from wherever the last run stopped."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from math import ceil
from time import sleep
from typing import NamedTuple

import msgspec

from ghtide.enrichment import issues
from ghtide.enrichment.session import Session
from ghtide.sources.github import listings, timelines
from ghtide.sources.github.facts import GITHUB_OPENED, History
from ghtide.sources.github.graphql import Failed
from ghtide.sources.github.listings import KINDS, Kind, Listed, Listing
from ghtide.stores.ledger import Receipt
from ghtide.wording import counted

JOB = "history"
_SECOND = timedelta(seconds=1)


class Surveyed(NamedTuple):
    """A repository with its most recently updated issues and pull requests."""

    id: int
    repo: str
    """Its present name, in lower case."""
    newest: dict[Kind, Listing]


class Cursor(msgspec.Struct, omit_defaults=True):
    """How far a repository's issues, or its pull requests, have been fetched."""

    since: datetime
    """All that was last updated before this is stored."""
    total: int = 0
    """How many GitHub had then."""
    after: str | None = None
    next_since: datetime | None = None
    """Within a pass from the newest down to `since`: its next page, and what it will achieve."""


class Position(msgspec.Struct, omit_defaults=True):
    """Where the next run resumes a repository's history."""

    repo_id: int
    start: datetime
    cursors: dict[Kind, Cursor]
    again: set[int] = set()
    """Numbers to fetch whatever their time, such as those that failed."""


class CatchUp:
    """The work of bringing one repository's history up to date."""

    def __init__(
        self,
        session: Session,
        surveyed: Surveyed,
        start: datetime,
        earlier: tuple[Receipt, Position] | None,
    ) -> None:
        self._session, (self.id, self.repo, self._newest) = session, surveyed
        self.stored: dict[int, tuple[Kind, datetime | None]] = {}
        """By number, what the lake has and as of when. It is to be filled before any work."""
        self._totals = {kind: self._newest[kind].total for kind in KINDS}
        self._position = Position(self.id, start, {kind: Cursor(start) for kind in KINDS})
        self._fetched_ahead: set[int] = set()
        if earlier and earlier[1].start <= start:
            self._position = earlier[1]
            if earlier[0].subject != session.recorder.forgotten.redact(self.repo):
                # It was renamed. The views take a repository's name from its newest item.
                newest = (listing.items[:1] for listing in self._newest.values())
                self._position.again |= {item.number for items in newest for item in items}

    @property
    def is_due(self) -> bool:
        """Whether anything is left to fetch."""
        return bool(self._position.again) or any(
            cursor.after or self._news(kind).items or cursor.total != self._totals[kind]
            for kind, cursor in self._position.cursors.items()
        )

    @property
    def requests(self) -> float:
        """An estimate of the requests needed. Edits and long timelines show only later."""
        requests: float = ceil(len(self._position.again) / timelines.ISSUES_PER_REQUEST)
        for kind, cursor in self._position.cursors.items():
            news = self._news(kind)
            requests += len(news.items) / timelines.ISSUES_PER_REQUEST
            if cursor.after or news.after:
                rest = max(self._totals[kind] - cursor.total - len(news.items), 1)
                requests += ceil(rest / listings.PAGE_SIZE) + ceil(
                    rest / timelines.ISSUES_PER_REQUEST
                )
        return requests

    def outdated_in_survey(self) -> list[int]:
        """The numbers that can be fetched before `run`, along with other repositories'."""
        return [
            item.number
            for kind, cursor in self._position.cursors.items()
            for item in self._news(kind).items
            if self._is_outdated(item, cursor) and not self._is_changing()
        ]

    def note_ahead(self, number: int, found: History | Failed) -> None:
        """Takes note of an item that was fetched before `run`."""
        self._note(number, found)
        self._fetched_ahead.add(number)

    def run(self) -> None:
        """Fetches what failed before and what has changed, and finds what was deleted."""
        self._fetch(sorted(self._position.again))
        for kind, cursor in self._position.cursors.items():
            if cursor.after:
                self._pass(kind, cursor, self._pages(kind, cursor.since, cursor.after))
            if self._news(kind).items:
                self._pass(kind, cursor, self._pages_of_news(kind, cursor.since))
            self._find_deleted(kind)
            cursor.total = self._totals[kind]
        self._save()

    def _news(self, kind: Kind) -> Listing:
        return self._newest[kind].since(self._position.cursors[kind].since)

    def _is_changing(self) -> bool:
        """An item of the survey's own second could change once more with no change of its time."""
        return any(i.updated_at == one.as_of for one in self._newest.values() for i in one.items)

    def _pages(self, kind: Kind, since: datetime, after: str | None = None) -> Iterator[Listing]:
        return listings.updated_since(self._session.github, self.repo, kind, since, after)

    def _pages_of_news(self, kind: Kind, since: datetime) -> Iterator[Listing]:
        github, newest = self._session.github, self._newest[kind]
        if not self._is_changing():
            return listings.onward(github, self.repo, kind, since, newest)
        if github.time == newest.as_of:
            sleep(1)
        return self._pages(kind, since)

    def _pass(self, kind: Kind, cursor: Cursor, pages: Iterator[Listing]) -> None:
        for listing in pages:
            if cursor.after is None:
                times = (item.updated_at + _SECOND for item in listing.items)
                cursor.next_since = min(max(times, default=listing.as_of), listing.as_of)
            self._fetch([item.number for item in listing.items if self._is_outdated(item, cursor)])
            cursor.after, self._totals[kind] = listing.after, listing.total
            if cursor.after is None:
                cursor.since, cursor.next_since = cursor.next_since or cursor.since, None
            self._save()

    def _is_outdated(self, item: Listed, cursor: Cursor) -> bool:
        _, stored_as_of = self.stored.get(item.number, (None, None))
        return stored_as_of != item.updated_at or item.updated_at == cursor.since

    def _find_deleted(self, kind: Kind) -> None:
        """A deletion or a transfer updates nothing. It shows only in the total."""
        stored = {number for number, (its_kind, _) in self.stored.items() if its_kind == kind}
        if len(stored) > self._totals[kind]:
            pages = self._pages(kind, GITHUB_OPENED)
            self._fetch(sorted(stored - {item.number for page in pages for item in page.items}))

    def _fetch(self, numbers: list[int]) -> None:
        wanted = [(self.repo, number) for number in numbers if number not in self._fetched_ahead]
        compare = not self.stored.keys().isdisjoint(numbers)
        for batch in issues.fetch(self._session, JOB, wanted, compare):
            for (_, number), found in batch:
                self._note(number, found)
            self._save()

    def _note(self, number: int, found: History | Failed) -> None:
        if isinstance(found, Failed):
            self._position.again.add(number)
            return
        self._position.again.discard(number)
        self.stored[number] = KINDS[bool(found.issue.is_pull_request)], found.issue.updated_at
        if found.issue.gone:
            del self.stored[number]

    def _save(self) -> None:
        recorder, position = self._session.recorder, self._position
        text = msgspec.json.encode(position, order="deterministic").decode()
        receipt = recorder.receipt(JOB, self.repo, position=text)
        if position.again:
            reason = f"{counted(len(position.again), 'item')} must be asked for again"
            receipt = msgspec.structs.replace(receipt, state="failed", reason=reason)
        recorder.record(receipt)
        recorder.commit_if_due()
