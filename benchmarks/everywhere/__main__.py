"""Times every feature through each interface at three sizes, and prints the tables."""

import argparse
import tempfile
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from benchmarks.hours import WORK
from benchmarks.measure import Cost, Feature

AREAS = ["ingest", "lake", "cloud", "enrich", "search", "rankings", "metrics", "feed"]
MOST_GROWTH = 12
"""Of time or memory, for ten times the input. The rest is the machine's noise."""


def rows(feature: Feature, steps: int) -> list[str]:
    costs = defaultdict(list)
    for size in feature.sizes[:steps]:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            for interface, cost in feature.measure(size, Path(folder).resolve()):
                costs[interface].append(cost)
    sizes = " / ".join(f"{size:,}" for size in feature.sizes[:steps])
    titles = [f"{feature.name} ({sizes} {feature.unit})"] + [""] * (len(costs) - 1)
    return [
        f"| {title} | {interface} | {' | '.join(map(cell, taken))} |{verdict(taken)}"
        for title, (interface, taken) in zip(titles, costs.items(), strict=True)
    ]


def cell(cost: Cost) -> str:
    time = f"{cost.seconds * 1000:.0f} ms" if cost.seconds < 1 else f"{cost.seconds:.1f} s"
    return f"{time}, {cost.megabytes:,.0f} MB"


def verdict(taken: list[Cost]) -> str:
    if len(taken) < 3:
        return ""
    _, usual, large = taken
    more_memory = large.megabytes / usual.megabytes if usual.megabytes else 0
    growth = max(large.seconds / usual.seconds, more_memory)
    return f" MISSED: it grew {growth:.0f} times" if growth > MOST_GROWTH else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--only", default="", help="features with this in their name")
    parser.add_argument("--sizes", type=int, choices=(1, 2, 3), default=3, help="the first so many")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    for area in arguments.areas:
        print(f"\n| {area.title()} | Through | Small | Usual | Ten times |\n|---|---|---|---|---|")
        for one in vars(import_module(f"{__package__}.{area}")).values():
            if isinstance(one, Feature) and arguments.only.lower() in one.name.lower():
                print(*rows(one, arguments.sizes), sep="\n", flush=True)


if __name__ == "__main__":
    main()
