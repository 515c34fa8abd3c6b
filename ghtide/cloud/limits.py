"""The extractor's limits: the length of a filter, the time of a run, and the month's budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from ghtide.errors import GhtideError, UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import HOUR, floor_day, now
from ghtide.prices import Usage, bill, total

if TYPE_CHECKING:
    from ghtide.stores.firestore.state import State

SCHEDULED_SECONDS = 420
"""The most that leaves a scheduled extraction time to finish within the function's timeout."""
MOST_NAMES = 10_000
"""A filter has to fit in a Firestore document and in BigQuery's row restriction, of 1 MB each."""


class BudgetError(GhtideError):
    """The month's budget is spent. Extraction waits, and then goes on from where it stopped."""


class OutOfTime(Exception):
    """The run must end. The next one does what is left."""


class Budget(NamedTuple):
    """What a month may cost, and the settings that its bill depends on."""

    dollars: float
    retention_days: int | None
    database: str


class RunLimits:
    """Adds up what a run uses, and stops it when its time or the month's budget is spent."""

    def __init__(
        self,
        state: "State",
        budget: Budget | None = None,
        is_over: Callable[[], bool] = lambda: False,
    ) -> None:
        """A backfill has no budget, since its price was agreed to beforehand."""
        self._state, self._budget, self._is_over = state, budget, is_over
        self._month = floor_day(now()).replace(day=1)
        self._recorded = state.usage(self._month) if budget else Usage()
        self.unrecorded = Usage()

    def spend(self, more: Usage) -> None:
        """Adds to what the run has used."""
        self.unrecorded += more

    @contextmanager
    def recording(self) -> Iterator[dict[str, dict[str, Any]]]:
        """Yields the documents that record the spending so far. The block has to commit them."""
        yield self._state.spending(self._month, self.unrecorded) if self._budget else {}
        self._recorded, self.unrecorded = self._recorded + self.unrecorded, Usage()

    def check(self) -> None:
        """Raises `OutOfTime` or `BudgetError` if the run may not go on."""
        if self._is_over():
            raise OutOfTime
        if self._budget is None:
            return
        dollars, retention_days, database = self._budget
        hours = (now() - self._month) / HOUR
        spent = total(bill(self._recorded + self.unrecorded, hours, retention_days, database))
        if spent >= dollars:
            raise BudgetError(
                f"extraction is paused: about ${spent:.2f} of the monthly budget of "
                f"${dollars:.2f} is spent; it catches up next month, or when "
                "MONTHLY_BUDGET is raised"
            )


def within_limits(event_filter: Filter) -> Filter:
    """Returns the filter, or raises `UsageError` if it has too many names for Google Cloud."""
    included = len(event_filter.repos) + len(event_filter.actors)
    count = included + len(event_filter.exclude_repos) + len(event_filter.exclude_actors)
    if count > MOST_NAMES:
        raise UsageError(
            f"the filter has {count:,} names, and Google Cloud takes at most {MOST_NAMES:,}; "
            "name owners in place of their repositories"
        )
    return event_filter
