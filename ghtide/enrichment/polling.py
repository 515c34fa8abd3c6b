"""The watched repositories' own feeds, as loads for the lake."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from time import monotonic, sleep

import msgspec
from msgspec.structs import replace

from ghtide.config import Settings
from ghtide.enrichment import api
from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.events.renames import follow, renames
from ghtide.events.times import now
from ghtide.pipeline.job import make_load
from ghtide.pipeline.routes import FEED
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.github.enricher import Enricher
from ghtide.sources.github.failures import GoneError, PrivateError, StopError
from ghtide.sources.github.feeds import Bookmark, Feeds, Poll, join_bookmarks
from ghtide.sources.hours import latest_hour
from ghtide.stores.lake import metadata
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.staging import Stager
from ghtide.stores.lake.writer import Writer
from ghtide.stores.ledger import Receipt, State

log = logging.getLogger(__name__)

Take = Callable[[Load], Receipt]
"""Screens a load and adds it. Gives its receipt, which a hook may have failed."""

_MOST_HELD, _LONGEST_HELD = 10_000, 10
"""Events, and seconds."""


def merge_cursors(receipts: list[Receipt]) -> Receipt:
    """One receipt that can replace a job's earlier ones for a subject, which come oldest first."""
    last = receipts[-1]
    if last.unit != FEED or not last.subject or not last.position:
        return last
    bookmark = join_bookmarks(map(_bookmark_of, reversed(receipts)))
    return replace(last, position=msgspec.json.encode(bookmark).decode())


def _bookmark_of(receipt: Receipt) -> Bookmark:
    return msgspec.json.decode(receipt.position or "{}", type=Bookmark)


