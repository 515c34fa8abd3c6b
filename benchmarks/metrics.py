"""Project health on 100,000 made-up issues with 2 million events: `python -m benchmarks.metrics`.

Name some of `report`, `dashboard`, `state` and `growth` to run only those.
"""

import csv
import math
import statistics
import sys

from benchmarks.everywhere.metrics import cold
from benchmarks.everywhere.server import serving
from benchmarks.measure import GHTIDE, at_least, at_most, medians, memory, report, seconds, timed
from benchmarks.metrics_lakes import FOLDER, histories, of_archive_events, of_timelines
from devtools.emulators import ROOT

REPO, ITEMS = "acme/big", 100_000
PERCENTILES = (50, 90, 99)
POINTS = FOLDER / "points.csv"
STATE = ["count", "--state", "opened", "--percentiles", *PERCENTILES, "-o", POINTS]


def made_up(items):
    return histories(REPO, items, chatter=7)


def timelines(items):
    return of_timelines(f"timelines-{items}", made_up(items))


def metrics(store, *arguments):
    return [*GHTIDE, "metrics", "--store", store, "--repo", REPO, *arguments]


def without_cache(store):
    return lambda: cold(store)


def within(label, taken, target):
    report(label, f"{taken:.3f} s", f"within {target} s", taken <= target)


def the_report():
    print("The ready-made report, whole process")
    store = timelines(ITEMS)
    html = metrics(store, "-o", FOLDER / "report.html")
    contenders = {
        "rows, nothing cached": (metrics(store), without_cache(store)),
        "rows, cached": (metrics(store), None),
        "HTML, nothing cached": (html, without_cache(store)),
        "HTML, cached": (html, None),
        "rows by month, cached": (metrics(store, "--by", "month"), None),
    }
    for label, taken in medians(contenders, 3).items():
        within(label, taken, 2)
    report("memory", f"{memory(metrics(store), without_cache(store)).largest_process:.0f} MB")
    plugin = metrics(store, "--plugin", ROOT / "examples/merged_counter.py", "-o", POINTS)
    report("the example plugin", f"{seconds(plugin):.1f} s")
    store = of_archive_events(f"archive-{ITEMS}", made_up(ITEMS))
    within("from archive events, nothing cached", seconds(metrics(store), without_cache(store)), 2)
    within("from archive events, cached", seconds(metrics(store)), 2)


def dashboards():
    print("A dashboard, over HTTP")
    store = timelines(ITEMS)

    def view(server, **query):
        return server.timed(f"/dashboards/{REPO}", **query)[0].seconds

    with serving(cold(store)) as server:
        first = view(server)
        within("first view, at once, nothing cached", first, 0.5)
        report("  since the command began", f"{server.start.seconds + first:.3f} s")
    with serving(store) as server:
        within("first view, at once, cached on disk", view(server), 0.5)
        ranges = [view(server, **{"from": year}) for year in range(2015, 2024, 2)]
        within("another range, the slowest of 5", max(ranges), 0.5)
        periods = [view(server, by=unit) for unit in ("day", "week", "month")]
        within("another period, the slowest of 3", max(periods), 0.5)
        within("the same again", statistics.median(view(server) for _ in range(5)), 0.5)


def by_sorting(changes):
    """Velodrome's method. It is spared its walk over inactive items, and sorts once, not thrice."""
    since = {}
    for now, number, opens in changes:
        if opens:
            since[number] = now
        else:
            del since[number]
        ages = sorted([(now - start) // 60 for start in since.values()])
        ranked = [ages[math.ceil(p * len(ages) / 100) - 1] if ages else 0 for p in PERCENTILES]
        yield [len(ages), sum(ages), *ranked]


def state_series():
    print("The state 'opened', with three percentiles")
    ours = medians({"": (metrics(timelines(ITEMS), *STATE), None)}, 3)[""]
    changes = sorted(
        (int(when.timestamp()), issue.number, opens)
        for issue in (history.issue for history in made_up(ITEMS))
        for when, opens in ((issue.created_at, True), (issue.closed_at, False))
        if when
    )
    theirs, expected = timed(lambda: list(by_sorting(changes)))
    with POINTS.open() as file:
        found = [list(map(int, row[1:6])) for row in list(csv.reader(file))[1:]]
    if found != expected:
        raise SystemExit("the two series differ")
    report(f"ghtide, whole process, {len(found):,} points", f"{ours:.2f} s")
    report("sorting at every change, its loop alone", f"{theirs:.1f} s")
    at_least("faster by", theirs / ours, 20)


def growth():
    print("The same with four times the items, start-up subtracted")
    sizes = (10, ITEMS // 4, ITEMS)
    commands = {items: (metrics(timelines(items), *STATE), None) for items in sizes}
    idle, small, large = medians(commands, 5).values()
    bound = 4 * math.log(ITEMS) / math.log(ITEMS // 4)
    at_most("slower by", (large - idle) / (small - idle), round(bound, 2))


PARTS = {"report": the_report, "dashboard": dashboards, "state": state_series, "growth": growth}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
