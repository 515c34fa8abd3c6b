"""Tells whether a piece of input that is no event may hold text from a private repository."""

import re
from typing import Any

import msgspec

from ghtide.events.record import UNDECODABLE

WITHHELD = "(withheld, since it may be from a private repository; --private-repos keeps it)"

# As a JSON field, or as a cell in a row of a table.
_SAYS_PRIVATE = re.compile(r'"public"\s*:\s*"?(?:false|0)|(?:^|,)\s*false\s*(?:,|$)', re.I)
_HAS_CONTENT = re.compile(r'"(?:repo|payload)"\s*:')


def may_be_private(text: str, cautious: bool) -> bool:
    """Whether a bad record says that it is private or, if `cautious`, was cut before it could.

    GitHub writes `public` after the payload, so an event that breaks off has lost it.
    """
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except UNDECODABLE:
        return bool(_SAYS_PRIVATE.search(text) or (cautious and _HAS_CONTENT.search(text)))
    return str(fields.get("public")).lower() in ("false", "0")
