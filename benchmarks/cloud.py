"""The cloud pipeline beside the usual way of writing one, on the same emulators."""

import argparse
import json
import statistics
import sys
import threading
import time
from pathlib import Path
from random import Random

import psutil

from benchmarks import hours
from benchmarks.measure import at_least, cpu_of_children, report, seconds
from devtools.emulators import emulators, lacking
from devtools.project import PROCESSOR, Project, as_row, hours_behind

USUAL = Path(__file__).parent / "peers/usual_cloud.py"
_WARM_UP = 5000
"""Rows that go both ways first, while Java compiles the emulators."""


def loaded(events):
    project = Project()
    made = hours.lines(hours.sample_events(), Random(1), hours.START, events)
    project.load(hours.START, (as_row(json.loads(line.splitlines()[0])) for line in made))
    return project


def wall_and_cpu(command, environment):
    """Wall and CPU seconds of a whole process."""
    before = cpu_of_children()
    taken = seconds([sys.executable, *command], env=environment)
    return taken, cpu_of_children() - before


def one_round(archive, ours):
    project = Project()
    environment = project.environment(
        GHTIDE_BIGQUERY_DATASET=archive.dataset, HOURS_BEHIND=hours_behind(hours.START)
    )
    if ours:
        commands = ["-m", "ghtide", "extract"], [PROCESSOR]
    else:
        commands = [USUAL, f"{archive.dataset}.{hours.START:%Y%m%d}"], [USUAL]
    (extracting, _), (processing, cpu) = (
        wall_and_cpu(command, environment) for command in commands
    )
    ids = sorted(one["id"] for one in project.documents(only=["id"]).values())
    project.erase_documents()
    return (extracting, processing, cpu), ids


def race(events, runs):
    archive, warm_up = loaded(events), loaded(_WARM_UP)
    figures, stored = {True: [], False: []}, []
    for ours in figures:
        one_round(warm_up, ours)
    for _ in range(runs):
        for ours in figures:
            taken, ids = one_round(archive, ours)
            figures[ours].append(taken)
            stored.append(ids)
    if not stored[0] or any(ids != stored[0] for ids in stored):
        raise SystemExit("the two ways stored different events")

    count = len(stored[0])
    print(f"\nBigQuery to Firestore: both store the same {count:,} events; median of {runs}")
    mine, usual = (
        [statistics.median(one) for one in zip(*figures[ours], strict=True)] for ours in figures
    )
    for name, (extracting, processing, cpu) in (("ghtide", mine), ("the usual way", usual)):
        rate = count / (extracting + processing)
        report(f"{name}: extract {extracting:.1f} s, process {processing:.1f} s", f"{rate:,.0f}/s")
        report(f"{name}: the processor's CPU", f"{cpu:.2f} s")
    at_least("events a second, end to end", sum(usual[:2]) / sum(mine[:2]), 8)
    at_least("less CPU in the processor", usual[2] / mine[2], 15)


def weigh_function(events):
    project = loaded(events)
    project.subscriber.delete_subscription(subscription=project.subscription)  # spares the emulator
    peak = 0
    with project.function(
        HOURS_BEHIND=hours_behind(hours.START), EVENT_TYPES="*", GHTIDE_PATIENCE=10
    ) as function:
        answers, server = [], psutil.Process(function.pid)
        call = threading.Thread(target=lambda: answers.append(function.call()))
        began = time.perf_counter()
        call.start()
        while call.is_alive():
            processes = server, *server.children(True)
            peak = max(peak, sum(one.memory_full_info().pss for one in processes))
            time.sleep(0.05)
        taken = time.perf_counter() - began
    if answers[0].json().get("published") != events:
        raise SystemExit(f"the function answered {answers[0].text}")
    print(f"\nThe function over HTTP, publishing all {events:,} events of an hour")
    report("time", f"{taken:.1f} s")
    report("memory, all its processes", f"{peak / 1e6:.0f} MB", "under 512 MB", peak < 512e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--events", type=int, default=100_000, help="rows in the hour that is raced"
    )
    parser.add_argument("--large-hour", type=int, default=250_000)
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    if reason := lacking():
        raise SystemExit(reason)
    if arguments.events:
        with emulators():
            race(arguments.events, arguments.runs)
    if arguments.large_hour:
        with emulators():  # anew, since the BigQuery stand-in never gives memory back
            weigh_function(arguments.large_hour)


if __name__ == "__main__":
    main()
