"""A search as a URL's query spells it. The pages and the API take the same names."""

from typing import Annotated, Any

from fastapi import Request
from pydantic import BaseModel, BeforeValidator, Field

from ghtide.config import Settings
from ghtide.events.filter import Filter
from ghtide.query.selection import selected
from ghtide.search.terms import MAX_TEXT, Terms, parse_places
from ghtide.stores.lake.snapshot import Snapshot


def _filled(values: list[str]) -> list[str]:
    """A form sends its empty fields too."""
    return [value for value in values if value.strip()]


_Names = Annotated[list[str], BeforeValidator(_filled), Field(max_length=1000)]
_Time = Annotated[str, Field(max_length=100)]


class Selection(BaseModel):
    start: _Time = Field("", alias="from", description="UTC: 2015-01-31, 2015-01-31-15, 3d")
    end: _Time = Field("", alias="to", description="the end, exclusive")
    repo: _Names = Field([], description="owner/name, an owner or a GitHub URL (repeatable)")
    actor: _Names = Field([], description="who pushed or wrote (repeatable)")
    type: _Names = Field([], description="an event type or alias: push, pr, star (repeatable)")
    exclude_bots: bool = Field(False, description="leave out bots")

    def event_filter(self, request: Request, snapshot: Snapshot) -> Filter:
        """The filter, with the server's own lists of bots. A public part gets no private event."""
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
        """Those that say what to find, and not which page of it."""
        spelled = self.model_dump(by_alias=True, exclude_defaults=True, exclude={"after"})
        return {name: "true" if value is True else value for name, value in spelled.items()}


class Search(Selection):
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
        places = parse_places(self.within)
        return Terms(self.q, self.regex, self.ignore_case, places, self.all_pushes)


class Paged(BaseModel):
    after: str = Field("", max_length=2000, description="the 'next' of the page before")
