"""What a request asks of the metrics, and the answers, kept until the lake changes."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from ghtide.config import Settings
from ghtide.events.times import floor_hour, now
from ghtide.metrics.catalogue import Row
from ghtide.metrics.health import health_of, health_of_each
from ghtide.metrics.history import busiest
from ghtide.query.deadline import time_limit
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.web.dashboard import Dashboard, dashboard
from ghtide.web.site import Site

T = TypeVar("T")

_KEPT = 256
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
