"""Whether the ledger has hours whose pushes came without commit messages."""

from collections.abc import Iterable
from datetime import datetime

from ghtide.events.times import HOUR, NO_MESSAGES_FROM
from ghtide.stores.ledger import Ledger, Receipt

NO_MESSAGES = (
    "from 2025-10-07 GitHub's events carry no commit messages, so keywords and the commits view "
    "find nothing from then on; 'ghtide enrich commits' fetches them for stored pushes, and "
    "--enrich does so before --keyword filters a run"
)


def lacks_messages(
    receipts: Iterable[Receipt], start: datetime | None, end: datetime | None
) -> bool:
    """Whether events without commit messages were read within the range."""
    since = max(start or NO_MESSAGES_FROM, NO_MESSAGES_FROM)
    spans = (
        r.span or (r.hour and (r.hour, r.hour + HOUR))
        for r in receipts
        if r.seen and r.subject is None
    )
    return any(
        span and span[1] > since and (end is None or max(span[0], since) < end) for span in spans
    )


def filtered_blindly(ledger: Ledger, start: datetime | None, end: datetime | None) -> bool:
    """Whether keywords turned pushes away within the range that had no messages to judge by."""
    blind = {id for id, used in ledger.filters.items() if used.keywords and not used.enriching}
    if not blind:
        return False
    done = [r for r in ledger.receipts if r.state == "done"]
    sighted = {r.hour or (r.source, r.unit) for r in done if r.filter not in blind}
    return lacks_messages(
        (r for r in done if (r.hour or (r.source, r.unit)) not in sighted), start, end
    )
