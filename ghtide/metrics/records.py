"""What a plugin receives, and what it returns. Times are UTC; `None` is unknown."""

from collections.abc import Mapping
from datetime import datetime

import msgspec


class Issue(msgspec.Struct, frozen=True, gc=False):
    """An issue or a pull request, as it was last seen."""

    repo: str
    number: int
    is_pull_request: bool
    title: str | None
    author: str | None
    state: str
    labels: list[str] | None
    created_at: datetime | None
    updated_at: datetime
    closed_at: datetime | None
    """Also `None` if it was closed at an unknown time."""
    merged_at: datetime | None
    is_draft: bool | None = None
    author_is_bot: bool = False


class IssueEvent(msgspec.Struct, frozen=True, gc=False):
    """Something that happened to an issue or a pull request."""

    repo: str
    number: int
    event: str
    """As GitHub's timelines name it, or `opened`, `commented` or `reviewed`."""
    label: str | None
    actor: str | None
    created_at: datetime
    inferred: bool
    """`created_at` is not exact. Unless it is `dated_early`, it had happened by then."""
    verdict: str | None
    """Of a review: `approved`, `changes_requested`, `commented` or `dismissed`."""
    dated_early: bool = False
    """It happened at `created_at` or at some unknown time after."""
    actor_is_bot: bool = False


class Comment(msgspec.Struct, frozen=True, gc=False):
    """A comment on an issue or a pull request, as it was last edited."""

    repo: str
    number: int
    id: str
    type: str
    """`comment`, or `review_comment` for one on a line of code."""
    author: str | None
    body: str
    created_at: datetime
    author_is_bot: bool = False


class Point(msgspec.Struct, frozen=True):
    """What a plugin returns: some values at a time, with tags to group them by."""

    time: datetime
    tags: Mapping[str, str] = {}
    values: Mapping[str, int | float | bool | str | None] = {}
