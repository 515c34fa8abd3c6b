"""A backfill on one and two Dask workers beside the local pool, and a ledger of 140,000 hours."""

import argparse
import os
import statistics
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import count

import psutil

import ghtide
from benchmarks import hours, whole_archive
from benchmarks.measure import GHTIDE, at_least, cpu_of_children, medians, report, seconds
from devtools.cluster import Cluster
from devtools.seaweed import BUCKET, seaweed
from ghtide.stores.lake.table import Lake

HOURS, EVENTS = 16, 150_000
SMALL_HOURS = 600
_DIGEST = "SELECT count(*), bit_xor(hash(key, payload)), (SELECT count(*) FROM commits) FROM events"


def one_core_workers(stack, variables, number):
    cluster = stack.enter_context(Cluster(variables))
    for core, worker in enumerate(cluster.add_workers(number)):
        for thread in psutil.Process(worker.pid).threads():
            os.sched_setaffinity(thread.id, {sorted(os.sched_getaffinity(0))[core]})
    return cluster


def cpu_of(processes):
    return sum(sum(psutil.Process(one.pid).cpu_times()[:2]) for one in processes)


class Race:
    def __init__(self, stack):
        variables = stack.enter_context(seaweed())
        os.environ.update(variables)
        self._numbers = count()
        self._folder = stack.enter_context(tempfile.TemporaryDirectory(dir=hours.WORK.resolve()))
        self.clusters = {n: one_core_workers(stack, variables, n) for n in (1, 2)}

    def run(self, source, workers, in_bucket, *flags):
        """Into a new lake, on so many of the cluster's workers, or with none on the local pool."""
        store = f"{f's3://{BUCKET}' if in_bucket else self._folder}/{next(self._numbers)}"
        if workers:
            flags += "--scheduler", self.clusters[workers].address
        return store, seconds([*GHTIDE, "run", "--source", source, "--store", store, *flags])

    def compare(self, source, in_bucket, runs):
        times, digests = defaultdict(list), set()
        for _ in range(runs):
            for workers in (1, 2, 0):
                store, taken = self.run(source, workers, in_bucket)
                times[workers].append(taken)
                if len(times[workers]) == 1:
                    digests.add(str(ghtide.sql(_DIGEST, ghtide.Settings(store=store)).to_pylist()))
        if len(digests) != 1:
            raise SystemExit(f"the lakes differ: {digests}")
        one, two, local = (statistics.median(times[workers]) for workers in (1, 2, 0))
        print(f"\nInto {'a bucket' if in_bucket else 'a shared folder'}: all three lakes agree")
        report("one worker; two; the local pool", f"{one:.1f}; {two:.1f}; {local:.1f} s")
        at_least("two workers against one", one / two, 1.7)
        at_least("two workers against the local pool", local / two, 0.85)

    def costs(self, source, *flags):
        """The lake, and the seconds of CPU of a worker, the scheduler and the client."""
        cluster = self.clusters[1]

        def used():
            return cpu_of(cluster.workers), cpu_of([cluster.scheduler]), cpu_of_children()

        before = used()
        store, _ = self.run(source, 1, True, *flags)
        return store, *(after - earlier for after, earlier in zip(used(), before, strict=True))


def unit_costs(race, source, small):
    print("\nWhat an estimate rests on")
    gigabytes = sum(path.stat().st_size for path in source.iterdir()) / 1e9
    store, worker, _, _ = race.costs(source)
    stored = sum(file.size for file in Lake.open(store).snapshot.all_files) / 1e9
    report("a worker's CPU for a GB of gzip, keeping all", f"{worker / gigabytes:.1f} s")
    report("stored for a GB of gzip", f"{stored / gigabytes:.2f} GB")
    _, worker, _, _ = race.costs(source, "--repo", hours.OWNER)
    report("a worker's CPU for a GB of gzip, keeping one owner", f"{worker / gigabytes:.1f} s")
    _, *spent = race.costs(small)
    each = "; ".join(f"{1000 * one / SMALL_HOURS:.1f}" for one in spent)
    report("CPU for a tiny hour: worker; scheduler; client", f"{each} ms")


def whole_ledger(runs):
    store = whole_archive.build(140_000)
    files, read = len(Lake.open(store).snapshot.all_files), len(whole_archive.hours(140_000))
    print(f"\nThe whole archive: {read:,} hours, and a log of {files:,} files")
    planning = [*GHTIDE, "run", "--dry-run", "--source", whole_archive.SITE, "--from", "2011-02-12"]
    commands = {
        "planning, with nothing read": [*planning, "--store", hours.WORK / "no-lake"],
        "planning, with all read": [*planning, "--store", store],
        "status": [*GHTIDE, "status", "--store", store],
        "status as JSON": [*GHTIDE, "status", "--store", store, "--format", "json"],
    }
    contenders = {name: (command, None) for name, command in commands.items()}
    for name, taken in medians(contenders, runs).items():
        report(name, f"{taken:.2f} s", "under 2 s", taken < 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2)
    runs = parser.parse_args().runs
    source, small = hours.build("mixed", HOURS, EVENTS, 7), hours.build("mixed", SMALL_HOURS, 50, 7)
    whole_ledger(5)
    print(f"\n{HOURS} hours of {EVENTS:,} events, keeping all; median of {runs}")
    with ExitStack() as stack:
        race = Race(stack)
        for workers in race.clusters:  # a worker's first task imports ghtide
            race.run(hours.build("mixed", 8, 50, 7), workers, True)
        for in_bucket in (True, False):
            race.compare(source, in_bucket, runs)
        unit_costs(race, source, small)


if __name__ == "__main__":
    main()
