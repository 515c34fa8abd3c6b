"""The event browser."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response

from ghtide.errors import TransientError, UsageError
from ghtide.events.event import Event
from ghtide.events.summary import summarise
from ghtide.events.types import ALIASES
from ghtide.query.selection import warnings
from ghtide.search.corpus import Corpus
from ghtide.search.paging import page_of_events
from ghtide.web.dependencies import Paged, Selection, ThisSite
from ghtide.web.responses import describe_error, render

router = APIRouter(include_in_schema=False)

_PAGE_SIZE = 30
_MAX_PAYLOAD_LENGTH = 30_000
_TYPES = {type: aliases[0] for type, aliases in ALIASES.items()}


class _EventsParams(Paged, Selection):
    """The query parameters of the event browser."""


@router.get("/events")
def events(request: Request, params: Annotated[_EventsParams, Query()], site: ThisSite) -> Response:
    """A page of the lake's events, newest first."""

    def read(corpus: Corpus) -> dict[str, Any]:
        event_filter = params.event_filter(request, corpus.snapshot)
        events, next = page_of_events(corpus, event_filter, _PAGE_SIZE, params.after)
        gaps = warnings(corpus.snapshot, event_filter, "events")
        return {"events": list(map(_event_row, events)), "next": next, "warnings": gaps}

    status, problem, found = 200, None, None
    try:
        found = site.searcher.read(read) if site.lake.snapshot().all_files else None
    except (UsageError, TransientError) as error:
        status, problem = describe_error(error)
    return render(
        request, "events.html", status, asked=params, found=found, problem=problem, types=_TYPES
    )


def _action(event: Event) -> str | None:
    """The action to show for an event, which may be more exact than its own."""
    fields = event.fields
    if event.type == "PullRequestReviewEvent" and event.action == "created" and fields.review_state:
        return fields.review_state.replace("_", " ")
    if event.action == "closed" and fields.merged:
        return "merged"
    return None if event.type in ("WatchEvent", "ForkEvent") else event.action


def _event_row(event: Event) -> dict[str, Any]:
    summary = summarise(event)
    message = next((commit.message for commit in reversed(event.commits or ())), None)
    headline = (
        summary.get("title")
        or (message or "").partition("\n")[0][:300]
        or summary.get("ref")
        or summary.get("ref_type")
    )
    payload = msgspec.json.format(event.payload_json or b"{}").decode()
    url = str(summary.get("url"))
    return {
        "event": event,
        "action": _action(event),
        "dated_early": summary.get("dated_early"),
        "number": summary.get("number"),
        "headline": headline,
        # A payload's own URL may be anything, such as a script.
        "url": url if url.startswith("https://github.com/") else None,
        "payload": payload[:_MAX_PAYLOAD_LENGTH] + ("\n…" if payload[_MAX_PAYLOAD_LENGTH:] else ""),
    }
