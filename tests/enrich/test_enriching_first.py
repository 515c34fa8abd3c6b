"""`ghtide run --enrich`: keywords and hooks see what the API adds."""

import ghtide
from devtools.github.server import GitHub
from tests.enrich.steps import (
    TODAY,
    bare_pull,
    bare_push,
    line_of_pushes,
    messages,
    settings,
    until_done,
)
from tests.support.cli import column, ids, run
from tests.support.events import write_hour


def mine(processor=None, keywords=("CVE",), **values):
    return ghtide.run(
        settings(source="hours", keywords=keywords, enrich_first=True, **values), processor
    )


def test_keywords_filter_after_it_even_hours_that_were_read_blindly(repo, caplog):
    gone = bare_push(4, repo, repo.main, "f" * 40)
    write_hour([*line_of_pushes(repo, "fix CVE-1", "tidy", "fix CVE-2"), gone], TODAY)
    run(keywords=["CVE"])
    assert ids() == []
    assert mine().total("kept") == 2
    assert messages() == {1: ["fix CVE-1"], 3: ["fix CVE-2"]}
    assert "the commits of 1 push event are gone" in caplog.text
    assert mine().receipts == []
    mine(keywords=["tidy"])
    assert ids() == [1, 2, 3]
    assert ghtide.verify(settings()) == []


def test_what_a_wrong_address_lacks_is_judged_at_the_right_one(repo, caplog):
    write_hour(line_of_pushes(repo, "fix CVE-1", "tidy"), TODAY)
    with GitHub() as wrong:
        mine(github_api_url=wrong.url)
    assert "check GITHUB_API_URL" in caplog.text
    mine()
    assert ids() == [1]
    assert mine().receipts == []


def test_within_a_budget_no_push_is_asked_about_twice(github, repo):
    write_hour(line_of_pushes(repo, "a", "b", "c", "CVE", "d", "e", "CVE too"), TODAY)
    assert until_done(lambda: mine(max_requests=3)) == 4
    assert ids() == [4, 7]
    assert sum("/compare/" in path for path in github.take_counted()) == 7


def test_hooks_see_messages_and_titles_or_that_there_are_none(github, repo):
    seen = {}

    class Hooks(ghtide.Processor):
        def _process_push(self, event):
            seen[event.id] = event.enriched, event.commits and event.commits[0].message
            return ghtide.DROP if event.id == "2" else None

        def _process_pull_request(self, event):
            pull = event.payload["pull_request"]
            seen[event.id] = pull.get("title"), pull.get("merged")

    repo.open(
        7,
        github.world.user("ann"),
        pull=True,
        title="Speed up",
        merged_at="2026-03-02T00:00:00Z",
    )
    pulls = [bare_pull(4, repo, 7), bare_pull(5, repo, 7, "merged"), bare_pull(6, repo, 8)]
    write_hour(
        [*line_of_pushes(repo, "a", "b"), bare_push(3, repo, repo.main, "f" * 40), *pulls],
        TODAY,
    )
    mine(Hooks(), keywords=())
    assert seen == {
        "1": (True, "a"), "2": (True, "b"), "3": (False, None),
        "4": ("Speed up", None), "5": ("Speed up", True), "6": (None, None),
    }  # fmt: skip
    assert column("SELECT message FROM commits") == ["a"]


def test_without_keywords_a_spent_quota_loses_no_event(github, repo):
    write_hour(line_of_pushes(repo, "a", "b", "c"), TODAY)
    github.quota["core"] = 2
    mine(keywords=())
    assert column("SELECT id FROM unenriched_pushes ORDER BY 1") == ["2", "3"]
    assert len(github.requests) == 2


def test_keywords_see_a_fetched_message_before_it_is_masked(repo):
    write_hour(line_of_pushes(repo, "By ann@example.org", "By bob@example.org"), TODAY)
    mine(keywords=["ann@example.org"])
    assert messages() == {1: ["By ***@example.org"]}
