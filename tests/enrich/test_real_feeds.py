"""Events that were recorded in 2026 travel from feeds to a store: none lost, and none twice."""

from collections import Counter
from pathlib import Path

import pytest

import ghtide
from devtools.site import Site
from ghtide.events.types import KNOWN_TYPES, hook_name
from tests.enrich.steps import real_events, settings
from tests.support.cli import column, rows
from tests.support.cloud import process

FEEDS = 6
EACH_ROUND = (300, 250, 299)


class Counting(ghtide.Processor):
    """It has a hook for every type."""

    def __init__(self):
        self.calls = Counter()
        for type in KNOWN_TYPES:
            setattr(self, hook_name(type), self.count)

    def count(self, event):
        self.calls[event.id, event.type] += 1


@pytest.fixture
def events(samples):
    return real_events(samples)


def rounds(github, events):
    """Moves each feed on through its stretch of the file, which it serves in the file's order.

    They come from people's feeds, so each is made an event of the repository that serves it.
    """
    github.feed_order, github.check_answers = list, False
    stretch = sum(EACH_ROUND)
    assert len(events) <= FEEDS * stretch
    for done, count in enumerate(EACH_ROUND):
        for number in range(FEEDS):
            repo = github.world.repo(f"acme/r{number}")
            start = number * stretch + sum(EACH_ROUND[:done])
            named = {"id": repo.id, "name": repo.full_name}
            for event in events[start : start + count]:
                repo.events.append(event | {"repo": event["repo"] and named})
        yield


def once_each(events):
    return Counter((event["id"], event["type"]) for event in events)


def test_they_reach_the_lake(github, events):
    hooks = Counting()
    with Site("hours") as site:
        for _ in rounds(github, events):
            ghtide.run(settings(source=site.url, repos=["acme"]), hooks)
    assert Counter(rows("SELECT id, type FROM events")) == hooks.calls == once_each(events)
    assert column("SELECT DISTINCT repo[:6] FROM events") == ["acme/r"]
    assert column("SELECT reason FROM receipts WHERE unit = 'feed' AND reason IS NOT NULL") == []


def test_they_reach_firestore_through_the_function_and_hooks(project, github, events):
    Path("hours").mkdir()
    environment = {"REPOS": "acme", "EVENT_TYPES": "*", "GHTIDE_SOURCE": Path("hours").resolve()}
    with project.function(**environment) as function:
        for _ in rounds(github, events):
            assert function.call().is_success
    hooks = Counting()
    report = process(project, hooks, types=["*"])
    assert (report.stored, report.duplicates) == (len(events), 0)
    stored = project.documents(only=["id", "type"]).values()
    assert once_each(stored) == hooks.calls == once_each(events)
