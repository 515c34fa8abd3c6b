"""Dead letters: events that could not be stored, kept with the reason until someone acts."""

import shlex
from datetime import datetime
from functools import lru_cache

import msgspec

from ghtide.events.event import Event
from ghtide.events.forgotten import Forgotten
from ghtide.events.record import Account, Record, Repo
from ghtide.events.times import iso
from ghtide.wording import counted

_encode = msgspec.json.Encoder().encode
_iso = lru_cache(4096)(iso)


class DeadLetterInfo(msgspec.Struct, frozen=True):
    """What the list of dead letters shows, in the lake and in Firestore alike."""

    id: str
    """The event's key, or a digest of a message that is no event."""
    failed_at: datetime
    type: str | None
    repo: str | None
    reason: str


class DeadLetter(DeadLetterInfo, frozen=True):
    """A dead letter in the lake: the event as it was read, and the unit that brought it."""

    type: str
    event: Event
    source: str
    unit: str

    @property
    def created_at(self) -> datetime:
        return self.event.created_at

    @property
    def repo_id(self) -> int | None:
        return self.event.repo_id

    @property
    def actor(self) -> str | None:
        return self.event.actor

    def mentions(self, people: Forgotten) -> bool:
        """Whether the event is by one of these people, or the record around it names one."""
        around = f"{self.reason} {self.source} {self.unit}"
        return people.acted_in(self.event) or people.mentioned_in(around)


def waiting_notice(count: int, store: str) -> str:
    """The sentence that tells of a lake's dead letters, with the command that lists them."""
    return (
        f"{counted(count, 'dead letter')} waiting; "
        f"see 'ghtide dead-letters --store {shlex.quote(store)}'"
    )


def to_json(event: Event) -> bytes:
    """An event in the shape of GitHub's Events API, as dead letters and messages show it."""
    record = Record(
        event.type,
        _iso(event.created_at),
        event.id,
        Account(event.actor_id, event.actor),
        Repo(event.repo_id, event.repo),
        Account(event.org_id, event.org) if event.org or event.org_id else None,
        event.public,
        msgspec.Raw(event.payload_json or b"null"),
        other=event.other_json.decode() if event.other_json else None,
        key=None if event.id else event.key,
    )
    return _encode(record)
