"""A release that is polled has no event, so one is made for it. GitHub's own is its twin."""

from datetime import datetime
from typing import Annotated

import msgspec

from ghtide.events.event import Event
from ghtide.events.keys import key_by_id


class _Release(msgspec.Struct, gc=False):
    id: int
    published_at: Annotated[datetime, msgspec.Meta(tz=True)]


class _Payload(msgspec.Struct, gc=False):
    release: _Release


def id_of_release(release_id: object) -> str:
    """The id of the event that polling makes for a release."""
    return f"release-{release_id}"


def release_key(event: Event) -> str | None:
    """For an event that announces a release, the key that the one made for it has."""
    if (event.type, event.action) != ("ReleaseEvent", "published"):
        return None
    try:
        release = msgspec.json.decode(event.payload_json or b"{}", type=_Payload).release
    except msgspec.ValidationError:
        return None
    return key_by_id(int(release.published_at.timestamp()), event.type, id_of_release(release.id))
