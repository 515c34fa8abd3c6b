"""Adds members to a folder's tree of pages.

With `basic` the pages form a list. One gets its link to the next, empty page at the moment that it
is full, so it never has to change again. With the other strategies the root links to every page.
Lists side by side would need fewer links, but ldes-client 0.3 can stop before their ends.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace
from pyoxigraph import NamedNode

from ghtide.feed.pages.backlog import Backlog
from ghtide.feed.pages.folder import ROOT, Folder
from ghtide.feed.pages.layout import PAGE_SIZE
from ghtide.feed.pages.page import Page, link_to, suffix_for, target_of
from ghtide.feed.pages.shelf import OpenPages
from ghtide.feed.pages.state import Feed
from ghtide.feed.pages.strategies import Bucket, Strategy, condition
from ghtide.feed.rdf.members import Member

_BASIC, _INDEX = "", "index-"
"""The two series that are lists. The index has the links that the root has no room for."""
_MOST_LINKS = 1000
_HEAVIEST_PAGE = 200_000
"""In statements."""


class Writer:
    def __init__(
        self, folder: Folder, feed: Feed, collection: str, rising: NamedNode | None = None
    ) -> None:
        """`collection` is in Turtle. `rising` is a property whose values come in order."""
        self._folder, self._feed, self._collection, self._rising = folder, feed, collection, rising
        self._root = Page.find(folder, ROOT) or Page(folder, ROOT)
        self._shelf, self._backlog = OpenPages(folder, collection), Backlog()
        self._page_size = feed.layout.page_size or PAGE_SIZE
        self.members = feed.members
        self._strategy = None if feed.layout.strategy == "basic" else Strategy(feed.layout)
        if not self._strategy:
            self._end_of(_BASIC)

    def add(self, member: Member) -> None:
        if self._strategy:
            self._backlog.add(self._strategy.key_of(member), member)
        else:
            self._add_to_list(member)
        self.members += 1

    def remove(self, keys_to_drop: Callable[[Member], bool]) -> int:
        """The one change that full pages undergo. It comes before any member is added."""
        self._shelf.put_away()
        before, emptied, indexes = self.members, set(), [self._root]
        for name in self._folder.page_names():
            if name != ROOT and (page := Page.find(self._folder, name)):
                self.members -= page.drop(keys_to_drop)
                if page.changed:
                    page.save(self._collection)
                    emptied.update([] if page.members else [name])
                if name.startswith(_INDEX):
                    indexes.append(page)
        for index in indexes:  # a condition would go on telling whose the page was
            targets = zip(index.links, map(target_of, index.links), strict=True)
            index.links = [link_to(name) if name in emptied else link for link, name in targets]
            if index is not self._root:
                index.save(self._collection)
        return before - self.members

    def save(self, description: str) -> None:
        """Drafts all changes. `description` is what the root says of the collection, in Turtle."""
        if self._strategy:
            for key, member in self._backlog.drain():
                self._add_to_bucket(member, self._strategy.buckets_for(key))
                self._shelf.count(member)
        self._shelf.put_away()
        if base_url := self._feed.layout.base_url:
            description += f"<> dcat:accessURL <{base_url}{ROOT}> .\n"
        self._root.save(self._collection, description)
        self._folder.store("feed", replace(self._feed, members=self.members))

    def _add_to_list(self, member: Member) -> None:
        shelf, page = self._shelf, self._end_of(_BASIC)
        if not page.take(member):
            following = shelf.begin(_BASIC, suffix_for(member), page)
            shelf.close(page, following)
            (page := following).take(member)
        if self._is_full(page):
            not_earlier = (
                condition("GreaterThanOrEqualTo", str(self._rising), quad.object)
                for quad in member.quads
                if quad.predicate == self._rising
            )
            shelf.close(page, shelf.begin(_BASIC, page.suffix, page), *not_earlier)

    def _add_to_bucket(self, member: Member, buckets: Iterable[Bucket]) -> None:
        """The first bucket with room takes it, or else the last gets another page."""
        for bucket in buckets:
            page = self._shelf.last(bucket.series)
            if page is None:
                break
            if page.take(member):
                if self._is_full(page):
                    self._shelf.close(page)
                return
        if page:
            self._shelf.close(page)
        page = self._shelf.begin(bucket.series, suffix_for(member), page)
        page.take(member)
        self._announce(link_to(page.name, bucket.conditions))
        if self._is_full(page):
            self._shelf.close(page)

    def _is_full(self, page: Page) -> bool:
        return len(page.members) >= self._page_size or page.weight >= _HEAVIEST_PAGE

    def _announce(self, link: str) -> None:
        if len(self._root.links) < _MOST_LINKS:
            self._root.link(link)
            return
        index = self._end_of(_INDEX)
        index.link(link)
        if len(index.links) >= _MOST_LINKS:
            self._shelf.close(index, self._shelf.begin(_INDEX, ".ttl", index))

    def _end_of(self, series: str) -> Page:
        """A list's open page."""
        if (page := self._shelf.last(series)) is None:
            page = self._shelf.begin(series, ".ttl", None)
            if (link := link_to(page.name)) in self._root.links:
                raise self._folder.damage(page.name, "it is missing")
            self._root.link(link)
        if page.closed:
            raise self._folder.damage(target_of(page.links[-1]), "it is missing")
        return page
