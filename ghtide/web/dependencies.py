"""What routes receive: the server's shared state, and the query parameters they have in common."""

from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request
from pydantic import BaseModel, BeforeValidator, Field

from ghtide.config import Settings
from ghtide.events.filter import Filter
from ghtide.miner.miner import Miner
from ghtide.query.selection import selected
from ghtide.rankings.live import LiveBoards, Shown
from ghtide.search.searcher import Searcher
from ghtide.search.terms import MAX_TEXT, Terms, parse_places
from ghtide.stores.lake.reader import Latest
from ghtide.stores.lake.snapshot import Snapshot


class Site(NamedTuple):
    """The state that all routes share."""

    settings: Settings
    lake: Latest
    searcher: Searcher
    miner: Miner


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


ThisSite = Annotated[Site, Depends(_site)]


def current_rankings(request: Request) -> Shown:
    """The newest rankings that the server has built."""
    live: LiveBoards = request.app.state.boards
    return live.get()


def _filled(values: list[str]) -> list[str]:
    """Drops the empty fields that a form sends."""
    return [value for value in values if value.strip()]


_Names = Annotated[list[str], BeforeValidator(_filled), Field(max_length=1000)]
_Time = Annotated[str, Field(max_length=100)]


class Selection(BaseModel):
    """The query parameters that select events. Pages and the API use the same names."""

    start: _Time = Field("", alias="from", description="UTC: 2015-01-31, 2015-01-31-15, 3d")
    end: _Time = Field("", alias="to", description="the end, exclusive")
    repo: _Names = Field([], description="owner/name, an owner or a GitHub URL (repeatable)")
    actor: _Names = Field([], description="who pushed or wrote (repeatable)")
    type: _Names = Field([], description="an event type or alias: push, pr, star (repeatable)")
    exclude_bots: bool = Field(False, description="leave out bots")

    def event_filter(self, request: Request, snapshot: Snapshot) -> Filter:
        """The parameters as a filter. On a public page it leaves out private events."""
        server: Settings = request.app.state.site.settings
        settings = Settings(
            start=self.start.strip() or None,
            end=self.end.strip() or None,
            repos=self.repo,
            actors=self.actor,
            types=self.type,
            exclude_bots=self.exclude_bots,
            bots=server.bots,
            not_bots=server.not_bots,
        )
        return selected(settings, snapshot, public=request.state.public)

    def parameters(self) -> dict[str, Any]:
        """The parameters that differ from their defaults, without the page, for making links."""
        given = self.model_dump(by_alias=True, exclude_defaults=True, exclude={"after"})
        return {name: "true" if value is True else value for name, value in given.items()}


class Search(Selection):
    """The query parameters of a text search."""

    q: str = Field("", max_length=MAX_TEXT, description="literal and case-sensitive")
    regex: bool = Field(False, description="q is a regular expression (RE2)")
    ignore_case: bool = Field(False, description="match in any letter case")
    within: _Names = Field(
        [],
        alias="in",
        description="messages (default), titles, bodies, comments, releases or all (repeatable)",
    )
    all_pushes: bool = Field(False, description="each push of a commit, not only the first")

    def terms(self) -> Terms:
        """The text to search for, and how."""
        places = parse_places(self.within)
        return Terms(self.q, self.regex, self.ignore_case, places, self.all_pushes)


class Paged(BaseModel):
    """The query parameter that asks for a later page."""

    after: str = Field("", max_length=2000, description="the 'next' of the page before")
