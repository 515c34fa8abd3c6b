"""Finds the stream behind an entry point, and keeps what is said about it."""

import logging
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec
from pyoxigraph import NamedNode, Quad

from ghtide.errors import GhtideError, TransientError, UsageError
from ghtide.feed.rdf.graph import SUBSET, Graph, Labels, Term, from_turtle, term, to_turtle
from ghtide.feed.remote.fetch import Link
from ghtide.feed.remote.reader import Reader, RemotePage, is_fetchable
from ghtide.wording import some

log = logging.getLogger(__name__)

PAGING = (term("tree:member"), term("tree:view"), SUBSET)
_KINDS = (term("ldes:EventStream"), term("tree:Collection"))
_MOST_HOPS = 10


class Stream(msgspec.Struct):
    """A remote stream's identity and metadata, as the mirror stores them."""

    iri: str
    said: dict[str, str] = {}
    """The metadata in each document that has some, as Turtle, by URL."""

    @property
    def collection(self) -> NamedNode:
        return NamedNode(self.iri)

    def metadata(self) -> Graph:
        """The stream's merged metadata. Where documents repeat a property, the first wins."""
        merged, taken = Graph(), set()
        for text in self.said.values():
            quads = from_turtle(text, rename_blank_nodes=True)
            merged.add(quad for quad in quads if (quad.subject, quad.predicate) not in taken)
            taken |= {(quad.subject, quad.predicate) for quad in quads}
        return Graph(_reachable(merged, self.collection))

    def note(self, page: RemotePage, about: Term | None = None) -> bool:
        """Takes in a document's metadata, and says whether that is news."""
        text = to_turtle(_reachable(page.graph, about or self.collection))
        before = self.said.get(page.answer.url)
        if before is not None and (not text or _gist(before) == _gist(text)):
            return False
        self.said[page.answer.url] = text
        return True

    def fetch_shape(self, reader: Reader, named_in: RemotePage) -> bool:
        """Copies a shape that has a document of its own, and says whether that is news."""
        metadata = self.metadata()
        shape = metadata.value(self.collection, "tree:shape")
        if not isinstance(shape, NamedNode) or metadata.about(shape) or not is_fetchable(shape):
            return False
        link = named_in.answer.link_to(shape.value)
        document = None if link.url in self.said else _optional(reader, link, "the shape")
        return document is not None and self.note(document, about=shape)


def discover(entry: str, reader: Reader) -> tuple[Stream, dict[Link, RemotePage]]:
    """Finds the stream behind a URL. Returns it with the pages that were read on the way."""
    pages: dict[Link, RemotePage] = {}
    link = Link(entry.partition("#")[0])
    while True:
        page = pages[link] = _read(reader, link)
        if collection := _collection_in(page, entry):
            break
        onward = [one for one in page.relations() if one not in pages]
        if not onward or len(pages) > _MOST_HOPS:
            raise GhtideError(f"{entry} names no tree:Collection or ldes:EventStream")
        link = onward[0]

    describing = [page]
    home = page.answer.link_to(collection.value)
    nearby = urlsplit(home.url).netloc == urlsplit(page.answer.url).netloc
    is_lost = nearby and not page.views(collection) and not _among(home, pages)
    if is_lost and (overview := _optional(reader, home, "the stream's own page")):
        describing.append(pages.setdefault(home, overview))
    views = [view for one in describing for view in one.views(collection)]
    if views and not _among(views[0], pages):
        describing.append(pages.setdefault(views[0], _read(reader, views[0])))

    stream = Stream(collection.value)
    for one in describing:
        stream.note(one)
        stream.fetch_shape(reader, one)
    return stream, pages


def _among(link: Link, pages: dict[Link, RemotePage]) -> bool:
    return any(link.url in (asked.url, page.answer.url) for asked, page in pages.items())


def _read(reader: Reader, link: Link) -> RemotePage:
    try:
        return reader.page(reader.fetcher.get(link))
    except GhtideError as error:
        raise type(error)(f"{link.url} failed: {error}") from None


def _optional(reader: Reader, link: Link, role: str) -> RemotePage | None:
    """Members are stored for good, so we go on without a document only if waiting cannot help."""
    try:
        return _read(reader, link)
    except TransientError:
        raise
    except GhtideError as error:
        log.warning("going on without %s: %s", role, error)
        return None


def _collection_in(page: RemotePage, entry: str) -> NamedNode | None:
    """LDES goes by `tree:view`. Older streams say `void:subset`, which is said of pages too."""
    of_tree = page.graph.using(term("tree:member"), term("tree:view"))
    subsets = page.graph.using(SUBSET)
    clues: list[Iterable[Term]] = [
        (quad.subject for quad in of_tree if str(quad.subject) == f"<{entry}>"),
        (quad.subject for quad in of_tree if quad.object == page.node),
        (quad.subject for quad in subsets if quad.object == page.node),
        (quad.subject for quad in of_tree),
        (quad.subject for quad in subsets if str(quad.subject) == f"<{entry}>"),
        (quad.subject for quad in page.graph.using(term("rdf:type")) if quad.object in _KINDS),
    ]
    for clue in clues:
        found = sorted({node.value for node in clue if isinstance(node, NamedNode)})
        if len(found) > 1:
            raise UsageError(f"{entry} names several streams; give one of {some(found)}")
        if found:
            return NamedNode(found[0])
    return None


def _reachable(graph: Graph, start: Term) -> list[Quad]:
    """All that the graph says from one node on, but nothing of pages and members."""
    paging = graph.using(*PAGING) + graph.using(term("tree:relation"))
    passed = {start} | {node for quad in paging for node in (quad.subject, quad.object)}
    left_out = {*PAGING, term("tree:relation"), term("ldes:immutable")}
    quads = [quad for quad in graph.about(start) if quad.predicate not in left_out]
    for quad in quads:
        if quad.object not in passed:
            passed.add(quad.object)
            quads += graph.about(quad.object)
    labels = Labels(str(start))
    triples = (Quad(quad.subject, quad.predicate, quad.object) for quad in quads)
    return list(dict.fromkeys(map(labels.apply, triples)))


def _gist(turtle: str) -> list[str]:
    """Some servers give the same statements in another order each time."""
    return sorted(re.sub(r"_:\w+", "[]", str(quad)) for quad in from_turtle(turtle))
