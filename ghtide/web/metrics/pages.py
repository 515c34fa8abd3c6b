"""The list of dashboards, and the dashboard of a repository or an owner."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from ghtide.events.names import parse_repo
from ghtide.web.metrics.answers import Periods, busiest_of, dashboard_of
from ghtide.web.pages import render
from ghtide.web.site import ThisSite

router = APIRouter(prefix="/dashboards", include_in_schema=False)

_MOST_OWNERS, _MOST_REPOS = 24, 200


@router.get("")
def dashboards(request: Request, site: ThisSite, repo: str = "") -> Response:
    if repo.strip():
        return RedirectResponse(f"/dashboards/{parse_repo(repo)}", 303)
    repos, count = busiest_of(site, _MOST_REPOS, request.state.public)
    owners: dict[str, list[str]] = {}
    for name in repos:
        owners.setdefault(name.partition("/")[0], []).append(name)
    listed = dict(islice(owners.items(), _MOST_OWNERS))
    more = count - sum(map(len, listed.values()))
    return render(request, "metrics/index.html", owners=listed, more=more)


@router.get("/{subject:path}")
def dashboard(
    request: Request, site: ThisSite, subject: str, asked: Annotated[Periods, Query()]
) -> Response:
    board = dashboard_of(site, parse_repo(subject), asked, request.state.public)
    if not board.is_empty:
        request.app.state.dashboards_ahead.viewed(board.subject)
    status = 404 if board.is_empty else 200
    return render(request, "metrics/dashboard.html", status, board=board, asked=asked)
