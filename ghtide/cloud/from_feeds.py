"""Extracts from the watched repositories' own feeds, which are ahead of the archive."""

import logging
import time
from datetime import datetime

import msgspec

from ghtide.cloud.extraction import Extraction
from ghtide.enrichment import api
from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.events.times import floor_day, now
from ghtide.prices import Usage
from ghtide.sources.github.failures import GoneError, PrivateError, StopError
from ghtide.sources.github.feeds import Bookmark, Feeds, Poll
from ghtide.wording import counted

log = logging.getLogger(__name__)


class _Position(msgspec.Struct):
    since: datetime
    """The newest archive hour at the first poll. What is dated earlier was a backfill then."""
    bookmark: Bookmark | None = None
    polled_on: datetime | None = None
    """The day alone, so that a quiet feed costs one write a day."""


def poll(
    extraction: Extraction, event_filter: Filter, newest_hour: datetime, seconds: float
) -> None:
    """Publishes what is new in the feeds. A failure of the API is only logged.

    The archive has yet to be read, and the next run finds the same events.
    """
    services, deadline = extraction.services, time.monotonic() + seconds
    settings, moved = services.settings, {}
    with api.enricher_for(settings, longest_pause=settings.patience) as asking:
        feeds = Feeds(asking.github, asking.repo_infos, settings.keep_emails, releases=True)
        repos = api.repos_to_poll(asking.github, event_filter, _report)
        for done, (repo, saved) in enumerate(services.polls.positions(repos)):
            if time.monotonic() > deadline:
                log.warning("time ran out with %d repositories not polled", len(repos) - done)
                break
            last = msgspec.json.decode(saved, type=_Position) if saved else _Position(newest_hour)
            extraction.budget.spend(Usage(polls=1))
            try:
                found = feeds.poll(repo, event_filter, last.bookmark, last.polled_on)
            except GhtideError as error:
                _report(repo, error)
                if isinstance(error, StopError):
                    break
                continue
            if found:
                _publish(extraction, repo, found, last)
            bookmark = found.bookmark if found else last.bookmark
            position = _Position(last.since, bookmark, floor_day(now()))
            if position != last:
                moved[repo] = msgspec.json.encode(position).decode()
    # Once for all of them, since each checkpoint adds a document that every later run reads.
    extraction.checkpoint()
    services.polls.save(moved)


def _publish(extraction: Extraction, repo: str, found: Poll, last: _Position) -> None:
    # Only a bookmark that lists what it has seen proves that an event with an old date is news.
    is_news = last.bookmark is not None and last.bookmark.seen is not None
    extraction.publish_polled(found.events, live_from=None if is_news else last.since)
    extraction.absorb(found.decoder, "a feed")
    if found.decoder.private:
        log.info("%s: left out %s", repo, counted(found.decoder.private, "private event"))
    if found.gap:
        log.warning("%s: %s", repo, found.gap)


def _report(subject: str, error: GhtideError) -> None:
    if isinstance(error, GoneError | PrivateError):
        api.warn_of(subject, error)
    else:
        log.error("polling %s failed: %s", subject, error)
