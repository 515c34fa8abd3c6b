"""Which repositories a name stands for, given that they are renamed and names are reused."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple


class Sighting(NamedTuple):
    """A repository under one of its names, and the first and last time that it was seen so."""

    repo_id: int
    name: str
    """In lower case. It is empty for rows that have an id and no usable name."""
    first: datetime
    last: datetime
    in_events: bool
    """False if only the API or a dump tells of it, which may be long after a rename."""


class Repository(NamedTuple):
    id: int
    sightings: tuple[Sighting, ...]
    """Those with a name, the latest last."""
    found_by: frozenset[str]
    """Those of its names that no other repository has had since."""

    @property
    def name(self) -> str:
        return self.sightings[-1].name

    @property
    def names(self) -> set[str]:
        return {sighting.name for sighting in self.sightings}


class Meaning(NamedTuple):
    """What an `owner/name` or `owner` entry of a filter stands for in one lake."""

    entry: str
    repositories: tuple[Repository, ...]
    """For an owner, only those that also have rows which do not bear its name."""
    names: frozenset[str]
    """The names that now mean those repositories. Rows without an id go by these."""
    namesakes: tuple[Repository, ...] = ()
    """Other repositories that had the name earlier."""


class Choice(NamedTuple):
    """Some entries as a test of rows. A row is chosen if any one field has it."""

    entries: frozenset[str]
    """Owners, and names that no id is known for."""
    ids: frozenset[int]
    names: frozenset[str]
    """These count only for rows without an id."""

    @classmethod
    def of(cls, entries: frozenset[str], meanings: Iterable[Meaning]) -> "Choice":
        known = [meaning for meaning in meanings if meaning.entry in entries]
        return cls(
            entries - {meaning.entry for meaning in known if "/" in meaning.entry},
            frozenset(one.id for meaning in known for one in meaning.repositories),
            frozenset(name for meaning in known for name in meaning.names),
        )

    def has(self, repo: str | None, repo_id: int | None) -> bool:
        """Whether a row with this name and id is chosen."""
        if is_listed(repo, self.entries):
            return True
        return (repo or "").lower() in self.names if repo_id is None else repo_id in self.ids


def is_listed(repo: str | None, entries: Collection[str]) -> bool:
    """Whether the entries have the repository's name or its owner."""
    name = (repo or "").lower()
    return name in entries or owner_of(name) in entries


def owner_of(name: str) -> str:
    """The part of `owner/name` before the slash."""
    return name.partition("/")[0]


def meanings_of(entries: Iterable[str], sightings: Iterable[Sighting]) -> frozenset[Meaning]:
    """The meaning of each entry that has one beyond its spelling.

    A name means the repository that had it last. An owner means all that happened under its name,
    and all of the repositories that it owns now.
    """
    by_id: dict[int, list[Sighting]] = defaultdict(list)
    bearers: dict[str, list[int]] = defaultdict(list)
    for sighting in sorted(sightings, key=attrgetter("last", "first", "repo_id", "name")):
        by_id[sighting.repo_id].append(sighting)
        bearers[sighting.name].append(sighting.repo_id)

    repositories = {}
    taken_over = defaultdict(list)
    for id, its_sightings in sorted(by_id.items()):
        if named := tuple(sighting for sighting in its_sightings if sighting.name):
            found_by = (one.name for one in named if bearers[one.name][-1] == id)
            repositories[id] = Repository(id, named, frozenset(found_by))
            owner = owner_of(named[-1].name)
            if any(owner_of(sighting.name) != owner for sighting in its_sightings):
                taken_over[owner].append(repositories[id])

    def meaning(entry: str, meant: list[Repository], others: Iterable[int] = ()) -> Meaning:
        names = (name for one in meant for name in one.found_by)
        namesakes = tuple(repositories[id] for id in sorted(others))
        return Meaning(entry, tuple(meant), frozenset(names), namesakes)

    found = set()
    for entry in entries:
        if entry in bearers:
            latest = bearers[entry][-1]
            found.add(meaning(entry, [repositories[latest]], set(bearers[entry]) - {latest}))
        elif entry in taken_over:
            found.add(meaning(entry, taken_over[entry]))
    return frozenset(found)
