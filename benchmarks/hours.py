"""Builds large archive hours out of real events, with new ids, times and names."""

import gzip
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from random import Random

import msgspec
from isal import igzip

START = datetime(2016, 6, 1, tzinfo=UTC)
TIMELINE_START = datetime(2013, 6, 1, tzinfo=UTC)
OWNER = "google"
SAMPLES = Path(os.environ.get("GHTIDE_SAMPLES", "../shared/data"))
WORK = Path("build/bench")
_REPEATED = 0.0005  # the share of events that come twice


def sample_events(patterns=("archive/201[5-9]-*.gz", "api-events/*.gz")) -> list[bytes]:
    files = sorted(file for pattern in patterns for file in SAMPLES.glob(pattern))
    if not files:
        raise SystemExit(
            f"no sample events match {' or '.join(patterns)} in {SAMPLES}: save a few GH Archive "
            "hours in DIR/archive and set GHTIDE_SAMPLES=DIR"
        )
    return [line for file in files for line in gzip.open(file) if line.strip()]


def _timeline_events() -> list[bytes]:
    """They have no id, so of those that only their time tells apart, one is taken."""
    distinct = {}
    for line in sample_events(["archive/201[2-4]-*.gz"]):
        event = msgspec.json.decode(line)
        if isinstance(event.get("actor"), str):
            distinct[event["actor"], event["type"], event.get("repository", {}).get("name")] = line
    return list(distinct.values())


_SHAPES = {
    "large": lambda: [line for line in sample_events() if len(line) > 20_000],
    "pushes": lambda: [line for line in sample_events() if b'"type":"PushEvent"' in line[:60]],
    "timeline": _timeline_events,
}


def file_name(hour: datetime) -> str:
    return f"{hour:%Y-%m-%d}-{hour.hour}.json.gz"


def build(name: str, hours: int, events: int, seed: int = 1) -> Path:
    """A folder of hours, built once and kept. A name in `_SHAPES` picks that kind of event."""
    folder = WORK / f"{name}-{hours}x{events}-seed{seed}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        samples, random = _SHAPES.get(name, sample_events)(), Random(seed)
        for number in range(hours):
            hour = (TIMELINE_START if name == "timeline" else START) + timedelta(hours=number)
            with gzip.open(draft / file_name(hour), "wb", 6) as file:
                file.writelines(lines(samples, random, hour, events))
        draft.rename(folder)
    return folder


def lines(samples, random, hour, events):
    for number in range(events):
        turn, place = divmod(number, len(samples))
        if place == 0:
            random.shuffle(samples)
        event = msgspec.json.decode(samples[place])
        time = hour + timedelta(seconds=number * 3600 // events)
        event["created_at"] = f"{time:%Y-%m-%dT%H:%M:%SZ}"
        # Each turn through the samples has its own people and repositories, as a busier hour has.
        if "id" in event:
            event["id"] = f"{int(hour.timestamp()) // 3600}{number:07}"
            for part, field in (("actor", "login"), ("repo", "name")):
                if field in event[part]:
                    event[part][field] = event[part][field].replace("[bot]", "") + f"-{turn}"
                    event[part]["id"] += turn * 10**10
        else:
            event["actor"] += f"-{turn}"
        line = msgspec.json.encode(event) + b"\n"
        yield line * (2 if random.random() < _REPEATED else 1)


def events_in(folder: Path) -> Iterator[dict]:
    """Each distinct line, parsed without ghtide."""
    for file in sorted(folder.glob("*.json.gz")):
        with igzip.open(file) as content:
            yield from (msgspec.json.decode(line) for line, _ in groupby(content))


def count(folder: Path, label: str, wanted: Callable[[dict], object] = bool) -> int:
    """How many events are wanted, by a plain loop whose answer is kept under the label."""
    if not (kept := folder.with_name(f"{folder.name}-{label}.count")).exists():
        kept.write_text(str(sum(bool(wanted(event)) for event in events_in(folder))))
    return int(kept.read_text())
