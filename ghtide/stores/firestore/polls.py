"""What polling GitHub's API has to remember. No document's name or content names anybody."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256

from ghtide.gcp import batched
from ghtide.stores.firestore.database import Database, Fields
from ghtide.stores.firestore.hours import HOUR_ID

POLLS = "polls"
_AT_ONCE = 100


class Polls:
    def __init__(self, db: Database) -> None:
        self._db = db

    def positions(self, repos: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        """Each with the JSON that was last saved. Reads are billed, so they are made as needed."""
        for some in batched(repos, _AT_ONCE):
            saved = self._db.get_many(map(_feed, some))
            yield from ((repo, saved.get(_feed(repo), {}).get("json")) for repo in some)

    def save(self, positions: dict[str, str]) -> None:
        for some in batched(positions, _AT_ONCE):
            self._db.merge({_feed(repo): {"json": positions[repo]} for repo in some})

    def strays(self, hour: datetime) -> set[bytes]:
        """The marks of events of this hour that were published from another hour's archive file."""
        lists = self._db.find(_strays(hour))
        return {mark for _, fields in lists for mark in fields["marks"]}

    def recording_strays(self, hour: datetime, marks: list[bytes]) -> dict[str, Fields]:
        """The document that adds to `strays`, for the caller to commit."""
        return {f"{_strays(hour)}/{os.urandom(10).hex()}": {"marks": marks}}

    def has_twin(self, key: str, made_key: str) -> bool:
        """Whether a release was published both as GitHub's event and as the one made for it.

        The first of the two to be asked about is the one that counts, now and on any retry.
        """
        path = f"{POLLS}/release-{made_key}"
        if (first := self._db.get(path)) is None:
            self._db.merge({path: {"made": key == made_key}})
            return False
        return bool(first["made"] != (key == made_key))


def _strays(hour: datetime) -> str:
    return f"{POLLS}/hour-{hour:{HOUR_ID}}/{POLLS}"  # named so that its fields get no index


def _feed(repo: str) -> str:
    return f"{POLLS}/feed-{sha256(repo.encode()).hexdigest()[:32]}"
