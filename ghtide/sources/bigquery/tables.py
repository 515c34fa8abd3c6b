"""The day tables: which of them hold a range, and the condition that picks its rows."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from ghtide.events.filter import Filter
from ghtide.events.pushdown import name_conditions, type_conditions
from ghtide.events.times import DAY, HOUR, floor_day


class DayTable(NamedTuple):
    day: datetime
    rows: int
    bytes: int

    @property
    def name(self) -> str:
        return f"{self.day:%Y%m%d}"

    @property
    def early(self) -> bool:
        """Before 2015, `repo.name` may lack the owner, which is then in `other`."""
        return self.day.year < 2015


def day_of(table_name: str) -> datetime:
    return datetime.strptime(table_name, "%Y%m%d").replace(tzinfo=UTC)


def days_holding(start: datetime, end: datetime) -> list[datetime]:
    """Tables go by their files' dates, so a range's events can also sit in the neighbours."""
    first = floor_day(start) - (DAY if start.year < 2015 else 0 * DAY)
    return [first + number * DAY for number in range((floor_day(end - HOUR) - first).days + 2)]


def restriction(table: DayTable, hours: Iterable[datetime], event_filter: Filter) -> str:
    spans: list[list[datetime]] = []
    for hour in sorted(hours):
        if spans and spans[-1][1] == hour:
            spans[-1][1] += HOUR
        else:
            spans.append([hour, hour + HOUR])
    during = " OR ".join(
        f"(created_at >= {_timestamp(start)} AND created_at < {_timestamp(end)})"
        for start, end in spans
    )
    conditions = [f"({during})", *type_conditions(event_filter)]
    if not table.early:
        conditions += on_names(event_filter)
    return " AND ".join(conditions)


def on_names(event_filter: Filter) -> list[str]:
    return name_conditions(event_filter, repo="repo.name", repo_id="repo.id", actor="actor.login")


def _timestamp(time: datetime) -> str:
    return f"CAST('{time:%Y-%m-%d %H:%M:%S}+00' AS TIMESTAMP)"
