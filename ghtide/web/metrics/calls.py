"""The ready-made metrics for programs: as JSON or CSV, and for Prometheus."""

from io import BytesIO
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field

from ghtide.events.names import parse_repo
from ghtide.metrics.catalogue import as_table
from ghtide.metrics.prometheus import CONTENT_TYPE, exposition
from ghtide.query.formats import write_rows
from ghtide.web.answers import MEDIA_TYPES, PROBLEMS
from ghtide.web.metrics.answers import Periods, Range, busiest_of, rows_of, rows_of_each
from ghtide.web.site import ThisSite

router = APIRouter()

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
    """Of each `repo`, or else of the watch-list's first entries, or else of the busiest."""
    public = request.state.public
    repos, count = asked.repo, len(asked.repo)
    if not repos:
        watched = sorted(site.settings.filter().repos)
        repos, count = watched[:_EXPOSED], len(watched)
    if not repos:
        repos, count = busiest_of(site, _EXPOSED, public)
    rows = rows_of_each(site, list(map(parse_repo, repos)), asked, public)
    return Response(exposition(rows, count - len(repos)), media_type=CONTENT_TYPE)
