"""Works out dashboards when the lake has changed, before anybody waits for them."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI

from ghtide.errors import GhtideError
from ghtide.query.histories import fetched_histories
from ghtide.web.metrics.answers import Periods, dashboard_of
from ghtide.web.site import Site

_MOST = 5
_QUIET_SECONDS = 5


class CacheWarmer:
    """Computes the dashboards that were last viewed, or at first those with fetched histories."""

    def __init__(self, site: Site, public: bool) -> None:
        self._site, self._public = site, public
        self._viewed: list[str] = []
        self.stopped = threading.Event()

    def viewed(self, subject: str) -> None:
        """Puts a dashboard first among those to keep warm."""
        self._viewed = list(dict.fromkeys([subject, *self._viewed]))[:_MOST]

    def run(self) -> None:
        """Warms the cache for each new snapshot, a restored one too, until `stopped` is set."""
        seen = done = None
        default = Periods.model_validate({})
        while not self.stopped.is_set():
            with suppress(GhtideError, OSError):  # whoever opens the page is told
                latest = self._site.lake.snapshot()
                if latest is not done and seen in (None, latest):  # not while a run still commits
                    done = latest
                    for subject in self._viewed or list(fetched_histories(latest))[:_MOST]:
                        if not self.stopped.is_set():
                            dashboard_of(self._site, subject, default, self._public)
                seen = latest
            self.stopped.wait(_QUIET_SECONDS)


@asynccontextmanager
async def warming_cache(app: FastAPI) -> AsyncIterator[None]:
    """Runs a `CacheWarmer` for as long as the server does."""
    warmer = CacheWarmer(app.state.site, app.state.access.is_public("metrics"))
    app.state.dashboards_ahead = warmer
    thread = threading.Thread(target=warmer.run, daemon=True)
    thread.start()
    yield
    warmer.stopped.set()
    thread.join(_QUIET_SECONDS)


working_ahead = warming_cache  # RENAMED
