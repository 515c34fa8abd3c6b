"""Made-up hours in the shape of each era of GH Archive, and what their events must be stored as."""

import gzip
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tests.support.events import event, lines, push


class Era(NamedTuple):
    file: str
    hour: datetime
    records: list[dict]
    """The last repeats the first."""
    expected: list[tuple]
    """Type, repository, actor, and the second within the hour, in the order of time."""

    def write(self, folder="hours"):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, self.file).write_bytes(gzip.compress(lines(self.records)))


def _of_2011(id, type, second, **payload):
    return event(id, type, at=f"2011-03-05T07:00:{second:02}Z", **payload)


def _of_2013(type, second, login, **payload):
    return {
        "type": type,
        "created_at": f"2013-06-10T22:00:{second:02}-07:00",
        "public": True,
        "actor": login,
        "actor_attributes": {"login": login, "location": "Oslo"},
        "repository": {"id": 7, "name": "app", "owner": "acme", "watchers": 3},
        "url": "https://github.com/acme/app",
        "payload": payload,
    }


def _era(file, hour, records, expected):
    return Era(file, datetime(*hour, tzinfo=UTC), [*records, records[0]], expected)


_SHAS = [["a" * 40, "dev@example.com", "Fix the café", "Dev"]]
_PULL = {"id": 5, "number": 4, "url": "", "head": {"ref": "fix"}, "base": {"ref": "main"}}

ERAS = {
    "2011": _era(
        "2011-03-05-7.json.gz",
        (2011, 3, 5, 7),
        [
            _of_2011(1, "PushEvent", 1, shas=_SHAS, size=1),
            _of_2011(2, "IssuesEvent", 2, action="opened", number=3, issue=9001),
            _of_2011(3, "WatchEvent", 3) | {"actor": {}, "payload": {"actor": "ann"}},
        ],
        [
            ("PushEvent", "acme/app", "dev-1", 1),
            ("IssuesEvent", "acme/app", "dev-1", 2),
            ("WatchEvent", "acme/app", "ann", 3),
        ],
    ),
    # No ids, and the file is named for the hour in San Francisco, which is on another day.
    "2013": _era(
        "2013-06-10-22.json.gz",
        (2013, 6, 11, 5),
        [
            _of_2013("PushEvent", 1, "ann", shas=_SHAS, size=1, head="a" * 40),
            _of_2013("WatchEvent", 2, "ann", action="started"),
            _of_2013("WatchEvent", 2, "bob", action="started"),
        ],
        [
            ("PushEvent", "acme/app", "ann", 1),
            ("WatchEvent", "acme/app", "ann", 2),
            ("WatchEvent", "acme/app", "bob", 2),
        ],
    ),
    "2015": _era(
        "2015-04-01-23.json.gz",
        (2015, 4, 1, 23),
        [
            push(1, "Fix", "Tidy", at="2015-04-01T23:00:01Z"),
            event(2, "IssuesEvent", at="2015-04-01T23:59:59Z", issue={"number": 1, "body": "\0é"}),
        ],
        [("PushEvent", "acme/app", "dev-1", 1), ("IssuesEvent", "acme/app", "dev-1", 3599)],
    ),
    # Trimmed payloads, and two sequences of ids that collide.
    "2026": _era(
        "2026-02-03-0.json.gz",
        (2026, 2, 3, 0),
        [
            event(1, "PushEvent", at="2026-02-03T00:00:01Z", push_id=8, head="b" * 40),
            event(1, "PullRequestEvent", at="2026-02-03T00:00:02Z", pull_request=_PULL),
        ],
        [("PushEvent", "acme/app", "dev-1", 1), ("PullRequestEvent", "acme/app", "dev-1", 2)],
    ),
}
