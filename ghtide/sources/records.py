"""Records as the readers of files and tables deliver them."""

import msgspec

from ghtide.events.payloads import MAX_DEPTH, decode_leniently
from ghtide.events.record import RECORDS, UNDECODABLE, Record


class Broken(msgspec.Struct, frozen=True, gc=False):
    """A piece of input that is not an event."""

    reason: str
    text: str


class Records(msgspec.Struct):
    """What one block of input held."""

    whole: list[Record] = []
    broken: list[Broken] = []
    passed_over: int = 0
    """Records that the prefilter ruled out, which were therefore not decoded."""
    passed_over_types: dict[str, int] = {}
    """How many of those are of each type that an hour is judged by."""

    def add(self, json: bytes) -> None:
        """Adds one JSON value, as a record if it is one."""
        try:
            self.whole.append(decode_leniently(RECORDS, json))
        except UNDECODABLE as error:
            self.broken.append(Broken(reason_of(error), json.decode(errors="replace")))


def reason_of(error: Exception) -> str:
    """Says briefly why a record could not be decoded."""
    if isinstance(error, RecursionError):
        return f"it is nested more than {MAX_DEPTH} deep"
    return str(error)[:200]
