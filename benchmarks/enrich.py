"""Counts ghtide's requests beside PyGithub's, against the same stand-in for GitHub on loopback."""

import json
import os
import random
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.hours import SAMPLES
from benchmarks.measure import GHTIDE, at_least, program, report, seconds
from devtools.github.server import GitHub

DUMP = SAMPLES / "issue-history/secp256k1-1200-1499.jsonl.gz"
PEER = [sys.executable, Path(__file__).parent / "peers/with_pygithub.py"]
_VIEWS = {"users": "profiles", "repos": "repositories"}


def renumbered(records, count):
    """Real histories, repeated under new numbers."""
    for number, record in zip(range(1, count + 1), cycle(records)):
        kind = record["type"]
        yield number, record | {kind: record[kind] | {"number": number}}


def populate(world):
    real = list(world.load_dump(DUMP, "sample/real").items.values())
    world.repo("bench/mixed").items = dict(renumbered(real, 1000))
    world.repo("bench/issues").items = dict(renumbered([r for r in real if "issue" in r], 1000))
    chance, logins = random.Random(1), [f"dev-{number}" for number in range(1000)]
    for login in logins:
        world.user(login, location="Lisbon")
        for number in range(min(int(chance.lognormvariate(2, 1.3)), 400)):
            world.repo(f"{login}/r{number}", language="Go", stars=number)
    return real, logins


def output_of(command, github):
    """Also the counted requests that it made, and their cost in GraphQL's points."""
    github.take_counted()
    github.used.clear()
    _, printed = program(*command, env=os.environ | github.environment)
    return printed, len(github.take_counted()), github.used["graphql"]


def race(title, github, store, ours, theirs):
    print(title)
    _, requests, points = output_of([*GHTIDE, "enrich", *ours, "--store", store], github)
    counts, peers_requests, _ = output_of([*PEER, *theirs], github)
    for kind, count in json.loads(counts).items():
        query = [*GHTIDE, "sql", f"SELECT count(*) AS n FROM {_VIEWS.get(kind, kind)}"]
        stored = json.loads(output_of([*query, "--store", store, "--format=json"], github)[0])
        if stored != [{"n": count}]:
            raise SystemExit(f"PyGithub found {count} {kind}, and ghtide {stored}")
        report(f"{kind}, by both", f"{count:,}")
    report("requests: PyGithub", f"{peers_requests:,}")
    report(f"requests: ghtide, at {points} points", requests)
    at_least("fewer", peers_requests / requests, 10)


def main():
    with tempfile.TemporaryDirectory() as scratch, GitHub(check_answers=False) as github:
        folder, (real, logins) = Path(scratch), populate(github.world)
        for title, name in (
            ("1,000 issues and pull requests", "mixed"),
            ("1,000 issues", "issues"),
        ):
            repo = f"bench/{name}"
            race(title, github, folder / name, ["history", "--repo", repo], ["history", repo])
        race("1,000 profiles", github, folder / "people", *[["profiles", *logins]] * 2)

        print("Nothing has changed")
        everything = [*GHTIDE, "enrich", "--repo", "bench/mixed", "--store", folder / "mixed"]
        for record in real:  # so that their profiles can be found
            for entry in (record[record["type"]], *record["events"], *record.get("comments", ())):
                if user := entry.get("user"):
                    github.world.user(user["login"], id=user["id"])
        output_of(everything, github)
        requests = output_of(everything, github)[1]
        report("counted requests of 'ghtide enrich'", requests, "at most 3", requests <= 3)
        report("its seconds", f"{seconds(everything, env=os.environ | github.environment):.2f}")

        print("A dump")
        with (dump := folder / "dump.jsonl").open("w") as file:
            file.writelines(json.dumps(record) + "\n" for _, record in renumbered(real, 10_000))
        taken = seconds(
            [*GHTIDE, "enrich", "history", "--from-dump", dump, "--store", folder / "d"]
        )
        report(f"seconds for 10,000 items in {dump.stat().st_size / 1e6:.0f} MB", f"{taken:.2f}")
        if github.faults:
            raise SystemExit(github.faults[0])


if __name__ == "__main__":
    main()
