"""Enrichment, against the stand-in for GitHub. It answers at once, so the time is ghtide's own."""

import json
import os
import pickle
import shutil
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from random import Random

import ghtide
from benchmarks.enrich import DUMP, renumbered
from benchmarks.hours import WORK
from benchmarks.measure import cli, expect, feature, python
from devtools.github import world
from devtools.github.server import GitHub
from ghtide.events.times import DAY, now
from tests.enrich.steps import TODAY, at, bare_push, star
from tests.support.events import write_hour


@contextmanager
def serving():
    world.ids = count(1)  # so that kept answers fit the world of a later run
    with GitHub(check_answers=False) as github:
        github.quota = dict.fromkeys(github.quota, 10**9)
        yield github
    expect(github.faults, [])


def rows(store, *views):
    counts = ", ".join(f"(SELECT count(*) FROM {view})" for view in views)
    table = ghtide.sql(f"SELECT {counts}", ghtide.Settings(store=store))
    return [column[0].as_py() for column in table.columns]


def timed(github, job, store, watchlist=None, kept_as=None, through="CLI"):
    """The stand-in is slow at GraphQL, so a run that it had to think in is made again."""
    kept = WORK / f"answers-{kept_as}.pickle"
    github.answers = pickle.loads(kept.read_bytes()) if kept.exists() else {}
    known, before = len(github.answers), store.with_name("before")
    if store.exists():
        shutil.copytree(store, before, copy_function=os.link)
    options = {"env": os.environ | github.environment, "cwd": store.parent}
    if through == "CLI":
        filters = ["--watchlist", watchlist] if watchlist else []
        cost, _ = cli("enrich", job, "--store", store, *filters, **options)
    else:
        settings = (
            f"ghtide.load_settings(store='{store}', watchlist={watchlist and str(watchlist)!r})"
        )
        cost, _ = python(f"ghtide.enrich_{job}({settings})", **options)
    if kept_as is None or len(github.answers) == known:
        shutil.rmtree(before, ignore_errors=True)
        return cost
    kept.write_bytes(pickle.dumps(github.answers))
    shutil.rmtree(store)
    if before.exists():
        before.rename(store)
    return timed(github, job, store, watchlist, kept_as, through)


def through_both(github, job, folder, wanted, watchlist=None, kept_as=None):
    """Each starts from a copy of the folder's lake, if it has one. `wanted` is rows by view."""
    for through in ("Python", "CLI"):
        store = folder / through
        if (folder / "lake").exists():
            shutil.copytree(folder / "lake", store)
        yield through, timed(github, job, store, watchlist, kept_as, through)
        expect(rows(store, *wanted), list(wanted.values()))


def watched(github, number, folder):
    repos = [github.world.repo(f"team-{n % 400}/tool-{n}") for n in range(number)]
    (watchlist := folder / "watch.txt").write_text("\n".join(repo.full_name for repo in repos))
    return repos, watchlist


def skewed(repos, things):
    """A few repositories have most of them, and many have none."""
    return Random(things).choices(repos, [1 / rank for rank in range(1, len(repos) + 1)], k=things)


@feature("Commits", "pushes", 30, 300)
def commits(pushes, folder):
    with serving() as github:
        repos, watchlist = watched(github, 5000, folder)
        chance, events, total = Random(1), [], 0
        for id, repo in enumerate(skewed(repos, pushes)):
            size = min(int(chance.paretovariate(1.2)), 500)
            before = repo.commit(None, f"root {id}")
            head = repo.commit(before, *(f"change {n}\n\n{'because ' * n}" for n in range(size)))
            events.append(bare_push(id, repo, before, head))
            total += size
        write_hour(events, TODAY, folder / "hours")
        cli("run", "--source", folder / "hours", "--store", folder / "lake")
        yield from through_both(github, "commits", folder, {"commits": total}, watchlist)


@feature("Events", "watched repositories", 50, 500)
def events(number, folder):
    with serving() as github:
        repos, watchlist = watched(github, number, folder)
        start, step = now() - 20 * DAY, timedelta(days=19) / (10 * number)

        def happen(first, many):
            for id, repo in enumerate(skewed(repos, many), first):
                if len(repo.events) < 150 or first:
                    repo.events.append(star(id, repo, at=start + id * step))
            return sum(len(repo.events) for repo in repos)

        wanted = {"events": happen(0, 10 * number)}
        yield from through_both(github, "events", folder, wanted, watchlist)
        total = happen(10 * number, number // 5)
        yield "CLI, an hour later", timed(github, "events", folder / "CLI", watchlist)
        expect(rows(folder / "CLI", "events"), [total])


@feature("The history of one repository", "real items", 30, 300)
def one_history(items, folder):
    with serving() as github:
        [repo], watchlist = watched(github, 1, folder)
        real = github.world.load_dump(DUMP, "sample/real").items.values()
        repo.items = dict(renumbered(real, items))
        kinds = Counter(e["event"] for record in repo.items.values() for e in record["events"])
        wanted = {"issues": items, "comments WHERE type = 'comment'": kinds["commented"]}
        yield from through_both(github, "history", folder, wanted, watchlist, f"history-{items}")

    with (dump := folder / "dump.jsonl").open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in repo.items.values())
    store = folder / "dumped"
    yield "CLI, from a dump", cli("enrich", "history", "--from-dump", dump, "--store", store)[0]
    expect(rows(store, *wanted), list(wanted.values()))


@feature("The histories of a watch-list", "repositories", 50, 500)
def many_histories(number, folder):
    with serving() as github:
        repos, watchlist = watched(github, number, folder)
        ann, store = github.world.user("ann"), folder / "CLI"

        def happen(first, many):
            for minute, repo in enumerate(skewed(repos, many), first):
                repo.open(item := len(repo.items) + 1, ann, at(minute), pull=bool(minute % 3))
                for commented_on in {1, item}:
                    repo.happen(commented_on, "commented", ann, at(minute), body="Well?")
            comments = sum(len(one["events"]) for repo in repos for one in repo.items.values())
            return {"issues": first + many, "comments": comments}

        wanted = happen(0, number)
        yield from through_both(github, "history", folder, wanted, watchlist, f"watched-{number}")
        wanted = happen(number, number // 10)
        for when in ("an hour later", "nothing new"):
            yield f"CLI, {when}", timed(github, "history", store, watchlist, f"later-{number}")
            expect(rows(store, *wanted), list(wanted.values()))

    write_hour([star(1, repos[0])], TODAY, folder / "hours")
    cli("run", "--source", folder / "hours", "--store", store)
    cost, table = cli("status", "--store", store, "--watchlist", watchlist, "--format", "jsonl")
    expect(sum(json.loads(row)["opened"] for row in table.splitlines()), min(wanted["issues"], 60))
    yield "CLI, `status`", cost


@feature("Profiles", "people", 50, 500)
def profiles(people, folder):
    with serving() as github:
        chance, stars = Random(2), []
        for number in range(people):
            user = github.world.user(f"dev-{number}", location="Porto")
            for place in range(1 + min(int(chance.lognormvariate(1, 1.3)), 300)):
                repo = github.world.repo(f"{user.login}/r{place}", language="C", stars=place)
            stars.append(star(number, repo, actor=user.login, at=TODAY))
        write_hour(stars, TODAY, folder / "hours")
        cli("run", "--source", folder / "hours", "--store", folder / "lake")
        wanted = {"profiles": people, "repositories": len(github.world.repos)}
        yield from through_both(github, "profiles", folder, wanted, kept_as=f"people-{people}")
