"""Which hours a scheduled run looks at, and with which filter each."""

from datetime import datetime

from ghtide.cloud.supplier import Work
from ghtide.events.times import DAY, HOUR
from ghtide.stores.firestore.state import Position

WATCHED_FOR = 31 * DAY
"""How long an hour is watched for rows or a file that come late."""


def move_to(position: Position, newest: datetime, filter: str) -> Work:
    """Updates the position for this run. A changed filter applies from the next new hour on."""
    if not position.filters:
        position.filters = [(newest, filter)]
    elif position.filters[-1][1] != filter:
        applies = max(newest, position.newest + HOUR if position.newest else newest)
        earlier = [(first, id) for first, id in position.filters if first < applies]
        position.filters = [*earlier, (applies, filter)]
    if position.watched_from is None or newest < position.watched_from:
        position.watched_from, position.complete = newest, {}
    position.newest = max(newest, position.newest or newest)

    def filter_at(hour: datetime) -> str:
        since = (id for first, id in reversed(position.filters) if first <= hour)
        return next(since, position.filters[0][1])

    return Work(position.watched_from, newest + HOUR, filter_at, False, position.complete)


def stop_watching_old_hours(position: Position, finished: Work) -> None:
    position.watched_from = max(finished.start, finished.end - WATCHED_FOR)
    oldest = f"{position.watched_from - DAY:%Y%m%d}"
    # Without its dashes, a file's name begins as a table's does.
    position.complete = {
        name: rows for name, rows in finished.complete.items() if name.replace("-", "") >= oldest
    }
