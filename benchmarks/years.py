"""A lake after a year of hourly runs: is it as fast to query and to add to as a new one?

Every run is real. They take minutes instead of a year, so no replaced file and no entry of the
Delta log grows old enough to be cleaned up, which makes this harder than the real thing.
The lake is kept, and the next measurement goes on from where it stands.
"""

import argparse
import logging
import shutil
import statistics
from datetime import timedelta
from random import Random

import duckdb

import ghtide
from benchmarks import hours
from benchmarks.measure import GHTIDE, at_most, medians, report, seconds, timed
from ghtide.query.database import connect
from ghtide.stores.lake.table import Lake

WORK = hours.WORK / "years"
QUERIES = {
    "count by type": "SELECT type, count(*) FROM events GROUP BY ALL ORDER BY ALL",
    "busiest repositories": (
        "SELECT repo, count(*) FROM events GROUP BY ALL ORDER BY 2 DESC, 1 LIMIT 10"
    ),
    "one week's actors": (
        "SELECT count(DISTINCT actor) FROM events "
        "WHERE created_at >= '2016-06-08' AND created_at < '2016-06-15'"
    ),
    "search commit messages": "SELECT count(*) FROM commits WHERE contains(message, 'Merge')",
}


def write_hour(samples, number, events):
    hour = hours.START + timedelta(hours=number)
    path = WORK / "hours" / f"{hour:%Y-%m-%d}-{hour.hour}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    random = Random(number)
    path.write_bytes(b"".join(hours.lines(random.sample(samples, events), random, hour, events)))
    return path


def timed_runs(samples, numbers, events, store):
    command = [*GHTIDE, "run", "--store", store, "--source"]
    return [seconds([*command, write_hour(samples, number, events)]) for number in numbers]


def hours_in(store):
    return ghtide.status(ghtide.Settings(store=store)).num_rows if store.exists() else 0


def median_time(db, query):
    return timed(lambda: db.execute(query).fetchall(), 7)


def compare_queries(store):
    snapshot = Lake.open(store).snapshot
    with connect(snapshot) as lake, duckdb.connect() as ideal:
        ideal.execute("SET TimeZone = 'UTC'")
        for view in ("events", "commits"):
            path = WORK / f"{view}.parquet"
            lake.execute(f"COPY (FROM {view} ORDER BY created_at) TO '{path}' (COMPRESSION zstd)")
            ideal.execute(f"CREATE VIEW {view} AS FROM '{path}'")
        report("files of events", f"{len(snapshot.files('events')):,}")
        for name, query in QUERIES.items():
            (mine, answer), (best, expected) = median_time(lake, query), median_time(ideal, query)
            if answer != expected:
                raise SystemExit(f"the answers to {name!r} differ")
            at_most(f"{name}: {mine * 1000:.0f} ms; packed {best * 1000:.0f} ms", mine / best, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8760)
    parser.add_argument("--events", type=int, default=1000)
    arguments = parser.parse_args()
    runs, events, samples = arguments.runs, arguments.events, hours.sample_events()
    logging.getLogger("ghtide").setLevel(logging.ERROR)
    store = WORK / f"lake-{runs}x{events}"
    for folder in WORK.glob("new-*"):
        shutil.rmtree(folder)

    print(f"\n{runs:,} hourly runs of {events:,} events", flush=True)
    for number in range(hours_in(store), runs):
        path = write_hour(samples, number, events)
        ghtide.run(ghtide.Settings(store=store, source=path))
        path.unlink()
    compare_queries(store)
    first = statistics.median(
        timed_runs(samples, [0], events, WORK / f"new-{n}")[0] for n in range(9)
    )
    done = hours_in(store)
    later = timed_runs(samples, range(done, done + 24), events, store)
    typical = statistics.median(later)
    at_most(
        f"one more run: {typical * 1000:.0f} ms; the first {first * 1000:.0f} ms",
        typical / first,
        1.5,
    )
    report(
        "mean and slowest of 24, with compaction",
        f"{statistics.mean(later) * 1000:.0f}; {max(later) * 1000:.0f} ms",
    )
    status = medians({"status": ([*GHTIDE, "status", "--store", store], None)}, 5)
    report("ghtide status", f"{status['status'] * 1000:.0f} ms")


if __name__ == "__main__":
    main()
