"""Search over HTTP beside MongoDB, on the same pushes and queries; then under load."""

import argparse
import os
import re
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import psutil
from bson import Regex

from benchmarks import hours, messages
from benchmarks.everywhere.server import serving
from benchmarks.measure import GHTIDE, at_least, report, seconds, timed
from benchmarks.peers import mongo

SUBSTRINGS = ["fix", "Merge pull request", "typo", "blockchain"]
PATTERNS = ["blockchain|DLT", r"(fix|close)[sd]? #\d+", r"v\d+\.\d+\.\d+", "^revert"]


def median(call, runs=3):
    return timed(call, runs)[0]


def milliseconds(taken):
    return f"{taken * 1000:,.0f} ms"


@contextmanager
def server(lake, *flags):
    """Gives its `get` once it has the lake in memory, which is when it falls idle."""
    began = time.perf_counter()
    with serving(lake, *flags) as running:
        running.await_idle()
        took, memory = time.perf_counter() - began, psutil.Process(running.pid).memory_info().rss
        report("until the lake is in memory", f"{took:.1f} s", f"{memory / 1e6:,.0f} MB")
        yield running.get


def race(get, pushes, text, regex):
    pattern = Regex(text, "i") if regex else Regex(re.escape(text))
    query = {"q": text, "regex": regex, "ignore_case": regex}
    ours = get("/api/v1/search/count", **query, all_pushes=True).json()["total"]
    theirs = mongo.count_commits(pushes, pattern)
    if ours != theirs:
        raise SystemExit(f"{text!r} has {ours} matches here, and {theirs} in MongoDB")

    # MongoDB has the lighter job: it counts pushes, with no trend and no repeats to leave out.
    peer = median(lambda: pushes.count_documents({mongo.MESSAGE: pattern}))
    counting = median(lambda: get("/api/v1/search/count", **query), 5)
    label = f"{text}: {ours:,} in {milliseconds(counting)}; {milliseconds(peer)}"
    at_least(label, peer / counting, 4 if regex else 8)

    path = "/query-regex" if regex else "/query"
    query = {"query": text, "field": mongo.MESSAGE, "regex": text}
    peer, theirs = timed(lambda: {push["id"] for push in pushes.find({mongo.MESSAGE: pattern})})
    if theirs != {push["id"] for push in msgspec.json.decode(get(path, **query).content)["result"]}:
        raise SystemExit(f"{path} and MongoDB give other pushes for {text!r}")
    fetching = median(lambda: get(path, **query))
    report(
        f"  all pushes from {path}: {milliseconds(fetching)}; {milliseconds(peer)}",
        f"{peer / fetching:.2f}x",
    )


def first_pages(get):
    for label, path, query in (
        ("first page of 'fix'", "/api/v1/search", {"q": "fix"}),
        ("  in any letter case", "/api/v1/search", {"q": "fix", "ignore_case": True}),
        ("  from a date on", "/api/v1/search", {"q": "fix", "from": "2016-06-01-3"}),
        ("  as 50 pushes from /query", "/query", {"query": "fix", "limit": 50}),
    ):
        taken = median(lambda: get(path, **query), 9)  # noqa: B023
        report(label, milliseconds(taken), "at most 100 ms", taken <= 0.1)
    report(
        "the search page, with trend and totals",
        milliseconds(median(lambda: get("/search", q="fix"))),
    )
    report("a page of events", milliseconds(median(lambda: get("/events"))))


def under_load(get):
    """Twenty clients search for as long as the miner runs. Any error ends the benchmark."""

    def client(number):
        times = []
        while get("/api/v1/miner").json()["state"] == "running":
            text = SUBSTRINGS[(number + len(times)) % len(SUBSTRINGS)]
            times.append(median(lambda: get("/api/v1/search", q=text), 1))  # noqa: B023
        return times

    get("/mine")
    with ThreadPoolExecutor(20) as pool:
        times = [taken for each in pool.map(client, range(20)) for taken in each]
    if get("/api/v1/miner").json()["failed"]:
        raise SystemExit(get("/logs").text)
    label = f"20 clients while mining: {len(times):,} pages, no error"
    report(label, milliseconds(statistics.median(times)), f"worst {milliseconds(max(times))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    source = messages.build(arguments.messages, arguments.seed)
    lake, copy = (source.with_name(f"{source.name}-{name}") for name in ("lake", "copy"))
    seconds([*GHTIDE, "run", "--source", source, "--store", lake])
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(lake, copy, copy_function=os.link)

    print(f"{arguments.messages:,} commit messages; ghtide over HTTP, then MongoDB")
    with server(copy, "--source", hours.build("mixed", 4, 150_000), "--once") as get:
        with mongo.pushes_of(source) as pushes:
            for text in SUBSTRINGS + PATTERNS:
                race(get, pushes, text, regex=text in PATTERNS)
        first_pages(get)
        under_load(get)


if __name__ == "__main__":
    main()
