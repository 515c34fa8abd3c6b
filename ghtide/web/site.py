"""What the routes share."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from ghtide.config import Settings
from ghtide.miner.miner import Miner
from ghtide.query.latest import Latest
from ghtide.search.searcher import Searcher


class Site(NamedTuple):
    settings: Settings
    lake: Latest
    searcher: Searcher
    miner: Miner


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


ThisSite = Annotated[Site, Depends(_site)]
