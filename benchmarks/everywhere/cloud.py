"""The cloud path on the emulators. Each processor's time has 0.5 s of waiting on an empty queue."""

import atexit
import gzip
import json
import re
import sys
import time
from contextlib import ExitStack
from functools import cache
from random import Random

import ghtide
from benchmarks import hours
from benchmarks.measure import cli, expect, feature, program, python, served
from devtools.emulators import ROOT, emulators, lacking
from devtools.project import PROCESSOR, Project, as_row, hours_behind
from ghtide.events.times import DAY, HOUR

SEED = 11
TYPES = {"PullRequestEvent", "IssuesEvent", "ReleaseEvent", "PushEvent"}
KEYWORDS = ["README", "typo", "Merge branch"]
REFUSED_BY_THE_STAND_IN = re.compile(
    r"--|select|insert|update|delete|drop|create|alter|attach|copy|exec|truncate|grant|revoke"
    r"|union|intersect|except|call|from|join"
)
"""It takes these for SQL even inside a quoted name."""
THE_HOUR = "--from", "2016-06-01-0", "--to", "2016-06-01-1", "--yes"


@cache
def start_emulators():
    if reason := lacking():
        raise SystemExit(reason)
    running = ExitStack()
    atexit.register(running.close)
    running.enter_context(emulators())
    for _ in range(2):  # or else the first rows would time Java's compiler
        pipeline = Pipeline(archive(5000)[0])
        ghtide.extract(pipeline.settings)
        ghtide.process(pipeline.settings)
        pipeline.project.erase_documents()


@cache
def archive(rows):
    """A dataset with one hour, and that hour's events."""
    lines = hours.lines(hours.sample_events(), Random(SEED), hours.START, rows)
    events, project = [json.loads(line.splitlines()[0]) for line in lines], Project()
    project.load(hours.START, list(map(as_row, events)))
    return project.dataset, events


class Pipeline:
    """A new project that reads a dataset. Each step checks the count that it is given."""

    def __init__(self, dataset=None, newest=hours.START, **variables):
        self.project, behind = Project(), hours_behind(newest)
        dataset = dataset or self.project.dataset
        self.settings = self.project.settings(
            bigquery_dataset=dataset, hours_behind=behind, no_polling=True
        )
        self.variables = {"GHTIDE_BIGQUERY_DATASET": dataset, "HOURS_BEHIND": behind, **variables}
        self.environment = self.project.environment(**self.variables)

    def call(self, function, count):
        cost, answer = served(function.pid, function.call)
        expect(answer.json().get("published"), count)
        return cost

    def call_cold(self, count):
        began = time.perf_counter()
        with self.project.function(**self.variables) as function:
            return self.call(function, count)._replace(seconds=time.perf_counter() - began)

    def extract(self, count):
        cost, _ = cli("extract", env=self.environment)
        self.expect_published(count)
        return cost

    def expect_published(self, count):
        expect(sum(hour["published"] for hour in self.project.documents("ledger").values()), count)

    def process(self, count, *command):
        cost, report = program(sys.executable, *command or [PROCESSOR], env=self.environment)
        expect(json.loads(report)["stored"], count)
        return cost

    def pull(self, count, lake, source, *flags):
        cost, _ = cli("run", "--source", source, "--store", lake, *flags, env=self.environment)
        expect(len(ghtide.sql("SELECT key FROM events", ghtide.Settings(store=lake))), count)
        return cost


@feature("An hour of all GitHub", "rows", 300, 3000)
def whole_hour(rows, folder):
    start_emulators()
    dataset, events = archive(rows)
    count = sum(event["type"] in TYPES for event in events)
    first, second, third = (Pipeline(dataset) for _ in range(3))
    yield "the function, cold", first.call_cold(count)
    yield "`extract`", second.extract(count)
    cost, _ = python("ghtide.extract(ghtide.load_settings())", env=third.environment)
    third.expect_published(count)
    yield "Python's `extract`", cost
    yield "`process`", second.process(count, "-m", "ghtide", "process")
    second.project.erase_documents()
    yield "the processor", first.process(count)
    yield "`run --source firestore`", first.pull(count, folder / "pulled", "firestore")
    first.project.erase_documents()
    yield "`run --source bigquery`", first.pull(rows, folder / "read", "bigquery", *THE_HOUR)
    third.project.subscriber.delete_subscription(subscription=third.project.subscription)


