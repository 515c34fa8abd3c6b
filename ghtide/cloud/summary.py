"""What the extractor reports about an hour that it has finished."""

import logging
from dataclasses import dataclass
from datetime import datetime

from ghtide.coverage import rows
from ghtide.events.times import HOUR, iso
from ghtide.sources.thin import NEIGHBOURS
from ghtide.stores.firestore.hours import HourLedger
from ghtide.stores.ledger import State

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HourSummary:
    hour: datetime
    state: State
    seen: int = 0
    published: int = 0
    bad: int = 0
    reason: str | None = None
    private: int = 0
    """The private events that were left out."""

    def report(self, ledger: HourLedger) -> None:
        """Logs the hour's one line. The ledger must have recorded the hour."""
        thin, why = self._judged(ledger) if self.state == "done" else (False, None)
        counts = {"seen": self.seen, "published": self.published, "bad": self.bad}
        if self.private:
            counts["private"] = self.private
        facts = {"hour": iso(self.hour), "state": self.state, "thin": thin, **counts}
        words = self.reason or ", ".join(f"{count:,} {name}" for name, count in counts.items())
        if why:
            words += f"; {why}"
        level = logging.ERROR if self.state == "failed" else logging.INFO
        label = "thin" if thin else self.state
        log.log(level, "%s %s: %s", iso(self.hour), label, words, extra={"facts": facts})

    def _judged(self, ledger: HourLedger) -> tuple[bool, str | None]:
        """Whether the hour is thin and why, as `ghtide status` would say now."""
        near = ledger.get([self.hour + step * HOUR for step in range(-NEIGHBOURS, NEIGHBOURS + 1)])
        judged = rows(receipt for record in near.values() for receipt in record.receipts())
        return next((row.thin, row.reason) for row in judged if row.hour == self.hour)
