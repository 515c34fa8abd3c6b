"""Small steps that the tests of enrichment share."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import ghtide
from ghtide.events.times import iso
from ghtide.query.histories import fetched_histories
from ghtide.stores.lake.table import Lake
from tests.support.cli import rows
from tests.support.events import event

TODAY = datetime(2026, 3, 1, tzinfo=UTC)
"""An hour in which pushes list no commits."""
NOTHING = "0" * 40
SECP = "issue-history/secp256k1-1200-1499.jsonl.gz"


def real_events(samples):
    """Those that were recorded from feeds in 2026."""
    with gzip.open(samples / "api-events/2026-user-feeds.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def settings(**values):
    """With the test server's address, which the environment has."""
    return ghtide.load_settings(**{"workers": 1} | values)


def at(minutes):
    return iso(TODAY + timedelta(minutes=minutes))


def bare_push(id, repo, before, head, ref="main", **fields):
    payload = {
        "repository_id": repo.id,
        "push_id": id,
        "ref": f"refs/heads/{ref}",
        "head": head,
        "before": before,
    }
    fields = {"at": TODAY + timedelta(seconds=id)} | fields
    return event(id, "PushEvent", repo.full_name, repo_id=repo.id, **fields, **payload)


def bare_pull(id, repo, number, action="opened", **fields):
    branch = {"ref": "main", "sha": "0", "repo": {"id": repo.id, "url": "", "name": repo.name}}
    pull = {"id": number, "number": number, "url": "", "head": branch, "base": branch}
    fields = {"at": TODAY + timedelta(seconds=id)} | fields
    return event(
        id,
        "PullRequestEvent",
        repo.full_name,
        repo_id=repo.id,
        action=action,
        number=number,
        pull_request=pull,
        **fields,
    )


def star(id, repo, **fields):
    fields = {"at": TODAY + timedelta(seconds=id)} | fields
    return event(id, "WatchEvent", repo.full_name, repo_id=repo.id, action="started", **fields)


def busy_repo(world, name="acme/app", items=12):
    """Every third item is an issue, and the others are pull requests."""
    repo, ann, bob = world.repo(name), world.user("ann"), world.user("bob")
    for number in range(1, items + 1):
        repo.open(number, ann, at(number), pull=bool(number % 3), labels=["bug"])
        repo.happen(number, "labeled", bob, at(number), label={"name": "bug"})
        repo.happen(number, "commented", bob, at(number + 1), body=f"about {number}")
    return repo


def write_dump(repo, path="dump.jsonl"):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in repo.items.values()))
    return path


def history(store="ghtide-data"):
    """The three views, less where and when their rows were seen."""
    views = ("issues", "issue_events", "comments")
    return [
        rows(f"SELECT * EXCLUDE (source, seen_at, batch) FROM {view} ORDER BY ALL", store)
        for view in views
    ]


def whole(store="ghtide-data"):
    """The one span that each repository's fetched history vouches for."""
    spans = {}
    for repo, fetched in fetched_histories(Lake.open(store).snapshot).items():
        [spans[repo]] = fetched.openings.times()
    return spans


def until_done(job, most=60):
    """Runs a job again whenever it stops short, and says how many runs it took."""
    for runs in range(1, most):
        try:
            job()
        except ghtide.GhtideError as error:
            if "budget" not in str(error):
                raise
        else:
            return runs
    raise AssertionError("it makes no progress")


def messages():
    query = "SELECT id::INT, list(message ORDER BY position) FROM commits JOIN events USING (key) GROUP BY 1"
    return dict(rows(query))


def line_of_pushes(repo, *texts):
    pushes = []
    for id, text in enumerate(texts, 1):
        before, repo.main = repo.main, repo.commit(repo.main, text)
        pushes.append(bare_push(id, repo, before, repo.main))
    return pushes
