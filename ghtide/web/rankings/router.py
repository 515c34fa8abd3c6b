"""Joins the rankings' routes, and starts what they share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from fastapi.concurrency import run_in_threadpool

from ghtide.rankings.live import LiveBoards
from ghtide.rankings.places.place import country_names
from ghtide.web.rankings import api, routes
from ghtide.web.rankings.refresh import Allowance
from ghtide.web.rankings.views import DEFAULT_LANGUAGE, MOST_LINKS, PAGE, board_view
from ghtide.web.templating import templates


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    site = app.state.site
    app.state.boards = LiveBoards(site.lake, site.settings.places, site.settings.bot_rule())
    app.state.refreshes = Allowance()
    await run_in_threadpool(_rehearse, app.state.boards)
    yield
    app.state.boards.close()


def _rehearse(live: LiveBoards) -> None:
    """Does what the first visitor would otherwise wait for."""
    for name in templates.list_templates():
        if name.startswith(("rankings/", "base.", "parts.")):
            templates.get_template(name)
    country_names()
    if boards := live.open_if_built():
        board_view(boards, boards.board("people", DEFAULT_LANGUAGE), 1, PAGE, MOST_LINKS)


router = APIRouter(lifespan=_lifespan)
router.include_router(api.router)
router.include_router(routes.router)
