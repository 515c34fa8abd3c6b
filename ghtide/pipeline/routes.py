"""An event can come from the archive and from the API. Whichever is second, it counts once."""

from functools import partial

from msgspec.structs import replace

from ghtide.events.releases import release_key
from ghtide.events.times import HOUR
from ghtide.stores.lake import outcomes
from ghtide.stores.lake.files import DataFile, read_columns
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.outcomes import Outcome
from ghtide.stores.lake.rows import events_of_types, revise
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.staging import Part
from ghtide.stores.lake.writer import Writer

FEED = "feed"
"""The unit of a poll."""


def without_settled(writer: Writer, load: Load, settled: list[str]) -> tuple[Load, list[Outcome]]:
    """The load less the events that had one of these outcomes before, and less releases' twins.

    It also gives the polled events that the archive turns out to have.
    """
    parts, archived, kept = [], [], load.receipt.kept
    for part in load.parts:
        keys_to_drop, twins, found = writer.retrying(partial(_compare, writer, load, part, settled))
        parts += revise(writer.folder, part, keys_to_drop | twins, part.events.last_batch)
        archived += found
        kept -= len(keys_to_drop)
    return replace(load, parts=parts, receipt=replace(load.receipt, kept=kept)), archived


def _compare(
    writer: Writer, load: Load, part: Part, settled: list[str]
) -> tuple[set[str], set[str], list[Outcome]]:
    snapshot, is_poll = writer.lake.snapshot, load.receipt.unit == FEED
    files = _near(part.events, snapshot.files("outcomes"))
    if not (files or is_poll):
        return set(), set(), []

    rows = read_columns(snapshot.root, part.events, ["key", "created_at"])
    keys, made_for = rows["key"].to_pylist(), _releases(snapshot, [part.events])
    known = outcomes.read_outcomes(snapshot.root, files, [*keys, *made_for.values()])
    polled, unwanted = known[outcomes.POLLED], set().union(*(known[one] for one in settled))
    # GitHub's event for a release that was polled, and the other way round.
    twins = {key for key, made in made_for.items() if made != key and made in polled | unwanted}
    if made := {key for key in made_for if key == made_for[key]}:
        stored = _releases(snapshot, _near(part.events, snapshot.files("events")))
        twins |= made.intersection(stored.values())

    news = set() if is_poll else polled - known[outcomes.ALSO_ARCHIVED]
    archived = [
        Outcome(key, rows["created_at"][index].as_py(), outcomes.ALSO_ARCHIVED)
        for index, key in enumerate(keys)
        if key in news
    ]
    return unwanted.intersection(keys), twins, archived


def _near(events: DataFile, files: list[DataFile]) -> list[DataFile]:
    """A release's event can be a little later than the release says that it was published."""
    return [f for f in files if f.first <= events.last + HOUR and events.first - HOUR <= f.last]


def _releases(snapshot: Snapshot, files: list[DataFile]) -> dict[str, str]:
    """By the key of each event that announces a release, the key of the one made for it."""
    events = (e for f in files for e in events_of_types(snapshot.root, f, "ReleaseEvent".__eq__))
    return {event.key: made for event in events if (made := release_key(event))}
