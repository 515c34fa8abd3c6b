"""Who counts as a person, and from when a pull request waits for one."""

import pytest

from ghtide.events.times import iso
from ghtide.metrics.plugins import run_plugins
from tests.metrics.histories import (
    APP,
    archived,
    at,
    copy,
    entry,
    figures,
    load,
    points,
    read,
    record,
)
from tests.support.cli import cli
from tests.support.web import serving

RESPONSE = "median_hours_to_first_response_pulls"
READY, DRAFT = "ready_for_review", "convert_to_draft"


def said(hours, login, type="User"):
    return entry(60 * hours, "commented", user={"login": login, "type": type})


def timeline(*steps):
    return [entry(60 * hours, name) for hours, name in steps]


def test_bots_by_type_name_or_list_give_no_first_response(always_cached):
    answers = [said(1, "Helper", "Bot"), said(2, "k8s-ci-robot"), said(3, "abbot"), said(4, "bob")]
    load(record(1, 0, *answers, pull=True))
    for lists, hours, people in (
        ({}, 3, 3),
        ({"bots": ["Abbot"]}, 4, 2),
        ({"not_bots": ["helper"]}, 1, 4),
    ):
        found = figures(APP.replace(**lists))
        assert (found[RESPONSE]["value"], found["contributors"]["value"]) == (hours, people)


def test_the_command_and_the_server_take_the_users_lists():
    load(record(1, 0, said(1, "robbie"), said(2, "acme-bot"), said(3, "bob"), pull=True))
    lists = ["--bot", "robbie", "--not-bot", "acme-bot"]
    assert f'"{RESPONSE}",,2,' in cli("metrics", *lists, "--format", "csv").out
    with serving(bots=["robbie"], not_bots=["acme-bot"]) as client:
        scrape = client.get("/metrics").text
    assert f'ghtide_{RESPONSE}{{repo="acme/app"}} 2.0' in scrape


@pytest.mark.parametrize("told_by", ["a payload", "a dump"])
def test_a_login_that_is_typed_as_a_bot_in_another_repository_is_one_here(always_cached, told_by):
    read(archived(0, "PullRequest", "opened", "Agent", pull_request={"number": 1}))
    assert figures()["contributors"]["value"] == 1
    elsewhere = {"repo": "else/where", "user": {"login": "Agent", "type": "Bot"}}
    if told_by == "a dump":
        load(record(1, **elsewhere))
    else:
        read(archived(5, "Issues", "closed", repo="else/where", issue=copy(1, **elsewhere)))
    assert not figures()["contributors"]["value"]


def test_plugins_are_told_who_is_a_bot():
    load(record(1, 0, said(1, "Helper", "Bot"), said(2, "abbot"), by="acme-bot"))
    told = []

    class Listener:
        def receive_issue(self, issue):
            told.append(issue.author_is_bot)

        def receive_comment(self, comment):
            told.append(comment.author_is_bot)

        def receive_issue_event(self, event):
            told.append(event.actor_is_bot)

    run_plugins(APP, [Listener])
    assert told == [True, True, True, True, False, False]


def test_copilot_has_one_login_in_dumps_and_events():
    load(record(1, 0, said(1, "copilot-swe-agent[bot]", "Bot")))
    comment = {"id": 5, "user": {"login": "copilot-pull-request-reviewer[bot]", "type": "Bot"}}
    read(archived(90, "IssueComment", "created", "Copilot", issue=copy(1), comment=comment))
    assert [row["author"] for row in points(event="commented", log_author=True)] == ["Copilot"] * 2
    assert points(event="commented", ignore_authors=["copilot-swe-agent[bot]"]) == []


@pytest.mark.parametrize(
    ("steps", "is_draft", "hours", "waiting"),
    [
        ([(240, READY), (242, "reviewed")], False, 2, 0),
        ([(1, DRAFT), (240, READY), (242, "reviewed")], False, 2, 0),
        ([(3, "reviewed"), (4, DRAFT), (240, READY), (242, "reviewed")], False, 3, 0),
        ([(3, "commented"), (240, READY), (242, "reviewed")], False, None, 0),
        ([(3, "commented")], True, None, 0),
        ([(1, DRAFT)], True, None, 0),
        ([(240, READY)], False, None, 1),
    ],
)
def test_a_pull_request_waits_only_while_it_is_ready(steps, is_draft, hours, waiting):
    load(record(1, 0, *timeline(*steps), pull=True, draft=is_draft))
    found = figures()
    assert (found[RESPONSE]["value"], found[RESPONSE]["waiting"] or 0) == (hours, waiting)
    assert found[RESPONSE + "_with_open"]["value"] == hours


def test_the_time_to_merge_includes_the_draft():
    load(record(1, 0, *timeline((240, READY), (244, "merged"), (244, "closed")), pull=True))
    assert figures()["median_hours_to_merge"]["value"] == 244


def test_the_archive_tells_of_drafts_by_events_or_only_by_copies():
    def turn(hours, action, number, draft):
        shown = copy(number, 0, 60 * hours, draft=draft)
        return archived(60 * hours, "PullRequest", action, "author", pull_request=shown)

    def review(hours, number, draft):
        told = {"id": number, "submitted_at": iso(at(60 * hours))}
        shown = copy(number, 0, 60 * hours, draft=draft)
        return archived(60 * hours, "PullRequestReview", "created", pull_request=shown, review=told)

    read(
        turn(0, "opened", 1, True), turn(240, READY, 1, False), review(242, 1, False),
        turn(0, "opened", 2, True), review(500, 2, False),  # ready at an unknown time
        turn(0, "opened", 3, True), review(600, 3, True),
        turn(0, "opened", 4, False), turn(1, "converted_to_draft", 4, True), review(700, 4, True),
    )  # fmt: skip
    assert (figures()[RESPONSE]["value"], figures()[RESPONSE]["waiting"]) == (2, None)
