"""`ghtide run`: reading hours into a new lake."""

from itertools import islice
from random import Random

import ghtide
from benchmarks import hours
from benchmarks.measure import cli, expect, feature, python
from devtools.site import Site
from ghtide.events.times import HOUR, iso

SEED = 11
KEYWORDS = ["security", "CVE-", "typo"]
WATCHED = 5000
HOOKS = """
import ghtide


class Hooks(ghtide.Processor):
    def _process_push(self, event):
        return {"commits": len(event.commits or ())}

    def _process_watch(self, event):
        return ghtide.DROP
"""
_FLAGS = {"start": "--from", "end": "--to", "keywords": "--keyword"}


def two_hours(events, shape="mixed"):
    return hours.build(shape, 2, events // 2, SEED).resolve()


def stored(store):
    table = ghtide.sql("SELECT count(*) AS n FROM events", ghtide.Settings(store=store))
    return table["n"][0].as_py()


def run(folder, wanted, **settings):
    """Runs through each interface, and checks how many events each stored."""
    flags = []
    for name, values in settings.items():
        for value in values if isinstance(values, list) else [values]:
            flags += [_FLAGS.get(name, f"--{name}"), value]
    ways = {
        "CLI": lambda store: cli("run", "--store", store, *flags),
        "Python": lambda store: python(f"ghtide.run(ghtide.Settings({store=}, **{settings}))"),
    }
    for interface, way in ways.items():
        store = str(folder / interface)
        cost, _ = way(store)
        expect(stored(store), wanted)
        yield interface, cost


def keep_all(source, folder):
    return run(folder, hours.count(source, "all"), source=str(source))


def download(source, length, folder):
    span = {"start": iso(hours.START), "end": iso(hours.START + length * HOUR)}
    with Site(source) as site:
        yield from run(folder, hours.count(source, "all"), source=site.url, **span)


@feature("Keep everything", "events", 1000, 40_000)
def everything(size, folder):
    return keep_all(two_hours(size), folder)


@feature("Over HTTP", "events", 1000, 40_000)
def over_http(size, folder):
    return download(two_hours(size), 2, folder)


@feature("Hours of 200 events over HTTP, from a cold start", "hours", 1, 72)
def many_small_hours(size, folder):
    return download(hours.build("mixed", size, 200, SEED), size, folder)


@feature("Payloads over 20 kB", "events", 100, 4000)
def large_payloads(size, folder):
    return keep_all(two_hours(size, "large"), folder)


@feature("Push-only hours", "events", 1000, 40_000)
def push_only(size, folder):
    return keep_all(two_hours(size, "pushes"), folder)


@feature("Hours of 2012 to 2014", "events", 1000, 20_000)
def old_era(size, folder):
    return keep_all(two_hours(size, "timeline"), folder)


@feature(f"A watch-list of {WATCHED:,} repositories", "events", 1000, 40_000)
def watch_list(size, folder):
    """A tenth of them were active."""
    source = two_hours(size)
    # Without those that have two names in the samples, as a run would follow the rename.
    names = {}
    for event in islice(hours.events_in(source), 20_000):
        if "name" in event["repo"]:
            names.setdefault(event["repo"]["id"], set()).add(event["repo"]["name"].lower())
    active = sorted(name for known in names.values() if len(known) == 1 for name in known)
    watched = set(Random(SEED).sample(active, WATCHED // 10))
    watched |= {f"quiet-{n}/project" for n in range(WATCHED - len(watched))}
    (file := folder / "watchlist.txt").write_text("\n".join(sorted(watched)))
    wanted = hours.count(source, "watched", lambda e: e["repo"].get("name", "").lower() in watched)
    return run(folder, wanted, source=str(source), watchlist=str(file))


@feature("Three keywords", "events", 1000, 40_000)
def keywords(size, folder):
    def has_keyword(event):
        commits = event["payload"].get("commits", ())
        return any(word in commit["message"] for commit in commits for word in KEYWORDS)

    source = two_hours(size)
    wanted = hours.count(source, "keywords", has_keyword)
    return run(folder, wanted, source=str(source), keywords=KEYWORDS)


@feature("Hooks that add to pushes and drop stars", "events", 1000, 40_000)
def hooks(size, folder):
    source = two_hours(size)
    (file := folder / "hooks.py").write_text(HOOKS)
    wanted = hours.count(source, "no-stars", lambda event: event["type"] != "WatchEvent")
    return run(folder, wanted, source=str(source), hooks=str(file))
