"""The dashboards, the metrics as JSON or CSV, and the endpoint for Prometheus."""

from io import BytesIO
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ConfigDict, Field

from ghtide.events.names import parse_repo
from ghtide.metrics.catalogue import as_table
from ghtide.metrics.prometheus import CONTENT_TYPE, exposition
from ghtide.query.formats import write_rows
from ghtide.web.dependencies import ThisSite
from ghtide.web.metrics.answers import (
    Periods,
    Range,
    busiest_of,
    dashboard_of,
    rows_of,
    rows_of_each,
    warming_cache,
)
from ghtide.web.responses import MEDIA_TYPES, PROBLEMS, render

router = APIRouter(lifespan=warming_cache)

_MOST_OWNERS, _MOST_REPOS = 24, 200
_EXPOSED = 20


class _Repos(Range):
    model_config = ConfigDict(extra="forbid")
    repo: list[str] = Field([], max_length=100, description="owner/name or an owner (repeatable)")


class _Rows(_Repos, Periods):
    format: Literal["json", "csv"] = Field("json", description="json or csv")


@router.get(
    "/api/v1/metrics",
    summary="Project health: a row for each metric, with its coverage",
    response_class=Response,
    responses={
        200: {"content": {MEDIA_TYPES[format]: {} for format in ("json", "csv")}},
        **PROBLEMS,
    },
)
def metrics(request: Request, asked: Annotated[_Rows, Query()], site: ThisSite) -> Response:
    rows = rows_of(site, asked.repo, asked, asked.by, request.state.public)
    table = as_table(rows, dated=bool(asked.by))
    body = BytesIO()
    write_rows(table.to_reader(), asked.format, body)
    return Response(body.getvalue(), media_type=MEDIA_TYPES[asked.format])


@router.get("/metrics", include_in_schema=False)
def prometheus(request: Request, asked: Annotated[_Repos, Query()], site: ThisSite) -> Response:
    """The gauges of each `repo`, or else of the watch-list's first entries or the busiest."""
    public = request.state.public
    repos, count = asked.repo, len(asked.repo)
    if not repos:
        watched = sorted(site.settings.filter().repos)
        repos, count = watched[:_EXPOSED], len(watched)
    if not repos:
        repos, count = busiest_of(site, _EXPOSED, public)
    rows = rows_of_each(site, list(map(parse_repo, repos)), asked, public)
    return Response(exposition(rows, count - len(repos)), media_type=CONTENT_TYPE)


@router.get("/dashboards", include_in_schema=False)
def dashboards(request: Request, site: ThisSite, repo: str = "") -> Response:
    """The list of the busiest repositories, by owner."""
    if repo.strip():
        return RedirectResponse(f"/dashboards/{parse_repo(repo)}", 303)
    repos, count = busiest_of(site, _MOST_REPOS, request.state.public)
    owners: dict[str, list[str]] = {}
    for name in repos:
        owners.setdefault(name.partition("/")[0], []).append(name)
    listed = dict(islice(owners.items(), _MOST_OWNERS))
    more = count - sum(map(len, listed.values()))
    return render(request, "metrics/index.html", owners=listed, more=more)


@router.get("/dashboards/{subject:path}", include_in_schema=False)
def dashboard(
    request: Request, site: ThisSite, subject: str, asked: Annotated[Periods, Query()]
) -> Response:
    """The dashboard of a repository or an owner."""
    board = dashboard_of(site, parse_repo(subject), asked, request.state.public)
    if not board.is_empty:
        request.app.state.cache_warmer.viewed(board.subject)
    status = 404 if board.is_empty else 200
    return render(request, "metrics/dashboard.html", status, board=board, asked=asked)
