"""The search page."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from ghtide.errors import TransientError, UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import iso, next_period
from ghtide.search.corpus import Corpus
from ghtide.search.counts import Counts, count
from ghtide.search.coverage import search_warnings
from ghtide.search.matches import page_of_matches
from ghtide.search.terms import excerpt, parse_places
from ghtide.web.charts import Chart, Period, Series
from ghtide.web.dependencies import Paged, Search, ThisSite
from ghtide.web.responses import describe_error, render
from ghtide.web.templating import link

router = APIRouter(include_in_schema=False)

_PAGE_SIZE = 25
_LABELS = {"hour": "%Y-%m-%d %H:00", "month": "%Y-%m", "year": "%Y"}


class _Asked(Paged, Search):
    pass


@router.get("/search")
def search(request: Request, asked: Annotated[_Asked, Query()], site: ThisSite) -> Response:
    """The search form, with a page of matches and their trend."""

    def read(corpus: Corpus) -> dict[str, Any]:
        terms, event_filter = asked.terms(), asked.event_filter(request, corpus.snapshot)
        counts = count(corpus, terms, event_filter)
        page = page_of_matches(corpus, terms, event_filter, _PAGE_SIZE, asked.after)
        return {
            "counts": counts,
            "trend": _trend(counts, event_filter, asked),
            "matches": [(row, excerpt(row["message"], terms)) for row in page.rows.to_pylist()],
            "next": page.next,
            "warnings": search_warnings(corpus, terms, event_filter),
        }

    status, problem, found = 200, None, None
    stocked = bool(site.lake.snapshot().all_files)
    places = parse_places(())
    try:
        places = parse_places(asked.within)
        found = site.searcher.read(read) if asked.q and stocked else None
    except (UsageError, TransientError) as error:  # shown under the form, with what was typed
        status, problem = describe_error(error)
    shown = {"found": found, "problem": problem, "places": places, "stocked": stocked}
    return render(request, "search.html", status, asked=asked, **shown)


def _trend(counts: Counts, event_filter: Filter, asked: Search) -> Chart:
    """A chart of the matches over time, in which each bar links to its own matches."""
    periods = []
    for start, _, incomplete in counts.periods:
        end = next_period(start, counts.unit)
        span = {
            "from": iso(max(start, event_filter.start or start)),
            "to": iso(min(end, event_filter.end or end)),
        }
        label = start.strftime(_LABELS.get(counts.unit, "%Y-%m-%d"))
        periods.append(Period(label, incomplete, link("/search", asked.parameters() | span)))
    matches = Series("Matches", [period.matches for period in counts.periods])
    return Chart(f"Matches by {counts.unit}", periods, [matches])
