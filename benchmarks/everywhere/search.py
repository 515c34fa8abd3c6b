"""Searching commit messages, and the other texts of events."""

import gzip
import re
from statistics import median_low

import msgspec

from benchmarks import hours, messages
from benchmarks.everywhere.server import serving
from benchmarks.measure import checked, cli, expect, feature, python

SEED = 7
TEXT, PATTERN, WORD = "Update", r"(add|remov)(ed|ing) \w+ (to|from)", "problem"


def lake_of(source):
    """It is filled once and kept."""
    store = source.resolve().with_name(f"{source.name}-lake")
    cli("run", "--source", source, "--store", store)
    return store


def matching_commits(source):
    """How many hold the text and the pattern, by a plain loop whose answer is kept."""
    if not (kept := source.with_name(f"{source.name}-matches.json")).exists():
        distinct = {}
        for file in source.iterdir():
            with gzip.open(file) as lines:
                for event in map(msgspec.json.decode, lines):
                    for commit in event["payload"].get("commits", ()):
                        distinct[event["repo"]["name"], commit["sha"]] = commit["message"]
        tests = re.compile(TEXT), re.compile(PATTERN, re.IGNORECASE | re.ASCII)
        counts = [sum(map(bool, map(test.search, distinct.values()))) for test in tests]
        kept.write_bytes(msgspec.json.encode(counts))
    return msgspec.json.decode(kept.read_bytes())


def counted_by_cli(store, *words):
    cost, printed = cli("search", "--store", store, *words, "--count", "--format", "json")
    return cost, sum(period["count"] for period in msgspec.json.decode(printed))


def found_by_python(store, arguments):
    settings = f"settings=ghtide.Settings(store={str(store)!r})"
    cost, printed = python(f"print(len(ghtide.search_text({arguments}, {settings})))")
    return cost, int(printed)


def counted_over_http(server, **query):
    answers = [server.timed("/api/v1/search/count", **query) for _ in range(3)]
    return median_low(cost for cost, _ in answers), answers[0][1].json()["total"]


@feature("Search commits", "messages", 2_000, 100_000)
def commits(size, folder):
    source = messages.build(size, SEED)
    store, (holding, matching) = lake_of(source), matching_commits(source)
    cost, printed = cli("search", "--store", store, TEXT, "--limit", 50, "--format", "json")
    newest = [row["sha"] for row in msgspec.json.decode(printed)]
    expect(len(newest), 50)
    yield "CLI, a substring", cost
    by_pattern = counted_by_cli(store, PATTERN, "--regex", "--ignore-case")
    yield "CLI, a regular expression's trend", checked(by_pattern, matching)
    yield "Python, all matches", checked(found_by_python(store, repr(TEXT)), holding)

    with serving(store) as server:

        def first_page():
            cost, answer = server.timed("/api/v1/search", q=TEXT)
            return checked((cost, [row["sha"] for row in answer.json()["results"]]), newest)

        yield "HTTP, the server's start", server.start
        yield "HTTP, a page right after that", first_page()
        server.await_idle()
        yield "HTTP, a page", median_low(first_page() for _ in range(5))
        yield "HTTP, counting a substring", checked(counted_over_http(server, q=TEXT), holding)
        by_pattern = counted_over_http(server, q=PATTERN, regex=True, ignore_case=True)
        yield "HTTP, counting a regular expression", checked(by_pattern, matching)
        cost, answer = server.timed("/api/v1/search/export", q=TEXT)
        yield "HTTP, all matches", checked((cost, answer.content.count(b"\n")), holding)
        cost, answer = server.timed("/query", query=TEXT, limit=50)
        yield "HTTP, 50 pushes from /query", checked((cost, len(answer.json()["result"])), 50)


@feature("Search with --in all", "events", 2_000, 30_000)
def all_texts(size, folder):
    """Each interface must find what a pattern does, for which every payload is parsed."""
    store = lake_of(hours.build("mixed", 1, size, SEED))
    cost, exact = counted_by_cli(store, f"(?:{WORD})", "--in", "all", "--regex")
    expect(exact > 0, True)
    yield "CLI, a regular expression", cost
    yield "CLI, a substring", checked(counted_by_cli(store, WORD, "--in", "all"), exact)
    _, loosely = counted_by_cli(store, f"(?:{WORD})", "--in", "all", "--regex", "--ignore-case")
    in_any_case = found_by_python(store, f"{WORD!r}, within=['all'], ignore_case=True")
    yield "Python, in any letter case", checked(in_any_case, loosely)
    with serving(store) as server:
        server.await_idle()
        yield "HTTP, counting", checked(counted_over_http(server, q=WORD, **{"in": "all"}), exact)
        yield "HTTP, the page with its trend", server.timed("/search", q=WORD, **{"in": "all"})[0]
        yield "HTTP, a page of events", server.timed("/events")[0]