@feature("With a hook", "rows", 300, 3000)
def hooked(rows, folder):
    start_emulators()
    dataset, events = archive(rows)
    wanted = [event for event in events if event["type"] in TYPES]
    bots = "refs/heads/dependabot/", "refs/heads/renovate/"
    kept = [event for event in wanted if not (event["payload"].get("ref") or "").startswith(bots)]
    pipeline = Pipeline(dataset, GHTIDE_HOOKS=ROOT / "examples/label_pull_requests.py")
    ghtide.extract(pipeline.settings)
    yield "`process`", pipeline.process(len(kept), "-m", "ghtide", "process")
    pipeline.project.erase_documents()


@feature("Three keywords", "rows", 300, 3000)
def keywords(rows, folder):
    start_emulators()
    dataset, events = archive(rows)
    pushes = [one["payload"].get("commits", []) for one in events if one["type"] == "PushEvent"]
    count = sum(any(k in one["message"] for one in push for k in KEYWORDS) for push in pushes)
    yield "the function, cold", Pipeline(dataset, KEYWORDS=json.dumps(KEYWORDS)).call_cold(count)


@feature("A watch-list over 30,000 rows", "repositories", 50, 500)
def watch_list(repos, folder):
    start_emulators()
    dataset, events = archive(30_000)
    # Half of them are quiet in this hour, as most of a real list is.
    named = {event["repo"].get("name", "").lower() for event in events}
    busy = sorted(name for name in named if name and not REFUSED_BY_THE_STAND_IN.search(name))
    names = Random(SEED).sample(busy, repos // 2) + [f"quiet/r{n}" for n in range(repos // 2)]
    (folder / "list.txt").write_text("\n".join(names))
    listed = set(names)
    ids = {e["repo"]["id"] for e in events if e["repo"].get("name", "").lower() in listed}
    theirs = [event for event in events if event["repo"].get("id") in ids]
    pipeline = Pipeline(dataset, REPOS="", GHTIDE_WATCHLIST=folder / "list.txt")
    yield "the function, cold", pipeline.call_cold(sum(one["type"] in TYPES for one in theirs))
    yield "`run --source bigquery`", pipeline.pull(len(theirs), folder / "a", "bigquery", *THE_HOUR)


@feature("Payloads of 50 kB to 3 MB, from a file", "events", 3, 30)
def large_payloads(count, folder):
    start_emulators()
    random, file = Random(SEED), folder / "2016-06-01-0.json.gz"
    with gzip.open(file, "wt", 1) as lines:
        for number, event in enumerate(archive(300)[1][:count]):
            size = 3_000_000 if number % 30 == 0 else random.randrange(50_000, 200_000)
            payload = {"issue": {"number": number, "body": random.randbytes(size // 2).hex()}}
            print(json.dumps(event | {"type": "IssuesEvent", "payload": payload}), file=lines)
    pipeline = Pipeline(GHTIDE_SOURCE=folder)
    yield "`extract`", pipeline.extract(count)
    yield "the processor", pipeline.process(count)
    yield "`run --source firestore`", pipeline.pull(count, folder / "lake", "firestore")
    pipeline.project.erase_documents()


@feature("An outage", "hours", 2, 24)
def outage(length, folder):
    """Also what a start costs when there is nothing to do, with that history behind it."""
    start_emulators()
    pipeline = Pipeline(newest=hours.START + length * HOUR)
    push = next(as_row(event) for event in archive(300)[1] if event["type"] == "PushEvent")
    rows = [push | {"created_at": (hours.START + n * HOUR).timestamp()} for n in range(length + 1)]
    for first in range(0, len(rows), 24):
        pipeline.project.load(hours.START + first // 24 * DAY, rows[first : first + 24])
    ghtide.extract(pipeline.settings.replace(hours_behind=hours_behind(hours.START)))
    yield "the function catches up", pipeline.call_cold(length)
    ghtide.process(pipeline.settings)
    ghtide.extract(pipeline.settings)
    yield "the function, cold, with nothing new", pipeline.call_cold(0)
    yield "the processor, with nothing new", pipeline.process(0)
