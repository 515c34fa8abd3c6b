"""The serverless pipeline: the extractor, Pub/Sub and the processor."""

from ghtide.errors import UsageError
from ghtide.events.filter import Filter

SCHEDULED_SECONDS = 420
"""The most that leaves a scheduled extraction time to finish within the function's timeout."""
MOST_NAMES = 10_000
"""A filter has to fit in a Firestore document and in BigQuery's row restriction, of 1 MB each."""


def within_limits(event_filter: Filter) -> Filter:
    names = (
        event_filter.repos,
        event_filter.actors,
        event_filter.exclude_repos,
        event_filter.exclude_actors,
    )
    if (count := sum(map(len, names))) > MOST_NAMES:
        raise UsageError(
            f"the filter has {count:,} names, and Google Cloud takes at most {MOST_NAMES:,}; "
            "name owners in place of their repositories"
        )
    return event_filter
