"""The shapes that `/api/v1` answers in, as its OpenAPI description gives them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ghtide.events.times import Unit
from ghtide.stores.ledger import State

MEDIA_TYPES = {"csv": "text/csv", "json": "application/json", "jsonl": "application/x-ndjson"}


class Problem(BaseModel):
    error: str


_PROBLEM = {"model": Problem, "description": "Why not"}
PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": _PROBLEM, "503": _PROBLEM}


class Match(BaseModel):
    created_at: datetime
    repo: str | None
    sha: str | None
    author_name: str | None
    message: str
    found_in: Literal["message", "title", "body", "comment", "release"]
    url: str | None


class Matches(BaseModel):
    results: list[Match]
    next: str | None = Field(description="give it as 'after' for the next page")
    warnings: list[str] = Field(description="why the lake may lack matches")


class PeriodCount(BaseModel):
    period: datetime
    count: int
    incomplete: bool


class RepositoryCount(BaseModel):
    repo: str
    count: int


class MatchCounts(BaseModel):
    total: int
    by: Unit
    periods: list[PeriodCount]
    repositories: list[RepositoryCount]
    unlisted_commits: int | None = Field(description="commits that their pushes did not list")
    pushes_without_commits: int | None = Field(description="pushes that tell nothing of theirs")
    warnings: list[str]


class StoredEvent(BaseModel):
    key: str
    id: str | None
    type: str
    action: str | None
    created_at: datetime
    repo_id: int | None
    repo: str | None
    actor_id: int | None
    actor: str | None
    org: str | None
    payload: dict[str, Any]


class Events(BaseModel):
    results: list[StoredEvent]
    next: str | None
    warnings: list[str]


class Hour(BaseModel):
    hour: datetime
    state: State
    seen: int
    kept: int
    bad: int
    thin: bool
    reason: str | None


class Hours(BaseModel):
    results: list[Hour]


class Mining(BaseModel):
    state: Literal["stopped", "running", "waiting", "finished"]
    done: int = Field(description="hours or files of this run, or of the last")
    total: int
    kept: int
    next_run: datetime | None
    failed: bool = Field(description="whether the last run failed")
