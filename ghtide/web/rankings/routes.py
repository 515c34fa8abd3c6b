"""The server's pages, badges and completions."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from ghtide.errors import UsageError
from ghtide.events.names import parse_login
from ghtide.rankings import choosing
from ghtide.rankings.boards import Standing
from ghtide.rankings.live import Shown
from ghtide.rankings.places.place import Place
from ghtide.rankings.stored import Kind
from ghtide.sources.github import has_token
from ghtide.web.pages import render
from ghtide.web.rankings import refresh
from ghtide.web.rankings.badge import Scope, badge
from ghtide.web.rankings.state import shown
from ghtide.web.rankings.views import (
    DEFAULT_LANGUAGE,
    MOST_LINKS,
    PAGE,
    best_of,
    board_view,
    profile_view,
)
from ghtide.web.site import ThisSite
from ghtide.web.templating import link

router = APIRouter(prefix="/rankings", include_in_schema=False)

_Name = Annotated[str, Query(max_length=255)]
_COMPLETIONS = 10


class _Links:
    """Where the templates find things. A static site has the same methods."""

    def board(self, kind: Kind, language: str, place: Place | None, page: int = 1) -> str:
        return link(
            "/rankings",
            language=language,
            city=place and place.city and place.label,
            country=place and not place.city and place.country_code,
            board=kind != "people" and kind,
            page=page > 1 and page,
        )

    def user(self, login: str) -> str:
        return f"/rankings/users/{quote(login, safe='')}"

    def badge(self, standing: Standing) -> str:
        board = standing.kind == "contributors" and standing.kind
        path = f"{self.user(standing.account.login)}/badge.svg"
        return link(path, language=standing.language, board=board)

    def asset(self, name: str) -> str:
        return f"/static/{name}"


_LINKS = _Links()


@router.get("")
def board_page(
    request: Request,
    language: _Name = "",
    place: _Name = "",
    city: _Name = "",
    country: _Name = "",
    board: _Name = "people",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> HTMLResponse:
    now, kind = shown(request), choosing.choose_kind(board)
    boards = now.boards
    if not boards.manifest.languages:
        return _page(request, now, "nothing.html")
    known = list(boards.languages(kind) or boards.manifest.languages)
    language = language or (DEFAULT_LANGUAGE if DEFAULT_LANGUAGE in known else known[0])
    try:
        name = choosing.choose_language(boards, language)
        if place:
            where = choosing.choose_any_place(boards, now.geocoder, place)
        else:
            where = choosing.choose_place(boards, now.geocoder, country, city)
    except UsageError as error:
        typed = {"kind": kind, "language": language, "place": place or city or country}
        return _page(
            request, now, "unknown.html", 404, message=str(error), languages=known, **typed
        )
    view = board_view(boards, boards.board(kind, name, where), page, PAGE, MOST_LINKS)
    return _page(request, now, "board.html", **view)


@router.get("/users")
def search_page(request: Request, q: _Name = "") -> Response:
    now = shown(request)
    directory = now.boards.directory
    if account := directory.account(login := _typed_login(q)):
        return RedirectResponse(_LINKS.user(account.login), 303)
    near = directory.login_near(login) if login else None
    logins = dict.fromkeys([*directory.logins_from(login, PAGE), *filter(None, [near])])
    found = list(map(directory.account, logins)) if login else []
    return _page(request, now, "search.html", query=q, found=found, login=login)


@router.get("/users/{login}")
def profile_page(request: Request, login: str, refreshed: str = "") -> HTMLResponse:
    now = shown(request)
    if (account := now.boards.directory.account(login)) is None:
        near = now.boards.directory.login_near(login)
        found = [now.boards.directory.account(near)] if near else []
        return _page(request, now, "search.html", 404, query="", found=found, login=login)
    view = profile_view(now.boards, account)
    return _page(request, now, "profile.html", refreshed=refreshed, **view)


@router.post("/users/{login}/refresh")
def refresh_profile(request: Request, site: ThisSite, login: str) -> Response:
    login = parse_login(login)
    request.app.state.refreshes.take(login)
    if has_token():
        before = shown(request).boards.directory.account(login)
        refresh.fetch(login, site.settings)
        after = before and shown(request).boards.directory.account_with_id(before.id)
        login = after.login if after else login  # the account may have been renamed
    outcome = "fetched" if has_token() else "from-lake"
    return RedirectResponse(link(_LINKS.user(login), refreshed=outcome), 303)


@router.get("/users/{login}/badge.svg")
def badge_image(
    request: Request,
    login: str,
    language: _Name = "",
    board: _Name = "",
    scope: Scope | None = None,
) -> Response:
    boards = shown(request).boards
    account = boards.directory.account(login)
    standings = [
        one
        for one in (boards.standings_of(account) if account else ())
        if language.lower() in ("", one.language.lower())
        and (not board or one.kind == choosing.choose_kind(board))
    ]
    drawn = badge(best_of(standings), scope)
    return Response(drawn, 200 if account else 404, media_type="image/svg+xml")


@router.get("/complete/{what}")
def completions(request: Request, what: str, q: _Name = "") -> list[str]:
    now = shown(request)
    directory = now.boards.directory
    if what == "users":
        return directory.logins_from(_typed_login(q), _COMPLETIONS)
    if what != "places":
        raise HTTPException(404, "only users and places are completed")
    places = directory.places_from(q, _COMPLETIONS)
    meant = now.geocoder.place(q)  # München, say, whose label starts otherwise
    if meant and meant not in places and directory.number_of(meant) is not None:
        places.append(meant)
    return [place.label for place in places]


def _typed_login(text: str) -> str:
    try:
        return parse_login(text)
    except UsageError:
        return text.strip()


def _page(
    request: Request, now: Shown, template: str, status: int = 200, **values: Any
) -> HTMLResponse:
    warnings = list(now.boards.manifest.warnings)
    if now.is_behind:
        built = f"{now.boards.manifest.built_at:%Y-%m-%d %H:%M}"
        warnings.insert(0, f"these ranks are from {built}; newer facts will be ranked shortly")
    return render(
        request,
        f"rankings/{template}",
        status,
        frame="base.html",
        links=_LINKS,
        is_live=True,
        avatars=request.cookies.get("avatars") == "on",
        can_fetch=has_token(),
        warnings=warnings,
        **values,
    )
