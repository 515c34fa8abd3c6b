"""The one planner: a run reads the units that are wanted, minus those that the ledger knows."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from ghtide.coverage.model import settles
from ghtide.events.filter import Filter
from ghtide.events.forgotten import Forgotten
from ghtide.events.times import DAY, HOUR, now
from ghtide.sources.units import Unit
from ghtide.stores.ledger import Ledger, Receipt

EAGER_LOOKS = 3
"""Following asks about an hour on this many runs, and then after ever longer waits."""
_LONGEST_WAIT = 30 * DAY


class Request(msgspec.Struct, frozen=True):
    """What a run wants."""

    event_filter: Filter
    """With the range that was asked for, if any."""
    replay: bool = False
    """Read everything again, whatever the ledger knows."""
    hooks: str | None = None
    """The id of the run's hooks. What other hooks dropped is read again."""
    forgotten: Forgotten = Forgotten()
    """The people whose names the ledger holds only as digests."""
    live: bool = False
    """The run follows a site, and so backs off from hours that stay missing or damaged."""
    equivalent: frozenset[str] = frozenset()
    """Sources of which any will do for an hour."""
    not_before: datetime | None = None
    """No hour that ends by this time is read."""
    retained_from: datetime | None = None
    """Retention would drop older events at once, so following does not go back further."""
    backfill_bytes: float = 5e9
    """Following stops reading older hours once it has downloaded this much of them."""
    recheck: bool = True
    """Ask a site whether it has replaced the hours of a range that were read before."""

    @property
    def recorded_filter(self) -> Filter:
        """The filter as the ledger would hold it, with digests for the names of the forgotten."""
        return self.forgotten.mask(self.event_filter)


def due_units(units: Iterable[Unit], ledger: Ledger, request: Request) -> list[Unit]:
    """The units that have to be read to meet the request, in the order given."""
    if request.replay or not ledger.receipts:
        return list(units)
    planner = _Planner(ledger, request)
    return list(filter(None, map(planner.due, units)))


class _Planner:
    def __init__(self, ledger: Ledger, request: Request) -> None:
        self._ledger, self._request = ledger, request
        self._are_enough = settles(ledger, request.recorded_filter, request.hooks)

    def due(self, unit: Unit) -> Unit | None:
        """The unit, as it has to be read, or `None` if it need not be."""
        if not unit.hour:
            return None if self._has_file(unit) else unit
        history = self._ledger.history(unit.source, unit.name)
        if not history and unit.source not in self._request.equivalent:
            return unit
        if unit.location is None:
            is_noted = any(one.state == "missing" for one in history) or self._are_enough(history)
            return None if is_noted else unit
        if unit.source in self._request.equivalent:
            return self._due_at_either_site(unit, history)
        is_known = self._are_enough(_current(history, unit.version))
        return None if is_known or self._is_backing_off(history) else unit

    def _has_file(self, unit: Unit) -> bool:
        if unit.version is None:
            return False  # nothing says that it still has the same content
        names = map(self._request.forgotten.redact, (unit.source, unit.name))
        return self._are_enough(_current(self._ledger.history(*names), unit.version))

    def _due_at_either_site(self, unit: Unit, own: list[Receipt]) -> Unit | None:
        """An hour from either site will do, unless it only stood in for the preferred one's."""
        others = self._request.equivalent - {unit.source}
        elsewhere = [one for source in others for one in self._ledger.history(source, unit.name)]
        # An empty copy is no reason to leave the other site unasked.
        stand_ins = [one for one in _current(elsewhere, None) if one.seen or unit.fallback]
        copies = [one for one in _current(own, None) if one.seen or not unit.fallback]
        if self._are_enough(copies):
            return None
        if not self._are_enough(copies + stand_ins):
            is_waiting = self._is_backing_off(own) and (
                not unit.fallback or self._is_backing_off(elsewhere)
            )
            return None if is_waiting else unit
        has_failed_here = own and not (own[-1].state == "done" and own[-1].seen)
        if unit.fallback and has_failed_here and not self._must_wait(own):
            return replace(unit, fallback=None, optional=True)
        return None

    def _is_backing_off(self, history: list[Receipt]) -> bool:
        fruitless = list(filter(_is_fruitless, history))
        return self._must_wait(fruitless) and history[-1] is fruitless[-1]

    def _must_wait(self, looks: list[Receipt]) -> bool:
        """A range that is asked for is always tried. Following waits longer after each look."""
        if not self._request.live or len(looks) < EAGER_LOOKS:
            return False
        wait = min(HOUR * 2 ** min(len(looks) - EAGER_LOOKS, 10), _LONGEST_WAIT)
        return now() < looks[-1].read_at + wait


def _is_fruitless(receipt: Receipt) -> bool:
    """Whether the source had nothing, or a damaged copy. A passing failure does not count."""
    if receipt.state == "failed":
        return receipt.version is not None
    return not receipt.seen


def _current(history: list[Receipt], version: str | None) -> list[Receipt]:
    """The whole readings of this version of a unit, unless a later one found more events."""
    if len(history) == 1:  # as for nearly every hour
        return history if (history[0].state, history[0].version) == ("done", version) else []
    return [
        receipt
        for position, receipt in enumerate(history, 1)
        if receipt.state == "done" and receipt.version == version
        if version or not any(later.outdates(receipt) for later in history[position:])
    ]
