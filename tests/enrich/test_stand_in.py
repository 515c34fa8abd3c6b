"""The stand-in for GitHub has the shapes and the oddities of real feeds."""

from collections import defaultdict

import httpx
import pytest

from devtools.github.activity import Activity
from devtools.github.server import TOKEN
from tests.enrich.steps import at, real_events, star


def get(github, page=1):
    address = f"{github.url}/repos/acme/app/events?per_page=100&page={page}"
    return httpx.get(address, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False)


@pytest.fixture
def feed(github, repo):
    """One of everything, as it is served."""
    world, does = github.world, Activity(repo)
    ann, copilot = world.user("ann"), world.user("Copilot")
    does.push(ann, at(0), "topic", "start")
    does.push(ann, at(1), "topic", "go on")
    for number, pull in ((1, False), (2, True)):
        does.open(ann, at(2), number, pull)
        does.label(ann, at(3), number, "triage")
        does.label(ann, at(4), number, "docs")
        does.unlabel(ann, at(5), number, "triage")
        does.comment(copilot, at(6), number, "looks fine")
        does.close(ann, at(60), number)
    does.open(ann, at(61), 3, pull=True)
    does.merge(ann, at(62), 3)
    does.delete_branch(ann, at(63), "topic")
    does.release(ann, at(64), "v1")
    does.fork(ann, at(65), world.repo("ann/app"))
    does.fork(ann, at(66), world.repo("ann/other"), detached=True)
    does.star(ann, at(67))
    return get(github).json()


@pytest.fixture(params=["made up", "real"])
def events(request):
    if request.param == "real":
        return real_events(request.getfixturevalue("samples"))
    return request.getfixturevalue("feed")


def of_kind(events, type, action=None):
    return [e for e in events if (e["type"], e["payload"].get("action")) == (type, action)]


def fields(value, path=()):
    """Every field's path, with the type of its value unless that is null."""
    if isinstance(value, list):
        for one in value:
            yield from fields(one, path)
    elif isinstance(value, dict):
        for name, one in value.items():
            yield (*path, name), None
            yield from fields(one, (*path, name))
    elif value is not None:
        yield path, type(value)


def test_its_events_have_the_fields_of_real_ones_and_no_others(feed, samples):
    real = real_events(samples)
    real_fields = defaultdict(set)
    for event in real:
        real_fields[event["type"]].update(fields(event))
    for event in feed:
        like = of_kind(real, event["type"], event["payload"].get("action"))[0]
        assert set(fields(event)) - real_fields[event["type"]] == set()
        assert event.keys() == like.keys() - {"org"}
        for part in ("actor", "payload"):
            assert event[part].keys() == like[part].keys()
        if pull := like["payload"].get("pull_request"):
            assert event["payload"]["pull_request"].keys() == pull.keys()


def test_a_pull_request_can_be_closed_in_the_second_of_its_opening(events):
    opened, closed = (
        {(e["payload"]["pull_request"]["id"], e["created_at"]) for e in some}
        for some in (of_kind(events, "PullRequestEvent", one) for one in ("opened", "closed"))
    )
    assert opened & closed


def test_the_label_is_the_last_of_the_list_even_when_one_was_removed(events):
    payloads = [e["payload"] for e in events if e["payload"].get("labels")]
    assert {one["action"] for one in payloads} == {"labeled", "unlabeled"}
    assert all(one["label"] == one["labels"][-1] for one in payloads)


def test_a_new_branch_is_no_push_and_a_new_tag_is_no_event(events):
    assert of_kind(events, "ReleaseEvent", "published")
    assert {e["payload"]["ref_type"] for e in of_kind(events, "CreateEvent")} == {"branch"}
    assert all(e["payload"]["before"].strip("0") for e in of_kind(events, "PushEvent"))


def test_a_fork_that_is_one_no_longer_names_no_repository(events):
    [nameless] = [e for e in events if e["repo"] == {}]
    assert (nameless["type"], nameless["payload"]["forkee"]["fork"]) == ("ForkEvent", False)


def test_copilot_is_a_bot_only_inside_payloads(feed):
    event = of_kind(feed, "IssueCommentEvent", "created")[0]
    user = event["payload"]["comment"]["user"]
    assert (user["login"], user["type"], event["actor"].get("type")) == ("Copilot", "Bot", None)


def test_a_feed_is_not_in_time_order(feed):
    times = [event["created_at"] for event in feed]
    assert times[1:3] == [at(1), at(0)]
    assert times[3] == at(67)


def test_only_a_link_tells_of_the_next_page_and_a_fourth_is_refused(github, repo):
    repo.events, repo.hidden = [star(id, repo) for id in range(350)], {"349", "200"}
    pages = [get(github, number) for number in (1, 2, 3)]
    assert [(len(page.json()), list(page.links)) for page in pages] == [
        (99, ["next"]),
        (99, ["next"]),
        (100, []),
    ]
    assert get(github, 4).status_code == 422
