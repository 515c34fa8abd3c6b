"""The pages that are being filled. Pages come in numbered series, and only the last is open."""

from bisect import bisect_left

from ghtide.feed.pages.folder import Folder
from ghtide.feed.pages.page import Page, link_to
from ghtide.feed.rdf.members import Member

_MOST_HELD = 50_000
_PAGE_WEIGHT = 5


class OpenPages:
    def __init__(self, folder: Folder, collection: str) -> None:
        self._folder, self._collection = folder, collection
        self._last: dict[str, Page] = {}
        self._weight = 0
        """About how many statements are in memory."""

    def last(self, series: str) -> Page | None:
        if (page := self._last.get(series)) is None and (page := self._find_last(series)):
            self._hold(series, page)
        return page

    def begin(self, series: str, suffix: str, before: Page | None) -> Page:
        """The page after `before`, which hands on its number if it is still empty."""
        number = 0
        if before:
            number = int(before.stem.removeprefix(series)) + bool(before.members or before.links)
        return self._hold(series, Page(self._folder, f"{series}{number}{suffix}"))

    def close(self, page: Page, following: Page | None = None, *conditions: str) -> None:
        if not page.closed:
            if following:
                page.link(link_to(following.name, conditions))
            page.closed = True
            page.save(self._collection)

    def count(self, placed: Member) -> None:
        """Keeps memory flat. No page that was handed out may be used after this."""
        self._weight += placed.size
        if self._weight > _MOST_HELD:
            self.put_away()

    def put_away(self) -> None:
        for page in self._last.values():
            if page.changed:
                page.save(self._collection)
        self._last, self._weight = {}, 0

    def _hold(self, series: str, page: Page) -> Page:
        self._last[series] = page
        # A closed page is never parsed, and its text is about a tenth as large.
        self._weight += _PAGE_WEIGHT + (page.weight // 10 if page.closed else page.weight)
        return page

    def _find_last(self, series: str) -> Page | None:
        def is_beyond(number: int) -> bool:
            return self._find(f"{series}{number}") is None

        if (first := self._find(f"{series}0")) is None or not first.closed:
            return first
        bound = 1
        while not is_beyond(bound):
            bound *= 2
        length = bisect_left(range(bound), True, bound // 2, key=is_beyond)
        return self._find(f"{series}{length - 1}")

    def _find(self, stem: str) -> Page | None:
        """Of two pages that differ only in their format, the one that took over from the other."""
        page = Page.find(self._folder, stem + ".ttl")
        if page and (page.members or not page.closed):
            return page
        return Page.find(self._folder, stem + ".trig") or page
