"""Writes the lake's events as a Linked Data Event Stream, with an Atom feed and an index page."""

import logging
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from msgspec.structs import replace
from pyoxigraph import Literal, NamedNode

from ghtide.config import Settings
from ghtide.events.filter import Filter
from ghtide.events.releases import release_key
from ghtide.feed.activities import POSITION, Activity, describe, iri_of, is_by
from ghtide.feed.bookmark import Bookmark, events_after, private_keys_after
from ghtide.feed.pages.folder import SIGNATURE, Folder, open_folder
from ghtide.feed.pages.layout import Layout
from ghtide.feed.pages.state import LAKE, KnownMembers, kept_feed, next_feed
from ghtide.feed.pages.writer import Writer
from ghtide.feed.rdf.graph import time_literal
from ghtide.query.selection import selected, warnings
from ghtide.stores.lake import metadata
from ghtide.stores.lake.reader import reading
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.table import Lake
from ghtide.wording import counted, printable, some

log = logging.getLogger(__name__)

_ENTRIES = 100
_RELEASES = 500
_TICK = timedelta(milliseconds=1)
_NEVER = datetime(1970, 1, 1, tzinfo=UTC)

_COLLECTION = "<root.ttl#stream>"

_templates = Environment(
    loader=PackageLoader("ghtide.feed"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters["time"] = lambda time: time_literal(time).value


class Publication(msgspec.Struct, frozen=True):
    """What one `publish` did to a feed."""

    added: int
    removed: int
    """The events of forgotten people that were removed."""
    members: int
    """How many events the feed now holds."""
    private: int = 0
    """Private events that an earlier version had published, and that were removed."""

    def describe(self) -> str:
        """Returns the line that `ghtide publish` prints."""
        removed = f", {self.removed:,} of forgotten people removed" if self.removed else ""
        if self.private:
            removed += f", {counted(self.private, 'private event')} removed"
        return f"{counted(self.added, 'new event')} published{removed}, {self.members:,} in all"


class _Published(msgspec.Struct, frozen=True):
    """What a feed's folder remembers between runs of `publish`."""

    id: str
    """The Atom feed's id."""
    title: str | None = None
    """The title that the user chose, if any."""
    bookmark: Bookmark = Bookmark()
    position: datetime = _NEVER
    """The position of the last member."""
    inherited_until: datetime = _NEVER
    """Up to here, members came from another or a since restored lake, and may come again."""
    unscreened_until: datetime | None = None
    """Up to here, members may be private events. The first release left it `None`: all may."""
    newest: list[Activity] = []
    releases: list[str] = []
    """The last releases, by the key that GitHub's event and a polled one have in common."""


def publish(
    folder: str | Path,
    settings: Settings,
    layout: Layout | None = None,
    title: str | None = None,
    *,
    recheck: bool = False,
) -> Publication:
    """Adds the selected public events that the folder lacks, and removes forgotten people's.

    `recheck` is for a lake that has dropped what was published, and so cannot tell what is new.
    """
    checked, lake = (layout or Layout()).checked(), Lake.open(settings.store)

    def read(snapshot: Snapshot) -> Publication:
        event_filter = selected(settings, snapshot, public=True)
        with open_folder(folder) as opened:
            publisher = _Publisher(opened, checked, snapshot, event_filter)
            removed, private = publisher.remove_forgotten(), publisher.remove_private()
            added = publisher.add_events(recheck)
            members = publisher.commit(title)
        for warning in warnings(snapshot, event_filter, "events"):
            log.warning("%s", warning)
        return Publication(added, removed, members, private)

    publication = reading(lake, read)
    log.info("%s", publication.describe())
    return publication


class _Publisher:
    def __init__(
        self, folder: Folder, layout: Layout, snapshot: Snapshot, event_filter: Filter
    ) -> None:
        self._folder, self._snapshot, self._event_filter = folder, snapshot, event_filter
        kept = kept_feed(folder, LAKE)
        self._before = folder.require("published", _Published) if kept else _Published(uuid4().urn)
        feed = next_feed(kept, LAKE, layout, str(POSITION))
        self._base_url = feed.layout.base_url
        self._writer = Writer(folder, feed, _COLLECTION, rising=POSITION)
        last = self._before.bookmark
        changes = last.changes_in(snapshot)
        self._published_batch = last.published_batch(changes, event_filter)
        self._is_other_lake = changes is None
        self._bookmark = Bookmark.at_end_of(snapshot, event_filter)
        if self._is_other_lake:
            self._before = replace(self._before, inherited_until=self._before.position)
        self._position, self._newest = self._before.position, deque(self._before.newest, _ENTRIES)
        self._releases = deque(self._before.releases, _RELEASES)
        self._forgotten = metadata.read_forgotten(snapshot)

    def remove_forgotten(self) -> int:
        """Removes the members that are by people who were forgotten since the last time."""
        people = self._forgotten
        if not people or self._before.bookmark.people == self._bookmark.people:
            return 0
        self._newest = deque((one for one in self._newest if not one.is_by(people)), _ENTRIES)
        return self._writer.remove(lambda member: is_by(member, people))

    def remove_private(self) -> int:
        """Removes the members that the lake shows to be private events."""
        batch, until = self._published_batch, self._before.unscreened_until
        if until is None:
            batch, until = 0, self._before.position
            self._before = replace(self._before, unscreened_until=until)
        ids = set(map(iri_of, private_keys_after(batch, self._snapshot, until)))
        if not ids:
            return 0
        kept = (one for one in self._newest if NamedNode(one.id) not in ids)
        self._newest = deque(kept, _ENTRIES)
        return self._writer.remove(lambda member: member.id in ids)

    def add_events(self, recheck: bool) -> int:
        """Adds the new events. A late one is placed after all others, where clients find it."""
        batch, before = 0 if recheck else self._published_batch, self._writer.members
        # Past the bookmark, the lake repeats only what it never had, or what retention dropped.
        lacked = max(self._before.inherited_until, metadata.retained_from(self._snapshot) or _NEVER)
        maybe_known = min(self._position, lacked) if batch else self._position
        known, earliest = KnownMembers(self._folder), self._position + _TICK
        for event in events_after(batch, self._snapshot, self._event_filter):
            if event.created_at <= maybe_known and not known.lacking([iri_of(event.key)]):
                continue
            release = release_key(event)
            if release:
                # Only the lake that had the polled copy of a release keeps GitHub's own out.
                if (recheck or self._is_other_lake) and release in self._before.releases:
                    continue
                self._releases.append(release)
            self._position = max(event.created_at, earliest)
            member, activity = describe(event, self._position)
            self._writer.add(member)
            self._newest.append(activity)
        return self._writer.members - before

    def commit(self, title: str | None) -> int:
        """Writes the pages and the bookmark at once, and returns the number of members."""
        chosen = printable(title) if title else self._before.title
        repos = sorted(self._forgotten.mask(self._event_filter).repos)
        shown = chosen or (f"GitHub events in {some(repos)}" if repos else "GitHub events")
        self._writer.save(_stream_description(shown))
        _write_site(
            self._folder,
            list(reversed(self._newest)),
            id=self._before.id,
            title=shown,
            members=self._writer.members,
            updated=self._position,
            base_url=self._base_url,
        )
        if self._folder.has_changes():  # a bookmark alone is no reason to change a byte
            after = replace(
                self._before,
                title=chosen,
                bookmark=self._bookmark,
                position=self._position,
                newest=list(self._newest),
                releases=list(self._releases),
            )
            self._folder.store("published", after)
            self._folder.commit()
        return self._writer.members


def _stream_description(title: str) -> str:
    """The Turtle that describes a published lake's stream in its root page."""
    return _templates.get_template("stream.ttl").render(title=Literal(title))


def _write_site(
    folder: Folder,
    newest_first: Sequence[Activity],
    *,
    id: str,
    title: str,
    members: int,
    updated: datetime,
    base_url: str | None,
) -> None:
    """Writes atom.xml and index.html, unless files of someone else have those names."""
    for name in ("atom.xml", "index.html"):
        if not folder.is_free(name):
            log.warning("leaving %s as it is, since ghtide did not write it", folder.root / name)
            continue
        text = _templates.get_template(name).render(
            signature=SIGNATURE,
            id=id,
            title=title,
            count=counted(members, "event"),
            updated=updated,
            base_url=base_url or "",
            activities=newest_first,
        )
        folder.write(name, text)
