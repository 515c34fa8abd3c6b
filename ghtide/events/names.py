"""Parses the names of repositories and accounts, and resolves them across renames and reuse."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from ghtide.errors import UsageError

LOGIN = re.compile(r"[a-z0-9_.-]{1,100}(?:\[bot\])?")
REPO_OR_OWNER = re.compile(r"[a-z0-9_.-]{1,100}(?:/[a-z0-9_.-]{1,100})?")
_GITHUB_URL = re.compile(
    r"(?:(?:https?|git|ssh)://)?(?:git@|www\.|api\.)?github\.com[/:]"
    r"(?:(?:orgs|users|repos)/)?([^/?#]+(?:/[^/?#]+)?)(?:[/?#].*)?"
)
_ORGANISATION_PAGE = re.compile(r"(github\.com/orgs/[^/]+)/.*")


def parse_repo(text: str) -> str:
    """A repository or owner that a user typed, as lower-case `owner/name` or `owner`."""
    name = _strip_url(text).removesuffix("/*").removesuffix(".git")
    if not REPO_OR_OWNER.fullmatch(name):
        raise UsageError(
            f"{text!r} is not a repository; write owner/name, owner, owner/* or a github.com URL"
        )
    return name


def parse_login(text: str) -> str:
    """A login that a user typed, in lower case."""
    login = _strip_url(text)
    if not LOGIN.fullmatch(login):
        raise UsageError(f"{text!r} is not a GitHub login; write one like octocat or renovate[bot]")
    return login


def _strip_url(text: str) -> str:
    name = text.strip().lower()
    url = _GITHUB_URL.fullmatch(_ORGANISATION_PAGE.sub(r"\1", name))
    return url[1] if url else name.removeprefix("@").removesuffix("/")


class Sighting(NamedTuple):
    """A repository under one of its names, and the first and last time that it was seen so."""

    repo_id: int
    name: str
    """The name in lower case, or "" for rows that have an id and no usable name."""
    first: datetime
    last: datetime
    in_events: bool
    """False if only the API or a dump has this name, which may be long after a rename."""


class Repository(NamedTuple):
    """A repository with all the names that it has had."""

    id: int
    sightings: tuple[Sighting, ...]
    """Its sightings that have a name, the latest last."""
    found_by: frozenset[str]
    """Its names that no other repository has had since."""

    @property
    def name(self) -> str:
        return self.sightings[-1].name

    @property
    def names(self) -> set[str]:
        return {sighting.name for sighting in self.sightings}


class Meaning(NamedTuple):
    """The repositories that an `owner/name` or `owner` entry of a filter resolves to in a lake."""

    entry: str
    repositories: tuple[Repository, ...]
    """For an owner, only the repositories that also have rows under another owner's name."""
    names: frozenset[str]
    """The names that now resolve to `repositories`. Rows without an id are matched by these."""
    namesakes: tuple[Repository, ...] = ()
    """Other repositories that had the name earlier."""
    departed: tuple[Repository, ...] = ()
    """For an owner, the repositories that it has transferred to another."""


class Choice(NamedTuple):
    """A filter's entries, resolved to a test of rows. A row matches if any one field has it."""

    entries: frozenset[str]
    """Owners, and names that no id is known for."""
    ids: frozenset[int]
    names: frozenset[str]
    """Names that match only rows without an id."""

    @classmethod
    def of(cls, entries: frozenset[str], meanings: Iterable[Meaning]) -> "Choice":
        """Resolves entries, using those meanings that belong to them."""
        known = [meaning for meaning in meanings if meaning.entry in entries]
        return cls(
            entries - {meaning.entry for meaning in known if "/" in meaning.entry},
            frozenset(one.id for meaning in known for one in meaning.repositories),
            frozenset(name for meaning in known for name in meaning.names),
        )

    def has(self, repo: str | None, repo_id: int | None) -> bool:
        """Whether a row with this repository name and id matches."""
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
    """Resolves a filter's entries, leaving out those that match by their spelling alone.

    A name resolves to the repository that had it last. An owner resolves to everything that
    happened under its name, and to all the repositories that it owns now.
    """
    by_id: dict[int, list[Sighting]] = defaultdict(list)
    ids_by_name: dict[str, list[int]] = defaultdict(list)
    for sighting in sorted(sightings, key=attrgetter("last", "first", "repo_id", "name")):
        by_id[sighting.repo_id].append(sighting)
        ids_by_name[sighting.name].append(sighting.repo_id)

    repositories = {}
    acquired = defaultdict(list)
    departed = defaultdict(list)
    for id, its_sightings in sorted(by_id.items()):
        if named := tuple(sighting for sighting in its_sightings if sighting.name):
            found_by = (one.name for one in named if ids_by_name[one.name][-1] == id)
            repositories[id] = Repository(id, named, frozenset(found_by))
            owner = owner_of(named[-1].name)
            if any(owner_of(sighting.name) != owner for sighting in its_sightings):
                acquired[owner].append(repositories[id])
            for earlier in {owner_of(sighting.name) for sighting in named} - {owner}:
                departed[earlier].append(repositories[id])

    def meaning(entry: str, meant: list[Repository], others: Iterable[int] = ()) -> Meaning:
        names = (name for one in meant for name in one.found_by)
        namesakes = tuple(repositories[id] for id in sorted(others))
        return Meaning(entry, tuple(meant), frozenset(names), namesakes)

    found = set()
    for entry in entries:
        if entry in ids_by_name:
            latest = ids_by_name[entry][-1]
            found.add(meaning(entry, [repositories[latest]], set(ids_by_name[entry]) - {latest}))
        elif entry in acquired or entry in departed:
            found.add(meaning(entry, acquired[entry])._replace(departed=tuple(departed[entry])))
    return frozenset(found)
