"""What a feed's folder records about itself."""

import msgspec

from ghtide.errors import UsageError
from ghtide.feed.pages.folder import ROOT, STATE, Folder
from ghtide.feed.pages.layout import Layout

FORMAT_VERSION = 1
"""The format of the pages, and of everything in the folder's state."""
LAKE = "lake"


class Feed(msgspec.Struct, frozen=True):
    """Where a feed's members come from, how they are paged, and how many there are."""

    source: str
    """A URL, or `LAKE`."""
    layout: Layout
    members: int = 0
    format: int = FORMAT_VERSION


class _Version(msgspec.Struct):
    format: int


def kept_feed(folder: Folder, source: str) -> Feed | None:
    """Returns the feed that a folder holds, if any. It must come from the same source."""
    version = folder.load("feed", _Version)
    if version and version.format > FORMAT_VERSION:
        raise UsageError(
            f"the feed in {folder.root} has format {version.format} and this ghtide reads up to "
            f"{FORMAT_VERSION}; upgrade ghtide"
        )
    feed = folder.load("feed", Feed)
    if bool(feed) != bool(folder.read(ROOT)):
        raise folder.damage(ROOT if feed else f"{STATE}/feed.json", "it is missing")
    if feed and feed.source != source:
        holds = "a lake's events" if feed.source == LAKE else f"a mirror of {feed.source}"
        raise UsageError(f"{folder.root} holds {holds}; give another folder")
    return feed


def next_feed(kept: Feed | None, source: str, layout: Layout, timestamp_path: str | None) -> Feed:
    """Returns the feed to write next, with the asked layout laid over the one that it has."""
    if kept is None:
        return Feed(source, layout.over(None, timestamp_path))
    return Feed(source, layout.over(kept.layout, timestamp_path), kept.members)
