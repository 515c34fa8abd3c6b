import hashlib
import json
from datetime import UTC, datetime

import pytest

from ghtide.events.record import UNDECODABLE
from tests.support.events import decoded, event, push

TIMELINE = {
    "type": "PushEvent",
    "created_at": "2013-06-01T05:00:07-07:00",
    "actor": "dev-1",
    "actor_attributes": {"login": "dev-1", "email": "dev@example.com", "location": "Oslo"},
    "repository": {"id": 7, "name": "app", "owner": "acme", "organization": "acme", "watchers": 3},
    "url": "https://github.com/acme/app/compare/a...b",
    "payload": {"size": 1, "shas": [["abc", "dev@example.com", "Fix é", "Dev", True]]},
}


def test_the_key_of_an_event_with_an_id_is_pinned():
    expected = hashlib.sha256(b"1462060801 WatchEvent 1").hexdigest()[:32]
    assert decoded(event(1)).key == expected == "95aa7a1e6c122ec529530e8f31c67c5a"


def test_the_key_of_an_event_without_an_id_is_pinned():
    content = '[1370088007,"PushEvent","dev-1","acme/app",{"shas":[["abc",null,"Fix é","Dev",true]],"size":1}]'
    expected = hashlib.sha256(content.encode()).hexdigest()[:32]
    assert decoded(TIMELINE).key == expected == "758f85f08e128ac0ee970e10102b23aa"
    assert decoded(TIMELINE, keep_emails=True).key == expected


def test_bigquery_rows_give_the_keys_of_archive_events():
    modern = push(5, "Fix")
    row = modern | {"payload": json.dumps(modern["payload"]), "created_at": 1462060805000}
    assert decoded(row).key == decoded(modern).key
    assert decoded(row).payload == decoded(modern).payload

    early = {
        "type": "PushEvent",
        "created_at": "2013-06-01 12:00:07 UTC",
        "actor": {"login": "dev-1"},
        "repo": {"id": "7", "name": "app"},
        "payload": '{"shas":[["abc","5ba93c@example.com","Fix \\u00e9","Dev",true]],"size":1}',
        "other": '{"repository":{"owner":"acme","organization":"acme"}}',
    }
    assert (decoded(early).key, decoded(early).repo) == (decoded(TIMELINE).key, "acme/app")


def test_a_timeline_event_keeps_what_lies_beside_its_payload():
    got = decoded(TIMELINE)
    assert (got.id, got.repo_id, got.org, got.actor, got.actor_id) == (
        None,
        7,
        "acme",
        "dev-1",
        None,
    )
    assert [(c.sha, c.message, c.author_name) for c in got.commits] == [("abc", "Fix é", "Dev")]
    other = json.loads(got.other_json)
    assert other["actor_attributes"] == {"login": "dev-1", "location": "Oslo"}
    assert other["repository"]["watchers"] == 3


@pytest.mark.parametrize(
    "written",
    [
        "2012-03-11T19:00:00Z",
        "2012-03-11T12:00:00-07:00",
        "2012/03/11 12:00:00 -0700",
        "2012-03-11 19:00:00 UTC",
        "2012-03-11 19:00:00.250000 UTC",
        "1.3314924E9",
        1331492400,
        1331492400000,
        1331492400000000,
    ],
)
def test_every_spelling_of_a_time_gives_the_same_second(written):
    got = decoded(event(1) | {"created_at": written})
    assert got.created_at == datetime(2012, 3, 11, 19, tzinfo=UTC)


def test_a_repository_named_slash_is_taken_from_the_payload_or_is_unknown():
    nameless = event(1) | {"repo": {"name": "/"}}
    assert decoded(nameless).repo is None
    assert decoded(nameless | {"payload": {"repo": "acme/app"}}).repo == "acme/app"


@pytest.mark.parametrize("absent", [None, {}])
def test_what_an_event_does_not_tell_is_none(absent):
    got = decoded(event(1) | {"actor": absent, "repo": absent, "org": absent, "payload": absent})
    assert (got.actor, got.actor_id, got.repo, got.owner, got.org, got.action) == (None,) * 6
    assert got.payload == {}


def test_unknown_types_and_actions_pass_through():
    got = decoded(event(1, "TeleportEvent", where={"action": "inner"}, action="beamed-up"))
    assert (got.type, got.action, got.payload["where"]) == (
        "TeleportEvent",
        "beamed-up",
        {"action": "inner"},
    )
    assert decoded(event(1, "GollumEvent", pages=[{"action": "edited"}])).action is None


def test_a_push_without_a_list_has_no_commits_rather_than_zero():
    assert decoded(event(1, "PushEvent", head="abc")).commits is None
    assert decoded(push(1)).commits == []


@pytest.mark.parametrize(
    "change",
    [
        {"created_at": "soon"},
        {"created_at": -5},
        {"created_at": "inf"},
        {"payload": [1]},
        {"payload": "{"},
        {"type": ""},
        {"repo": {"id": 2**63}},
    ],
)
def test_a_record_that_is_no_event_is_refused(change):
    with pytest.raises(UNDECODABLE):
        decoded(event(1) | change)


@pytest.mark.parametrize("type", ["pushevent", "PUSHEVENT", " Pushevent "])
def test_a_type_in_another_letter_case_is_the_same_event(type):
    record = event(
        1, "PushEvent", commits=[{"author": {"email": "dev@example.com", "name": "Dev"}}]
    )
    assert decoded(record | {"type": type}) == decoded(record)


def test_an_event_of_2011_may_name_its_actor_only_in_the_payload():
    record = event(1) | {
        "actor": {"url": "https://api.github.dev/users/"},
        "payload": {"actor": "ann"},
    }
    assert decoded(record).actor == "ann"
