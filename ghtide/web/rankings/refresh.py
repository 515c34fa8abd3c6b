"""Fetches a profile anew for a visitor, and limits how often."""

import logging
import threading
import time
from collections import deque
from math import ceil

from fastapi import HTTPException

from ghtide.config import Settings
from ghtide.errors import GhtideError
from ghtide.wording import counted

log = logging.getLogger(__name__)

_REQUESTS = 50
"""For one refresh, at a hundred repositories each."""
_SECONDS_A_LOGIN = 600
_AN_HOUR = 60
"""For all visitors together, so that they spend little of the operator's quota."""


class Allowance:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._granted: deque[tuple[float, str]] = deque(maxlen=_AN_HOUR)

    def take(self, login: str) -> None:
        """Raises a 429 that says how long to wait, unless the login may be refreshed now."""
        with self._lock:
            now = time.monotonic()
            free_at = [at + _SECONDS_A_LOGIN for at, whose in self._granted if whose == login]
            free_at += [self._granted[0][0] + 3600] if len(self._granted) == _AN_HOUR else []
            if (seconds := ceil(max(free_at, default=now) - now)) > 0:
                wait = counted(ceil(seconds / 60), "minute")
                raise HTTPException(
                    429,
                    f"refreshes are limited; try again in {wait}",
                    {"Retry-After": str(seconds)},
                )
            self._granted.append((now, login))


def fetch(login: str, settings: Settings) -> None:
    """Adds the account and its public repositories to the lake, as GitHub has them now."""
    from ghtide.enrichment.jobs import enrich_profiles

    # Not the server's filter, its patience or its leave to store what is private.
    own = Settings(
        store=settings.store, github_api_url=settings.github_api_url, max_requests=_REQUESTS
    )
    try:
        enrich_profiles(own, [login])
    except GhtideError as error:
        log.warning("a refresh failed: %s", error)
        raise HTTPException(502, "GitHub did not give the profile; try again later") from None
