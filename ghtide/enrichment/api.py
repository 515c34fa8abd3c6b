"""Wires settings to GitHub's API. The cloud halves use it too, and it imports little until used."""

import logging
import random
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ghtide.config import Settings
from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.sources.github import TOKEN_VARIABLE, has_token
from ghtide.sources.github.failures import GoneError

if TYPE_CHECKING:
    from ghtide.sources.github.client import GitHub
    from ghtide.sources.github.enricher import Enricher

log = logging.getLogger(__name__)


def missing_for_polling(event_filter: Filter) -> list[str]:
    """What the user has yet to give for GitHub's feeds to be polled: a token, a watch-list."""
    missing = [] if has_token() else [TOKEN_VARIABLE]
    return missing if event_filter.repos else [*missing, "a watch-list"]


def can_poll(settings: Settings, event_filter: Filter) -> bool:
    """For a run that follows live hours. It warns if that run has only the archive to go by."""
    if settings.no_polling:
        return False
    missing = missing_for_polling(event_filter)
    if missing:
        log.warning(
            "the archive now misses most events; with %s, GitHub's API is polled for them too",
            " and ".join(missing),
        )
    return not missing


@contextmanager
def enricher_for(settings: Settings, longest_pause: float | None = None) -> Iterator["Enricher"]:
    """A run with a deadline gives its `longest_pause`."""
    from ghtide.sources.github.client import GitHub
    from ghtide.sources.github.enricher import Enricher
    from ghtide.sources.github.limits import Limits

    within = Limits(settings.max_requests, settings.wait_for_quota, longest_pause)
    with closing(GitHub(settings.github_api_url, within, settings.private_repos)) as github:
        yield Enricher(github, settings.keep_emails)


def repos_to_poll(
    github: "GitHub", event_filter: Filter, on_error: Callable[[str, GhtideError], None]
) -> list[str]:
    """In random order, so that all get their turn even if no run can finish."""
    from ghtide.sources.github.repos import owned_by

    repos = {entry for entry in event_filter.repos if "/" in entry}
    for owner in sorted(event_filter.repos - repos):
        try:
            repos |= {
                one["nameWithOwner"].lower() for one in owned_by(github, owner, "nameWithOwner")
            }
        except GhtideError as error:
            on_error(owner, error)
    chosen = list(filter(event_filter.admits_repo, repos))
    return random.sample(chosen, len(chosen))


def warn_of(subject: str, error: GhtideError) -> None:
    """For what is gone or private, which is no failure."""
    why = (
        f"it is gone, or hidden from the token ({error})" if isinstance(error, GoneError) else error
    )
    log.warning("passing over %s: %s", subject, why)
