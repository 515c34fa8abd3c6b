"""Reads a stream's pages, and the other documents that its members are described in."""

from collections.abc import Iterator
from functools import cached_property, lru_cache, partial

from pyoxigraph import BlankNode, NamedNode, Quad, RdfFormat

from ghtide.errors import GhtideError, TransientError
from ghtide.feed.rdf.graph import Graph, Node, Term, term
from ghtide.feed.rdf.members import Extract, Extractor, Member
from ghtide.feed.remote.documents import MOST_STATEMENTS, format_of, statements
from ghtide.feed.remote.fetch import Answer, Downloads, Fetcher, Link

AT_ONCE = 8
_MOST_ROUNDS = 20


class RemotePage:
    """One fetched page of a stream, parsed."""

    def __init__(self, answer: Answer, quads: list[Quad]) -> None:
        self.answer, self.graph = answer, Graph(quads)

    @cached_property
    def node(self) -> NamedNode:
        return NamedNode(self.answer.url)

    @property
    def immutable(self) -> bool:
        return self.answer.immutable or self.graph.says(self.node, "ldes:immutable")

    def members(self, collection: Term) -> list[Node]:
        """The members that the page lists for a collection."""
        listed = dict.fromkeys(self.graph.values(collection, "tree:member"))
        return [member for member in listed if isinstance(member, NamedNode | BlankNode)]

    def views(self, collection: Term) -> list[Link]:
        """Links to the collection's root pages."""
        return self._links(self.graph.values(collection, "tree:view"))

    def relations(self) -> list[Link]:
        """Links to further pages: all of them, if the page calls itself by another URL."""
        relations = self.graph.values(self.node, "tree:relation")
        # Most pages are leaves, and a look at the bytes saves one at each statement.
        could_have = b"relation" in self.answer.body or format_of(self.answer) == RdfFormat.JSON_LD
        if not relations and could_have:
            relations = [quad.object for quad in self.graph.using(term("tree:relation"))]
        return self._links([to for one in relations for to in self.graph.values(one, "tree:node")])

    def _links(self, nodes: list[Term]) -> list[Link]:
        urls = dict.fromkeys(node.value for node in nodes if isinstance(node, NamedNode))
        return [self.answer.link_to(url) for url in urls]


def is_fetchable(node: NamedNode) -> bool:
    """Whether a node's IRI is a location, and not a mere name such as a URN."""
    return node.value.partition(":")[2].startswith("/")


class Reader:
    """Reads one remote stream, for at most `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.fetcher = Fetcher(seconds)
        self.downloads = Downloads(2 * AT_ONCE)
        self.get_shared = lru_cache(64)(self.fetcher.get)
        """For documents that many pages refer to."""

    def close(self) -> None:
        self.fetcher.close()
        self.downloads.close()

    def page(self, answer: Answer) -> RemotePage:
        """Parses a fetched page."""
        return RemotePage(answer, statements(answer, self.get_shared))

    def members(self, page: Answer, extractor: Extractor, wanted: list[Node]) -> Iterator[Member]:
        """Yields the wanted members that are whole, and then raises an error if any is not."""
        consulted: dict[Link, GhtideError | None] = {page.link_to(page.url): None}
        problem = None
        for _ in range(_MOST_ROUNDS):
            waiting, needed = [], set()
            for id in wanted:
                found = extractor.extract(id)
                if found.member.size and not found.lacking:
                    yield found.member
                    continue
                links = {n: page.link_to(n.value) for n in found.lacking if is_fetchable(n)}
                unread = {link for link in links.values() if link not in consulted}
                if unread:
                    waiting.append(id)
                    needed |= unread
                elif flaw := _flaw(found, links, consulted, extractor):
                    problem = problem or GhtideError(f"its member {id} {flaw}")
                else:
                    yield found.member
            if not waiting:
                break
            wanted = waiting
            extractor.add(self._consult(sorted(needed), consulted))
        else:
            problem = GhtideError(f"its member {wanted[0]} leads to ever more documents")
        if problem:
            raise problem

    def _consult(self, links: list[Link], outcomes: dict[Link, GhtideError | None]) -> list[Quad]:
        quads: list[Quad] = []
        for start in range(0, len(links), 4 * AT_ONCE):  # so that few bodies are held at once
            some = links[start : start + 4 * AT_ONCE]
            coming = {link: self.downloads.start(partial(self.get_shared, link)) for link in some}
            for link, answer in coming.items():
                try:
                    quads += statements(answer.result(), self.get_shared)
                    outcomes[link] = None
                except GhtideError as error:
                    outcomes[link] = error
                if len(quads) > MOST_STATEMENTS:
                    raise GhtideError("the documents that describe its members hold too much")
        return quads


def _flaw(
    found: Extract,
    links: dict[NamedNode, Link],
    consulted: dict[Link, GhtideError | None],
    extractor: Extractor,
) -> str | None:
    """Why the member cannot be stored yet. Once it is, it never changes."""
    for node, link in links.items():
        error = consulted[link]
        # A node that the page describes, and that has no document, merely departs from the shape.
        if error and (isinstance(error, TransientError) or not extractor.describes(node)):
            return f"needs {link.url}, which failed: {error}"
    return None if found.member.size else "is described nowhere"
