"""What a request asks of the metrics, and the answers, kept until the lake changes."""

import threading
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, Literal, TypeVar

from fastapi import FastAPI
from pydantic import BaseModel, Field

from ghtide.config import Settings
from ghtide.errors import GhtideError
from ghtide.events.times import floor_hour, now
from ghtide.metrics.catalogue import Row
from ghtide.metrics.health import health_of, health_of_each
from ghtide.metrics.history import busiest
from ghtide.query.deadline import time_limit
from ghtide.query.histories import fetched_histories
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.web.dashboard import Dashboard, dashboard
from ghtide.web.dependencies import Site

T = TypeVar("T")

_KEPT = 256
_MOST_WARM = 5
_QUIET_SECONDS = 5
_one_at_a_time = threading.Lock()  # each takes all cores, and a large history's memory


class Range(BaseModel):
    """The time range that a request asks for."""

    start: str = Field("", alias="from", max_length=100, description="UTC: 2015-01-31, 90d")
    end: str = Field("", alias="to", max_length=100, description="the end, exclusive")

    def settings(self, site: Site, repos: Sequence[str]) -> Settings:
        """The request as settings, with the server's rules for bots and excluded actors."""
        rule = site.settings.bot_rule()
        return Settings(
            start=self.start.strip() or None,
            end=self.end.strip() or None,
            repos=tuple(repos),
            exclude_actors=tuple(sorted(site.miner.event_filter.exclude_actors)),
            bots=tuple(sorted(rule.also)),
            not_bots=tuple(sorted(rule.never)),
        )


class Periods(Range):
    """A time range, and the periods to divide it into."""

    by: Literal["", "day", "week", "month"] = Field("", description="the length of a period")


def dashboard_of(site: Site, repo: str, asked: Periods, public: bool) -> Dashboard:
    """The dashboard of a repository or an owner."""
    return _answer(site, dashboard, asked.settings(site, [repo]), asked.by or None, (), public)


def rows_of(site: Site, repos: Sequence[str], asked: Range, by: str, public: bool) -> list[Row]:
    """The ready-made metrics of some repositories together."""
    settings = asked.settings(site, repos)
    if not by:
        return _answer(site, _rows, settings, None, public)
    with _one_at_a_time, time_limit():  # a row for each metric and period is too much to keep
        return _rows(site.lake.snapshot(), settings, by, public)


def rows_of_each(
    site: Site, repos: Sequence[str], asked: Range, public: bool
) -> dict[str, list[Row]]:
    """The ready-made metrics of each repository or owner by itself."""
    return _answer(site, health_of_each, asked.settings(site, repos), public) if repos else {}


def busiest_of(site: Site, most: int, public: bool) -> tuple[list[str], int]:
    """The busiest repositories, and how many the lake has in all."""
    return _answer(site, busiest, most, public)


def _rows(snapshot: Snapshot, settings: Settings, by: Any, public: bool) -> list[Row]:
    with health_of(snapshot, settings, public=public) as health:
        return health.rows(by)


def _answer(site: Site, work: Callable[..., T], *arguments: Hashable) -> T:
    hour = floor_hour(now())  # `from=90d` moves on, whether or not the lake does
    answer: T = _kept(site.lake.snapshot(), hour, work, *arguments)
    return answer


@lru_cache(maxsize=_KEPT)
def _kept(*question: Any) -> Any:
    with _one_at_a_time, time_limit():
        return _worked_out(*question)


@lru_cache(maxsize=8)  # for those who waited while another asked the same
def _worked_out(snapshot: Snapshot, hour: object, work: Callable[..., Any], *arguments: Any) -> Any:
    return work(snapshot, *arguments)


class CacheWarmer:
    """Computes the dashboards that were last viewed, or at first those with fetched histories."""

    def __init__(self, site: Site, public: bool) -> None:
        self._site, self._public = site, public
        self._viewed: list[str] = []
        self.stopped = threading.Event()

    def viewed(self, subject: str) -> None:
        """Puts a dashboard first among those to keep warm."""
        self._viewed = list(dict.fromkeys([subject, *self._viewed]))[:_MOST_WARM]

    def run(self) -> None:
        """Warms the cache for each new snapshot, a restored one too, until `stopped` is set."""
        seen = done = None
        default = Periods.model_validate({})
        while not self.stopped.is_set():
            with suppress(GhtideError, OSError):  # whoever opens the page is told
                latest = self._site.lake.snapshot()
                if latest is not done and seen in (None, latest):  # not while a run still commits
                    done = latest
                    for subject in self._viewed or list(fetched_histories(latest))[:_MOST_WARM]:
                        if not self.stopped.is_set():
                            dashboard_of(self._site, subject, default, self._public)
                seen = latest
            self.stopped.wait(_QUIET_SECONDS)


@asynccontextmanager
async def warming_cache(app: FastAPI) -> AsyncIterator[None]:
    """Runs a `CacheWarmer` for as long as the server does."""
    warmer = CacheWarmer(app.state.site, app.state.access.is_public("metrics"))
    app.state.cache_warmer = warmer
    thread = threading.Thread(target=warmer.run, daemon=True)
    thread.start()
    yield
    warmer.stopped.set()
    thread.join(_QUIET_SECONDS)
