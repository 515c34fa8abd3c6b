"""The watched repositories' own feeds as a source. They are ahead of the archive, and fuller."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from time import monotonic, sleep
from typing import Any

import msgspec
from msgspec.structs import replace

from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.events.times import now
from ghtide.sources.base import Job, read_result
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.github.client import GitHub
from ghtide.sources.github.feeds import Bookmark, Feeds, Poll, join_bookmarks
from ghtide.sources.github.repos import owned_by
from ghtide.sources.github.responses import GoneError, PrivateError, StopError
from ghtide.sources.units import Unit
from ghtide.stores.base import FEED, ROUND, Destination, ReadResult, Sink
from ghtide.stores.ledger import Receipt, State

log = logging.getLogger(__name__)

_MOST_EVENTS_HELD = 10_000
_MOST_SECONDS_HELD = 10

_Held = dict[datetime | None, dict[str, Poll]]
"""Polls by repository, grouped by the time before which their events are a backfill."""


class FeedSource:
    """A source with one unit: a round of polls of the watched repositories.

    The events of many feeds go in one result, since a lake checks each against a month of events.
    """

    is_parallel = False

    def __init__(
        self,
        github: GitHub,
        feeds: Feeds,
        destination: Destination[Any],
        event_filter: Filter,
        newest_hour: datetime,
        retained_from: datetime | None = None,
        seconds: float = math.inf,
    ) -> None:
        """Lists the repositories, which takes a request for each owner on the watch-list.

        What a first poll finds from before `newest_hour` is a backfill. Retention has dropped the
        events up to `retained_from`. After `seconds`, the other feeds wait for the next run.
        """
        self._github, self._feeds, self._destination = github, feeds, destination
        self._newest_hour, self._retained_from = newest_hour, retained_from
        self._deadline = monotonic() + seconds
        self._errors: dict[str, GhtideError] = {}
        self.repos = self._list_repos(event_filter)

    def units(self, hours: list[datetime] | None) -> list[Unit]:
        """Lists the one unit, which has no version and so is always due."""
        return [Unit(self._github.url, FEED, None, self._github.url)]

    def read(self, job: Job, sink: Sink[object]) -> Iterator[ReadResult]:
        """Polls each feed. A bookmark is a dependent of its events, so it moves only with them."""
        rounds = self._history(ROUND)
        _wait_for_interval(rounds)
        held: _Held = defaultdict(dict)
        unchanged, count, since = [], 0, monotonic()
        histories = self._destination.bookmarks(self._github.url, self.repos)
        for done, (repo, history) in enumerate(histories):
            if monotonic() > self._deadline:
                log.warning("time ran out with %d repositories not polled", len(self.repos) - done)
                break
            try:
                poll, live_from = self._poll(repo, job.event_filter, history, rounds)
            except GhtideError as error:
                self._errors[repo] = error
                if isinstance(error, StopError):
                    break
                continue
            if poll:
                held[live_from][repo] = poll
                count += len(poll.events)
            else:
                unchanged.append((_cursor(job, repo), job.event_filter))
            is_full = count >= _MOST_EVENTS_HELD or monotonic() > since + _MOST_SECONDS_HELD
            # Keywords need requests too, so more polls could leave no quota to judge these.
            if is_full or job.event_filter.enriching:
                yield from _hand_over(held, job, sink)
                count, since = 0, monotonic()
        yield from _hand_over(held, job, sink)

        errors = [(receipt, job.event_filter) for receipt in self._error_receipts(job)]
        next_round = now() + timedelta(seconds=self._github.poll_interval)
        finished = _cursor(job, ROUND, position=msgspec.json.encode(next_round).decode())
        yield ReadResult(finished, job.event_filter, dependents=errors + unchanged)

    def _list_repos(self, event_filter: Filter) -> list[str]:
        """Lists them in random order, so that all get their turn even if no run can finish."""
        repos = {entry for entry in event_filter.repos if "/" in entry}
        for owner in sorted(event_filter.repos - repos):
            try:
                owned = owned_by(self._github, owner, "nameWithOwner")
                repos |= {one["nameWithOwner"].lower() for one in owned}
            except GhtideError as error:
                self._errors[owner] = error
        chosen = list(filter(event_filter.admits_repo, repos))
        return random.sample(chosen, len(chosen))

    def _history(self, subject: str) -> list[Receipt]:
        return dict(self._destination.bookmarks(self._github.url, [subject])).get(subject, [])

    def _poll(
        self, repo: str, event_filter: Filter, history: list[Receipt], rounds: list[Receipt]
    ) -> tuple[Poll | None, datetime | None]:
        """Returns what is new in a feed, and the time before which that is a backfill."""
        only_this = replace(event_filter, repos=frozenset([repo]), repo_ids=frozenset())

        def usable(receipts: list[Receipt]) -> Iterator[Receipt]:
            done = (receipt for receipt in reversed(receipts) if receipt.state == "done")
            return (receipt for receipt in done if self._destination.has_kept(receipt, only_this))

        last = join_bookmarks(map(bookmark_of, usable(history)))
        if last:
            latest = next(usable(rounds), None) or next(usable(history))
            poll = self._feeds.poll(repo, event_filter, last, latest.read_at)
        else:
            narrower = (bookmark_of(one) for one in reversed(history) if one.state == "done")
            poll = self._feeds.poll(repo, event_filter, join_bookmarks(narrower), afresh=True)
        if poll is None:
            return None, None
        if poll.gap:
            log.warning("%s: %s", repo, poll.gap)
        # A lake's ledger keeps every receipt, so each lists only the events that it adds.
        poll = poll._replace(bookmark=poll.bookmark.beyond(last))
        if last and last.seen is not None:
            return poll, None

        # Without a list of what was seen, an old event may be no news, or dropped by retention.
        if self._retained_from:
            retained = [event for event in poll.events if event.created_at > self._retained_from]
            poll = poll._replace(events=retained)
        newest_seen = last.newest_event if last else None
        return poll, min(newest_seen or self._newest_hour, self._newest_hour)

    def _error_receipts(self, job: Job) -> Iterator[Receipt]:
        for subject, error in self._errors.items():
            if not isinstance(error, GoneError | PrivateError):
                yield _cursor(job, subject, "failed", reason=str(error))
                continue
            warn_unavailable(subject, error)
            was_gone = any(one.state == "missing" for one in self._history(subject)[-1:])
            if isinstance(error, GoneError) and not was_gone:
                yield _cursor(job, subject, "missing", reason=f"gone: {error}")


def _wait_for_interval(rounds: list[Receipt]) -> None:
    if not rounds:
        return
    next_round = msgspec.json.decode(rounds[-1].position or "", type=datetime)
    seconds = (next_round - now()).total_seconds()
    if seconds > 0:
        log.info("waiting %.0f s, since GitHub asks for a pause between polls", seconds)
        sleep(seconds)


def _hand_over(held: _Held, job: Job, sink: Sink[object]) -> Iterator[ReadResult]:
    """Moves the held events into the sink, backfills first, and yields a result for each group."""
    for live_from in sorted(held, key=lambda time: time is None):
        totals, bookmarks = EventDecoder(job.event_filter), []
        for repo, poll in held.pop(live_from).items():
            sink.add(poll.events, live_from=live_from)
            totals.seen += poll.decoder.seen
            totals.bad += poll.decoder.bad
            totals.private += poll.decoder.private
            totals.set_aside += poll.decoder.set_aside
            totals.names |= poll.decoder.names
            position = msgspec.json.encode(poll.bookmark).decode()
            bookmark = _cursor(job, repo, position=position, reason=poll.gap)
            bookmarks.append((bookmark, job.event_filter))
        receipt = job.receipt(subject="new events", role="cursor", live=True)
        yield replace(read_result(receipt, job.event_filter, totals), dependents=bookmarks)


def _cursor(job: Job, subject: str, state: State = "done", **fields: object) -> Receipt:
    return job.receipt(state, subject=subject, role="cursor", live=False, **fields)


def bookmark_of(receipt: Receipt) -> Bookmark:
    """Returns the bookmark that the receipt of a poll holds."""
    return msgspec.json.decode(receipt.position or "{}", type=Bookmark)


def merge_cursors(receipts: list[Receipt]) -> Receipt:
    """Returns one receipt that can replace a subject's cursors, which come oldest first."""
    last = receipts[-1]
    if last.unit != FEED or not last.subject or not last.position:
        return last
    bookmark = join_bookmarks(map(bookmark_of, reversed(receipts)))
    return replace(last, position=msgspec.json.encode(bookmark).decode())


def warn_unavailable(subject: str, error: GhtideError) -> None:
    """Warns that a repository or an account is gone or private, which is not a failure."""
    is_gone = isinstance(error, GoneError)
    why = f"it is gone, or hidden from the token ({error})" if is_gone else error
    log.warning("passing over %s: %s", subject, why)
