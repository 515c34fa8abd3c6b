"""`/api/v1`: search, events and the miner, for programs."""

from typing import Annotated, Any, BinaryIO, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ghtide.events.times import Unit
from ghtide.query.calendar import ledger_hours
from ghtide.query.formats import write_rows
from ghtide.query.selection import warnings
from ghtide.search.browse import page_of_events
from ghtide.search.corpus import Corpus
from ghtide.search.counts import count, view_of
from ghtide.search.matches import all_matches, page_of_matches
from ghtide.web import answers
from ghtide.web.pages import render
from ghtide.web.queries import Paged, Search, Selection
from ghtide.web.site import Site, ThisSite
from ghtide.web.streaming import stream

search_router, events_router, miner_router = (
    APIRouter(prefix="/api/v1", responses=answers.PROBLEMS) for _ in range(3)
)
description_router = APIRouter(include_in_schema=False)


class _Strict(BaseModel):
    """A misspelt filter would otherwise give more than was asked for."""

    model_config = ConfigDict(extra="forbid")


class _SearchPage(Paged, Search, _Strict):
    limit: int = Field(50, ge=1, le=1000, description="matches on a page")


class _Count(Search, _Strict):
    by: Literal["auto", Unit] = Field("auto", description="the length of a period")


class _Export(Search, _Strict):
    format: Literal["csv", "json", "jsonl"] = Field("jsonl", description="csv, json or jsonl")


class _EventsPage(Paged, Selection, _Strict):
    limit: int = Field(50, ge=1, le=200, description="events on a page")


class _Month(_Strict):
    month: str = Field(pattern=r"^[0-9]{4}-[0-9]{2}$", description="such as 2015-01")


@search_router.get("/search", summary="A page of matches, newest first")
def search(
    request: Request, asked: Annotated[_SearchPage, Query()], site: ThisSite
) -> answers.Matches:
    def read(corpus: Corpus) -> answers.Matches:
        terms, event_filter = asked.terms(), asked.event_filter(request, corpus.snapshot)
        page = page_of_matches(corpus, terms, event_filter, asked.limit, asked.after)
        gaps = warnings(corpus.snapshot, event_filter, view_of(terms))
        return answers.Matches(results=page.rows.to_pylist(), next=page.next, warnings=gaps)

    return site.searcher.read(read)


@search_router.get("/search/count", summary="How many matches there are, when and where")
def search_count(
    request: Request, asked: Annotated[_Count, Query()], site: ThisSite
) -> answers.MatchCounts:
    def read(corpus: Corpus) -> answers.MatchCounts:
        terms, event_filter = asked.terms(), asked.event_filter(request, corpus.snapshot)
        counts = count(corpus, terms, event_filter, None if asked.by == "auto" else asked.by)
        return answers.MatchCounts(
            total=counts.total,
            by=counts.unit,
            periods=[
                answers.PeriodCount(period=start, count=number, incomplete=incomplete)
                for start, number, incomplete in counts.periods
            ],
            repositories=[
                answers.RepositoryCount(repo=repo, count=number)
                for repo, number in counts.repositories
            ],
            unlisted_commits=counts.unlisted.commits if counts.unlisted else None,
            pushes_without_commits=counts.unlisted.pushes if counts.unlisted else None,
            warnings=warnings(corpus.snapshot, event_filter, view_of(terms)),
        )

    return site.searcher.read(read)


@search_router.get(
    "/search/export",
    summary="All matches as a file",
    response_class=Response,
    responses={200: {"content": {type: {} for type in answers.MEDIA_TYPES.values()}}},
)
def search_export(request: Request, asked: Annotated[_Export, Query()], site: ThisSite) -> Response:
    def write(corpus: Corpus, out: BinaryIO) -> None:
        rows, _ = all_matches(corpus, asked.terms(), asked.event_filter(request, corpus.snapshot))
        write_rows(rows, asked.format, out)

    saved_as = {"Content-Disposition": f'attachment; filename="matches.{asked.format}"'}
    return stream(site.searcher, write, answers.MEDIA_TYPES[asked.format], **saved_as)


@events_router.get("/events", summary="A page of events, newest first")
def events(
    request: Request, asked: Annotated[_EventsPage, Query()], site: ThisSite
) -> answers.Events:
    def read(corpus: Corpus) -> answers.Events:
        event_filter = asked.event_filter(request, corpus.snapshot)
        found, next = page_of_events(corpus, event_filter, asked.limit, asked.after)
        return answers.Events(
            results=[
                answers.StoredEvent.model_validate(one, from_attributes=True) for one in found
            ],
            next=next,
            warnings=warnings(corpus.snapshot, event_filter, "events"),
        )

    return site.searcher.read(read)


@miner_router.get("/hours", summary="The ledger's hours of one month")
def hours(asked: Annotated[_Month, Query()], site: ThisSite) -> answers.Hours:
    rows = ledger_hours(site.lake.snapshot()).get(asked.month, {}).values()
    return answers.Hours(
        results=[answers.Hour.model_validate(row, from_attributes=True) for row in rows]
    )


@miner_router.get("/miner", summary="What the miner is doing")
async def miner(site: ThisSite) -> answers.Mining:
    return _mining(site)


@miner_router.post("/miner/start", summary="Start mining")
def start_miner(site: ThisSite) -> answers.Mining:
    site.miner.start()
    return _mining(site)


@miner_router.post("/miner/stop", summary="Stop mining")
def stop_miner(site: ThisSite) -> answers.Mining:
    site.miner.stop()
    return _mining(site)


def _mining(site: Site) -> answers.Mining:
    state, progress, next_run, failed = site.miner.status
    return answers.Mining(state=state, next_run=next_run, failed=failed, **progress._asdict())


@description_router.get("/openapi.json")
@description_router.get("/api/v1/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    description: dict[str, Any] = request.app.openapi()
    return description


@description_router.get("/api")
def reference(request: Request) -> Response:
    return render(request, "api.html", paths=openapi(request)["paths"])
