"""People who were erased, known only by digests so that the list does not name them."""

import re
from datetime import UTC, datetime
from hashlib import sha256

import msgspec

from ghtide.events.event import Event
from ghtide.events.fields import actor_in_payload
from ghtide.events.filter import Filter

PAYLOAD_ACTORS_END = datetime(2012, 4, 1, tzinfo=UTC)
"""Earlier payloads have the actor's login of that day. The event's own actor is then empty if the
account was deleted since, and has another login if it was renamed."""

_WORD = re.compile(r"[\w-]+(?:\[bot\])?", re.ASCII)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


def digest(login_or_id: str | int) -> str:
    """The hash under which an erased login or account id is recorded."""
    subject = (
        f"login {login_or_id.lower()}" if isinstance(login_or_id, str) else f"id {login_or_id}"
    )
    return sha256(subject.encode()).hexdigest()[:32]


class Forgotten(frozenset[str]):
    """The digests of erased people's logins, and of the account ids that those logins had."""

    def names(self, login_or_id: str | int | None) -> bool:
        """Whether a login or account id is that of an erased person."""
        return bool(self) and login_or_id is not None and digest(login_or_id) in self

    def acted_in(self, event: Event) -> bool:
        """Whether an event's actor is an erased person."""
        if not self:
            return False
        if self.names(event.actor) or self.names(event.actor_id):
            return True
        return event.created_at < PAYLOAD_ACTORS_END and self.named_by_payload(event.payload_json)

    def named_by_payload(self, payload_json: bytes | None) -> bool:
        """Whether a payload from before `PAYLOAD_ACTORS_END` has an erased person as its actor."""
        return self.names(actor_in_payload(payload_json))

    def mentioned_in(self, text: str) -> bool:
        """Whether any word of a text is an erased login."""
        return bool(self) and any(
            map(self.names, set(_WORD.findall(_ESCAPED_SPACE.sub(" ", text))))
        )

    def redact(self, text: str) -> str:
        """Replaces each erased login in a text with its digest."""
        if not self:
            return text
        return _WORD.sub(lambda word: digest(word[0]) if self.names(word[0]) else word[0], text)

    def mask(self, event_filter: Filter) -> Filter:
        """A filter with erased logins redacted, fit to be recorded. It compares as before."""
        kinds = ("repos", "actors", "keywords", "exclude_repos", "exclude_actors")
        masked = {kind: frozenset(map(self.redact, getattr(event_filter, kind))) for kind in kinds}
        also = frozenset(map(self.redact, event_filter.bots.also))
        never = frozenset(map(self.redact, event_filter.bots.never))
        bots = msgspec.structs.replace(event_filter.bots, also=also, never=never)
        return msgspec.structs.replace(event_filter, bots=bots, **masked)
