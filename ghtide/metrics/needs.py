"""What metrics are made from, and since when the archive has it."""

from datetime import UTC, datetime
from typing import NamedTuple

from ghtide.events.times import NO_MESSAGES_FROM
from ghtide.sources import thin

LIFE_TYPES = frozenset({"IssuesEvent", "PullRequestEvent"})
TALK_TYPES = LIFE_TYPES | {
    "IssueCommentEvent",
    "PullRequestReviewEvent",
    "PullRequestReviewCommentEvent",
}
RELEASE_TYPES = frozenset({"ReleaseEvent"})

LOSSY_FROM = int(thin.LOSSY_FROM.timestamp())
"""From then on the archive lacks many events."""
_LABELS_FROM = int(NO_MESSAGES_FROM.timestamp())
_BODIES_FROM = int(datetime(2015, 1, 1, tzinfo=UTC).timestamp())
_REVIEWS_FROM = int(datetime(2020, 9, 1, tzinfo=UTC).timestamp())


class Need(NamedTuple):
    """What a metric is made from."""

    types: frozenset[str]
    """Whole hours of the archive with these events will do, if they are from `since` on."""
    since: int = 0
    older_items: bool = True
    """Whether it matters what happened to items that were opened before the period."""
    in_timelines: bool = True


OPENINGS = Need(LIFE_TYPES, older_items=False)
CLOSINGS = Need(LIFE_TYPES)
TALK = Need(TALK_TYPES)
BODIES = Need(TALK_TYPES, since=_BODIES_FROM)
REVIEWS = Need(TALK_TYPES, since=_REVIEWS_FROM)
LABELS = Need(LIFE_TYPES, since=_LABELS_FROM)
RELEASES = Need(RELEASE_TYPES, in_timelines=False)
