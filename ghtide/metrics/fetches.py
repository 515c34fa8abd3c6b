"""What the fetches of histories vouch for, under whichever names they were made."""

from collections import defaultdict
from typing import NamedTuple

from ghtide.coverage import histories
from ghtide.events.filter import Filter
from ghtide.metrics.hidden import hidden_repos
from ghtide.metrics.spans import Known, Span
from ghtide.query.database import Database
from ghtide.stores.lake.metadata import read_ledger, read_names
from ghtide.stores.lake.snapshot import Snapshot

_FETCH_SECONDS = 3600
_REPOSITORIES = """
SELECT any_value(id), list(lower(spelling)), list(lower(spelling)) FILTER (of_facts), min(born)
FROM repos JOIN (
    SELECT repo AS name, min(created) FILTER (number = 1) AS born FROM {items} GROUP BY repo
) USING (name)
GROUP BY name
"""


class Subject(NamedTuple):
    """A repository that an answer is about."""

    names: set[str]
    """Those under which a fetch was of this repository."""
    born: int | None
    """When its number 1 was opened."""


def subjects_of(
    db: Database, items: str, snapshot: Snapshot, event_filter: Filter
) -> list[Subject]:
    """The repositories in the table `items`, and those that the filter names but that have none."""
    hidden = hidden_repos(snapshot, event_filter.private_repos).names
    bearers, noted = defaultdict(set), defaultdict(set)
    for name in read_names(snapshot):
        if name.repo_id:
            bearers[name.repo].add(name.repo_id)
            noted[name.repo_id].add(name.repo)
    meant: dict[int, set[str]] = defaultdict(set)
    for meaning in event_filter.meanings:
        for repository in meaning.repositories:
            meant[repository.id] |= repository.names & meaning.names

    subjects, seen = [], set()
    for id, spellings, of_facts, born in db.sql(_REPOSITORIES.format(items=items)).fetchall():
        names = {*spellings, *noted[id], *meant[id]}
        # Under a name that another repository had too, only stored facts show whose fetch it was.
        own = {name for name in names - hidden if id is None or bearers[name] <= {id}}
        subjects.append(Subject(own.union(of_facts or ()), born))
        seen |= names
    absent = {entry for entry in event_filter.repos if "/" in entry} - seen
    return subjects + [Subject({entry} - hidden, None) for entry in absent]


def fetched_span(snapshot: Snapshot, subjects: list[Subject], last: int | None) -> Span:
    """The span that the fetched histories of all the subjects vouch for."""
    claimed = {
        name: (int(start.timestamp()), int(end.timestamp()))
        for name, (start, end) in histories(read_ledger(snapshot)).items()
    }
    claims = [[claimed[name] for name in one.names & claimed.keys()] for one in subjects]
    if not (claims and all(claims)):
        return 0, 0
    # A slice of a dump with one item has an empty span.
    latest = [(Known(spans).spans or spans)[-1] for spans in claims]
    start, end = max(start for start, _ in latest), min(end for _, end in latest)
    # A fetch vouches for the time at which it began, and finds a little more as it runs.
    return start, last if last and 0 < last - end <= _FETCH_SECONDS else end
