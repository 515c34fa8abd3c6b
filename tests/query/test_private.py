"""Stored private events are the owner's alone: no feed or public page tells of them."""

import json
import re
from pathlib import Path

import pytest

import ghtide
from ghtide.enrichment.dump import import_dump
from ghtide.events.times import HOUR
from ghtide.query.selection import gaps, selected
from ghtide.stores.lake.table import Lake
from tests.feed.streams import files, members
from tests.support.cli import files_holding, run
from tests.support.events import HOUR_0, event, pushed, write_hour
from tests.support.web import eventually, serving

TOKEN = "0123456789abcdef"
SECRET = {"repo": "acme/secret", "repo_id": 7, "actor": "secret-agent"}
ISSUE = {"number": 1, "title": "change the secret"}
CALLS = [
    "/search?q=change&in=all",
    "/events",
    "/api/v1/search?q=change",
    "/api/v1/search?q=change&in=titles",
    "/api/v1/search/count?q=change&in=all",
    "/api/v1/search/export?q=change&all_pushes=true",
    "/api/v1/events?repo=acme",
    "/query?query=change",
    "/query-regex?field=repo.name&regex=acme",
]


def records(public=False):
    """A repository is published under another name, and one of its commits is pushed again."""
    earlier = HOUR_0 - 5 * HOUR
    hidden = [
        pushed(1, "secret", "shared", at=earlier, size=9, **SECRET),
        event(2, "IssuesEvent", action="opened", issue=ISSUE, **SECRET),
    ]
    return [*(one | {"public": public} for one in hidden), pushed(3, "shared", repo_id=7)]


@pytest.fixture
def lake():
    run(write_hour(records()), private_repos=True)


@pytest.mark.parametrize("in_memory", [True, False])
def test_public_parts_of_the_server_answer_as_if_they_were_not_stored(lake, monkeypatch, in_memory):
    if not in_memory:
        monkeypatch.setattr("ghtide.search.resident.Resident.follow", lambda *_: False)
    with serving(TOKEN, public_pages=["search,events"], private_repos=True) as client:
        eventually(lambda: client.site.searcher.in_memory == in_memory)
        for call in CALLS:
            answer = client.get(call)
            assert answer.status_code == 200
            assert "secret" not in answer.text, call
        counts = client.get("/api/v1/search/count?q=change").json()
        assert (counts["total"], counts["unlisted_commits"]) == (1, 0)
        assert [period["period"] for period in counts["periods"]] == ["2016-05-01T00:00:00Z"]
        assert client.get("/api/v1/events?repo=acme/secret").json()["results"] == []


def test_the_owner_sees_them_without_a_flag(lake):
    settings = ghtide.Settings(repos=["acme/app"])
    assert ghtide.search_text("secret", settings, within=["all"]).num_rows == 2
    assert ghtide.export("all.jsonl", settings) == 3
    with serving(TOKEN, public_pages=["rankings"]) as client:
        for call in CALLS:
            assert "secret" in client.get(call, headers={"Authorization": f"Bearer {TOKEN}"}).text


def test_hours_that_left_them_out_are_no_gaps():
    run(write_hour(records()))
    snapshot = Lake.open("ghtide-data").snapshot
    assert not gaps(snapshot, selected(ghtide.Settings(), snapshot)).of("narrower")


def test_fetched_texts_of_a_private_repository_stay_off_public_search():
    def dumped(name, private):
        repository = f"https://api.github.com/repos/acme/{name}"
        issue = {
            "number": 1,
            "title": f"change {name}",
            "state": "open",
            "repository_url": repository,
        }
        issue |= {"created_at": "2016-05-01T00:00:00Z", "updated_at": "2016-05-01T00:00:00Z"}
        issue |= {
            "url": f"{repository}/issues/1",
            "html_url": f"https://github.com/acme/{name}/pull/1",
        }
        base = {"repo": {"id": len(name), "full_name": f"acme/{name}", "private": private}}
        return json.dumps({"type": "pull", "pull": issue | {"base": base}, "events": []})

    Path("dump.jsonl").write_text(f"{dumped('secret', True)}\n{dumped('app', False)}\n")
    import_dump(ghtide.Settings(private_repos=True), "dump.jsonl")
    assert ghtide.search_text("change", ghtide.Settings(), within=["titles"]).num_rows == 2
    with serving(TOKEN, public_pages=["search"]) as client:
        found = client.get("/api/v1/search?q=change&in=all").json()["results"]
    assert [one["message"] for one in found] == ["change app"]


def test_a_feed_never_gets_them(lake):
    assert ghtide.publish("feed", ghtide.Settings(private_repos=True)).members == 1
    assert not files_holding("secret", "feed")


@pytest.mark.parametrize("strategy", ["basic", "subject-pages"])
def test_those_that_the_first_release_published_are_removed(lake, strategy):
    layout = ghtide.Layout(strategy, None if strategy == "basic" else "as:context", page_size=2)
    run(write_hour(records(public=True), folder="unmarked"), store="earlier")
    assert ghtide.publish("feed", ghtide.Settings(store="earlier"), layout).members == 3
    [state] = Path("feed/.ghtide").glob("published*")
    state.write_text(re.sub(r'"unscreened_until": ?"[^"]*",', "", state.read_text()))

    done = ghtide.publish("feed", ghtide.Settings())
    assert done.describe() == "0 new events published, 2 private events removed, 1 in all"
    assert len(members("feed")) == 1
    assert not files_holding("secret", "feed")
    before = files("feed")
    assert ghtide.publish("feed", ghtide.Settings()).private == 0
    assert files("feed") == before
