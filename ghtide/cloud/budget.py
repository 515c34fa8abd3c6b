"""Adds up what scheduled extraction uses in a month, and pauses it at the budget."""

from ghtide.cloud.services import Services
from ghtide.errors import GhtideError
from ghtide.events.times import HOUR, floor_day, now
from ghtide.prices import Usage, bill, total
from ghtide.stores.firestore.database import Fields


class BudgetError(GhtideError):
    """The month's budget is spent. Extraction waits, and then goes on from where it stopped."""


class Budget:
    def __init__(self, services: Services, applies: bool) -> None:
        """It does not apply to a backfill, whose price was agreed to beforehand."""
        self._state, self._settings, self._applies = services.state, services.settings, applies
        self._month = floor_day(now()).replace(day=1)
        self._recorded = self._state.usage(self._month) if applies else Usage()
        self.unrecorded = Usage()

    def spend(self, more: Usage) -> None:
        self.unrecorded += more

    def documents(self) -> dict[str, Fields]:
        """Those that record the spending. The caller commits them, and then calls `recorded`."""
        return self._state.spending(self._month, self.unrecorded) if self._applies else {}

    def recorded(self) -> None:
        self._recorded, self.unrecorded = self._recorded + self.unrecorded, Usage()

    def check(self) -> None:
        if not self._applies:
            return
        settings, hours = self._settings, (now() - self._month) / HOUR
        usage = self._recorded + self.unrecorded
        spent = total(bill(usage, hours, settings.retention_days, settings.firestore_database))
        if spent >= settings.monthly_budget:
            raise BudgetError(
                f"extraction is paused: about ${spent:.2f} of the monthly budget of "
                f"${settings.monthly_budget:.2f} is spent; it catches up next month, or when "
                "MONTHLY_BUDGET is raised"
            )