class Polling:
    """One round of polls. A repository in which nothing has changed adds no receipt.

    The events of many feeds go in one load, since each load is checked against a month of the lake.
    """

    def __init__(
        self,
        asking: Enricher,
        writer: Writer,
        event_filter: Filter,
        settings: Settings,
        releases: bool,
    ) -> None:
        snapshot = writer.lake.snapshot
        self._github, self._writer, self._began = asking.github, writer, now()
        self._feeds = Feeds(asking.github, asking.repo_infos, settings.keep_emails, releases)
        self._names = set(metadata.read_names(snapshot))
        self._event_filter = follow(event_filter, self._names)
        self._forgotten = metadata.read_forgotten(snapshot)
        self._retained_from = metadata.retained_from(snapshot)
        ledger = metadata.read_ledger(snapshot)
        self._filters = ledger.filters
        self._earlier: dict[str | None, list[Receipt]] = defaultdict(list)
        for receipt in ledger.history(self._github.url, FEED):
            self._earlier[receipt.subject].append(receipt)
        self._first_polls: dict[str, Poll] = {}
        self._later_polls: dict[str, Poll] = {}
        self._troubles: list[Load] = []
        self.repos = api.repos_to_poll(self._github, event_filter, self._note_trouble)

    def run(self, take: Take) -> None:
        self._keep_the_interval()
        held, since = 0, monotonic()
        for repo in self.repos:
            try:
                held += self._poll(repo)
            except GhtideError as error:
                self._note_trouble(repo, error)
                if isinstance(error, StopError):
                    break
            # Keywords need requests too, so more polls could leave no budget to judge these.
            if (
                held >= _MOST_HELD
                or monotonic() > since + _LONGEST_HELD
                or self._event_filter.enriching
            ):
                self._hand_over(take)
                held, since = 0, monotonic()
        self._hand_over(take)
        again = msgspec.json.encode(now() + timedelta(seconds=self._github.poll_interval)).decode()
        for load in (*self._troubles, self._empty("", "done", position=again)):
            take(load)

    def _keep_the_interval(self) -> None:
        if not (rounds := self._earlier[""]):
            return
        again = msgspec.json.decode(rounds[-1].position or "", type=datetime)
        if (seconds := (again - now()).total_seconds()) > 0:
            log.info("waiting %.0f s, since GitHub asks for a pause between polls", seconds)
            sleep(seconds)

    def _done(self, subject: str, keeping: Filter | None = None) -> Iterator[Receipt]:
        """The subject's finished polls, newest first, or only those that kept all of `keeping`."""
        for receipt in reversed(self._earlier[self._forgotten.redact(subject)]):
            if receipt.state == "done" and (
                keeping is None or self._filters[receipt.filter].includes(keeping)
            ):
                yield receipt

    def _poll(self, repo: str) -> int:
        """Holds what is new, and says how many events that is."""
        only = self._forgotten.mask(replace(self._event_filter, repos=frozenset([repo])))
        last = join_bookmarks(map(_bookmark_of, self._done(repo, only)))
        if last:
            polled_at = next((one.read_at for one in self._done("", only)), None)
            poll = self._feeds.poll(repo, self._event_filter, last, polled_at)
        else:
            narrower = join_bookmarks(map(_bookmark_of, self._done(repo)))
            poll = self._feeds.poll(repo, self._event_filter, narrower, afresh=True)
        if poll is None:
            return 0
        if poll.gap:
            log.warning("%s: %s", repo, poll.gap)
        events = poll.events
        if self._retained_from and (last is None or last.seen is None):
            # Nothing tells which of these retention has dropped already.
            events = [event for event in events if event.created_at > self._retained_from]
        # The ledger keeps every receipt, so each lists only the events that it adds.
        held = self._later_polls if last else self._first_polls
        held[repo] = poll._replace(events=events, bookmark=poll.bookmark.beyond(last))
        return len(events)

    def _hand_over(self, take: Take) -> None:
        """A bookmark moves only once the events before it have passed."""
        # A first poll reaches back a month, and that is no news. What a later one finds always is.
        for polls, live_from in ((self._first_polls, latest_hour()), (self._later_polls, None)):
            if polls and take(self._load(list(polls.values()), live_from)).state == "done":
                for repo, poll in polls.items():
                    bookmark = msgspec.json.encode(poll.bookmark).decode()
                    take(self._empty(repo, "done", position=bookmark, reason=poll.gap))
            polls.clear()

    def _load(self, polls: list[Poll], live_from: datetime | None) -> Load:
        batch = self._writer.next_batch()
        stager, counts = Stager(self._writer.folder, batch), EventDecoder(self._event_filter)
        for poll in polls:
            stager.add(poll.events)
            counts.seen += poll.decoder.seen
            counts.bad += poll.decoder.bad
            counts.private += poll.decoder.private
            counts.set_aside += poll.decoder.set_aside
            counts.names |= poll.decoder.names
        for entry, name in renames(self._event_filter, self._names, counts.names - self._names):
            log.warning("%s was renamed: it also appears as %s, which is followed", entry, name)
        receipt = self._receipt("new events", "done", live=True)
        load = make_load(receipt, self._event_filter, batch, stager.finish(), counts)
        return replace(load, live_from=live_from)

    def _note_trouble(self, subject: str, error: GhtideError) -> None:
        if not isinstance(error, GoneError | PrivateError):
            self._troubles.append(self._empty(subject, "failed", reason=str(error)))
            return
        api.warn_of(subject, error)
        earlier = self._earlier[self._forgotten.redact(subject)]
        if isinstance(error, GoneError) and not (earlier and earlier[-1].state == "missing"):
            self._troubles.append(self._empty(subject, "missing", reason=f"gone: {error}"))

    def _empty(self, subject: str, state: State, **fields: object) -> Load:
        return Load(self._receipt(subject, state, **fields), self._event_filter, 0)

    def _receipt(self, subject: str, state: State, **fields: object) -> Receipt:
        blank = Receipt(source=self._github.url, unit=FEED, state=state, read_at=self._began)
        return replace(blank, subject=subject, role="cursor", **fields)
