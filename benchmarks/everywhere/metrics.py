"""Project health and the server's own pages. Cold is with nothing cached, and a new server."""

import csv
import re
import shutil
from collections import Counter
from datetime import timedelta
from random import Random

from benchmarks.everywhere.server import serving
from benchmarks.measure import cli, expect, feature, python
from benchmarks.metrics_lakes import END, histories, of_archive_events, of_timelines
from devtools import influx
from devtools.emulators import ROOT

REPO = "tide/pool"
WATCHED = [f"team-{number % 400}/tool-{number}" for number in range(5000)]
YEAR = timedelta(days=365)


def one_repository(items):
    return of_timelines(f"pool-{items}", histories(REPO, items, 3, END - 6 * YEAR))


def watched(items):
    """A few repositories have most of the items, and many have none."""
    weights = [1 / rank for rank in range(1, len(WATCHED) + 1)]
    return Counter(Random(items).choices(WATCHED, weights, k=items))


def watch_list(items):
    made_up = (
        history
        for repo, share in watched(items).items()
        for history in histories(repo, share, 2, END - YEAR)
    )
    return of_archive_events(f"watched-{items}", made_up, hours=24 * YEAR.days, repos=WATCHED)


def cold(store):
    shutil.rmtree(store / "_derived", ignore_errors=True)
    return store


def opened(text):
    """In CSV rows or Prometheus's samples."""
    found = re.findall(r'^(?:"|ghtide_)(?:issues|pulls)_opened(?:",,|{.*} )([\d.]+)', text, re.M)
    return sum(map(float, found))


def shown(page):
    """The items opened, by a dashboard's cards."""
    found = re.findall(r"Issues opened</dt>\s*<dd.*?>([\d,]+)|>opened: ([\d,]+)", page)
    return sum(int("".join(number).replace(",", "")) for number in found)


def sent(folder, *arguments):
    """A write to an empty database, one with nothing new, and the database."""
    with influx.running(folder) as url:
        target = influx.new_database(url)
        command = "metrics", *arguments, "--influx", url, "--influx-database", target.database
        yield "CLI, to InfluxDB", cli(*command)[0], target
        yield "CLI, to InfluxDB again", cli(*command)[0], target


@feature("The report on one repository", "items", 100, 5_000)
def report(items, folder):
    store = one_repository(items)
    for name, lake in (("CLI, cold", cold(store)), ("CLI, warm", store)):
        cost, text = cli("metrics", "--store", lake, "--repo", REPO, "--format", "csv")
        expect(opened(text), items)
        yield name, cost
    cost, text = python(
        f"rows = ghtide.health(ghtide.Settings(store={str(store)!r}, repos=[{REPO!r}]), 'day')\n"
        "pairs = zip(rows['metric'].to_pylist(), rows['value'].to_pylist())\n"
        "print(sum(value or 0 for name, value in pairs if name.endswith('_opened')))"
    )
    expect(float(text), items)
    yield "Python, by day, warm", cost
    with serving(cold(store)) as server:
        for name, query in (("dashboard, cold", {}), ("dashboard, another range", {"from": 2018})):
            cost, page = server.timed(f"/dashboards/{REPO}", **query)
            expect(shown(page.text), items)
            yield f"HTTP, {name}", cost


@feature("Counts and plugins", "items", 100, 5_000)
def series(items, folder):
    store, points = one_repository(items), folder / "points.csv"
    asked = "--store", store, "--repo", REPO
    state = "count", "--state", "closed,merged", "--percentiles", "50,90"
    cost, _ = cli("metrics", *asked, *state, "-o", points)
    *_, last = csv.DictReader(points.read_text().splitlines())
    yield "CLI, a state", cost
    cost, text = python(
        f"settings = ghtide.Settings(store={str(store)!r}, repos=[{REPO!r}])\n"
        f"[series] = ghtide.run_plugins(settings, ['{ROOT}/examples/merged_counter.py'])\n"
        "print(len(series.points))"
    )
    expect(int(text), int(last["count"]))  # two ways to count the merges
    yield "Python, a plugin", cost
    for name, cost, target in sent(folder, *asked, "count", "--event", "opened", "--name", "m"):
        expect(target.query("SELECT sum(event) FROM m")[0]["sum"], items)
        yield name, cost


@feature("A watch-list of 5,000 repositories, from the archive", "items", 100, 5_000)
def many(items, folder):
    store, listed = watch_list(items), folder / "watched.txt"
    listed.write_text("\n".join(WATCHED))
    asked = "--store", store, "--watchlist", listed
    cold(store)
    cost, text = cli("metrics", *asked, "--format", "csv")
    expect(opened(text), items)
    yield "CLI, cold", cost
    cost, _ = cli("metrics", *asked, "-o", folder / "report.html")
    expect(shown((folder / "report.html").read_text()), items)
    yield "CLI, as HTML, warm", cost
    for name, cost, target in sent(folder, *asked):
        [row] = target.query("SELECT sum(value) FROM health WHERE metric =~ /_opened/")
        expect(row["sum"], items)
        yield name, cost
    with serving(cold(store), "--watchlist", listed) as server:
        cost, page = server.timed("/dashboards/team-0")
        of_owner = sum(n for repo, n in watched(items).items() if repo.startswith("team-0/"))
        expect(shown(page.text), of_owner)
        yield "HTTP, an owner's dashboard, cold", cost
        cost, samples = server.timed("/metrics")
        exposed = set(re.findall('repo="(.*?)"', samples.text))
        expect(len(exposed), 20)
        expect(opened(samples.text), sum(map(watched(items).__getitem__, exposed)))
        yield "HTTP, Prometheus, cold", cost


@feature("The server", "hours in the ledger", 24, 14_000)
def shell(hours, folder):
    made_up = histories(REPO, 100, 3, END - timedelta(hours=hours))
    with serving(of_archive_events(f"hours-{hours}", made_up, hours)) as server:
        yield "CLI, until it answers", server.start
        for name in ("HTTP, the overview, cold", "HTTP, the overview again"):
            cost, page = server.timed("/")
            expect(f"<dd>{hours:,}</dd>" in page.text, True)
            yield name, cost
        cost, page = server.timed(f"/dashboards/{REPO}")
        expect(shown(page.text), 100)
        yield "HTTP, a dashboard", cost
