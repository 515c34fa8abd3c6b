"""How often the geocoder answers, and agrees on the country, on a file of labelled locations.

The file has the columns `location` and `country_code`. A checksum of the text splits it into a part
to develop on and a part that is only ever counted.
"""

import argparse
import csv
from pathlib import Path
from zlib import crc32

from benchmarks.measure import report
from ghtide.rankings.places.reading import resolve_location


def measure(rows):
    answers = [(resolve_location(row["location"]), row["country_code"].upper()) for row in rows]
    labelled = [(place, label) for place, label in answers if label]
    both = [place.country_code == label for place, label in labelled if place]
    for label, share, target in (
        (f"answered, of all {len(rows):,}", sum(bool(p) for p, _ in answers) / len(rows), 0.93),
        (f"answered, of the {len(labelled):,} with a label", len(both) / len(labelled), 0.93),
        (f"agreeing, of those {len(both):,} answers", sum(both) / len(both), 0.975),
    ):
        report(label, f"{share:.1%}", f"at least {target:.1%}", share >= target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    with parser.parse_args().file.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for part, name in enumerate(("to develop on", "held out")):
        print(f"The part {name}")
        measure([row for row in rows if crc32(row["location"].lower().encode()) % 2 == part])


if __name__ == "__main__":
    main()
