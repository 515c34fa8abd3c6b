"""Follows watched repositories by id, so that a rename does not silence them."""

from collections.abc import Iterable

import msgspec

from ghtide.events.filter import Filter


class Name(msgspec.Struct, frozen=True, gc=False):
    """A name, in lower case, that a repository was seen under."""

    repo: str
    repo_id: int | None


def follow(event_filter: Filter, names: Iterable[Name]) -> Filter:
    """The filter with the ids of its `owner/name` entries. An owner's entry follows no id."""
    ids = {name.repo_id for name in names if name.repo in event_filter.repos and name.repo_id}
    if ids <= event_filter.repo_ids:
        return event_filter
    return msgspec.structs.replace(event_filter, repo_ids=event_filter.repo_ids | ids)


def all_identified(event_filter: Filter, names: Iterable[Name]) -> bool:
    """Whether each `owner/name` entry has an id to follow."""
    identified = {name.repo for name in names if name.repo_id}
    return all("/" not in entry or entry in identified for entry in event_filter.repos)


def unmatched(event_filter: Filter, names: Iterable[Name]) -> list[str]:
    """The entries that no event has ever had."""
    seen = {name.repo for name in names}
    return sorted(event_filter.repos - seen - {repo.partition("/")[0] for repo in seen})


def renames(
    event_filter: Filter, known: Iterable[Name], new: Iterable[Name]
) -> list[tuple[str, str]]:
    """Entries, each with another name that its repository has just been seen under."""
    new = list(new)
    entries = {
        n.repo_id: n.repo for n in (*known, *new) if n.repo_id and n.repo in event_filter.repos
    }
    return [
        (entries[name.repo_id], name.repo)
        for name in new
        if name.repo_id in entries and name.repo not in event_filter.repos
    ]
