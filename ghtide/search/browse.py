"""Pages of events."""

from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.query.selection import Sql, where
from ghtide.search.corpus import Corpus
from ghtide.search.paging import read_page
from ghtide.stores.lake.columns import events_from

_WHOLE = """
SELECT key, id, type, action, created_at, repo_id, repo, actor_id, actor, org_id, org, public,
       payload, other
FROM events
WHERE created_at BETWEEN $first::TIMESTAMPTZ AND $last::TIMESTAMPTZ
  AND key IN (SELECT unnest($keys))
ORDER BY created_at DESC, key DESC
"""


def page_of_events(
    corpus: Corpus, event_filter: Filter, size: int, after: str | None = None
) -> tuple[list[Event], str | None]:
    """With the mark of the next page. Keys are chosen first, so few payloads are read."""
    condition, parameters = where(event_filter, "events")
    source = Sql(f"SELECT created_at, key, 0 AS position FROM events WHERE {condition}", parameters)
    chosen, next = read_page(corpus, "created_at, key", source, size, after)
    if not chosen.num_rows:
        return [], None
    last, first = (chosen["created_at"][end].as_py().isoformat() for end in (0, -1))
    rows = corpus.table(_WHOLE, {"first": first, "last": last, "keys": chosen["key"].to_pylist()})
    return events_from(rows), next
