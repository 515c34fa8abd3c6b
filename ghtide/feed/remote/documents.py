"""Parses a remote document as RDF."""

from codecs import BOM_UTF8
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import urljoin, urlsplit

import msgspec
from pyoxigraph import Quad, RdfFormat, parse

from ghtide.errors import GhtideError
from ghtide.feed.rdf.graph import to_lines
from ghtide.feed.remote.fetch import JSON_LD, MOST_BYTES, Answer, Link
from ghtide.io.http import linked

MOST_STATEMENTS = 2_000_000
_MOST_SPELLED_OUT = 10 * MOST_BYTES
_DEEPEST_CONTEXT = 10

# TriG includes Turtle, and N-Quads N-Triples, so it does no harm if a server mixes them up.
_FORMATS = {
    RdfFormat.TRIG: ("application/trig", "application/x-trig", "text/turtle", ".trig", ".ttl"),
    RdfFormat.N_QUADS: ("application/n-quads", "application/n-triples", ".nq", ".nt"),
    RdfFormat.JSON_LD: (JSON_LD, "application/json", ".jsonld", ".json"),
}
_BY_NAME = {name: format for format, names in _FORMATS.items() for name in names}


def format_of(answer: Answer) -> RdfFormat:
    """A document's RDF format, from its media type or else its suffix."""
    suffix = "." + urlsplit(answer.url).path.rpartition(".")[2].lower()
    return _BY_NAME.get(answer.media_type) or _BY_NAME.get(suffix, RdfFormat.TRIG)


def statements(answer: Answer, fetch: Callable[[Link], Answer]) -> list[Quad]:
    """Parses a document into statements. `fetch` gets JSON-LD contexts."""
    if answer.status == 410:
        return []
    format, body = format_of(answer), answer.body.removeprefix(BOM_UTF8)
    try:
        if format == RdfFormat.JSON_LD:
            body = with_contexts(answer, body, fetch)
        return _parsed(body, format, answer.url)
    except (SyntaxError, ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
        is_html = answer.media_type == "text/html"
        cause = "it is a web page" if is_html else getattr(error, "msg", error)
        raise GhtideError(f"it does not parse as RDF: {str(cause)[:200]}") from None


def _parsed(body: bytes, format: RdfFormat, base: str) -> list[Quad]:
    """In steps, since prefixes let a small document spell out to any size."""
    parser = parse(body, format, base_iri=base, rename_blank_nodes=True)
    quads: list[Quad] = []
    spelled_out, at_once = 0, _MOST_SPELLED_OUT // (len(body) + 1) + 1
    while len(step := list(islice(parser, at_once))) == at_once:
        quads += step
        spelled_out += len(to_lines(step))
        if spelled_out > _MOST_SPELLED_OUT or len(quads) > MOST_STATEMENTS:
            raise GhtideError("it holds too much once it is parsed")
    return quads + step


def with_contexts(answer: Answer, body: bytes, fetch: Callable[[Link], Answer]) -> bytes:
    """Inlines a JSON-LD document's remote contexts, so that the parser fetches nothing."""
    document = msgspec.json.decode(body)
    context = linked(answer.headers, "http://www.w3.org/ns/json-ld#context")
    if context:
        document = {"@graph": document} if isinstance(document, list) else document
        document = {"@context": context} | document
    return msgspec.json.encode(_Inliner(fetch).within(document, answer, 0))


class _Inliner:
    """`source` is the document that a value stands in, and `depth` how many contexts led there."""

    def __init__(self, fetch: Callable[[Link], Answer]) -> None:
        self._fetch, self._room = fetch, 4 * MOST_BYTES

    def within(self, value: Any, source: Answer, depth: int) -> Any:
        if isinstance(value, list):
            return [self.within(item, source, depth) for item in value]
        if not isinstance(value, dict) or "@value" in value:
            return value
        return {
            key: (self._contexts if key == "@context" else self.within)(item, source, depth)
            for key, item in value.items()
        }

    def _contexts(self, value: Any, source: Answer, depth: int) -> list[Any]:
        contexts = []
        for context in value if isinstance(value, list) else [value]:
            if isinstance(context, str):
                contexts += self._remote(context, source, depth)
                continue
            context = self.within(context, source, depth)
            if isinstance(context, dict) and isinstance(context.get("@import"), str):
                [imported] = self._remote(context.pop("@import"), source, depth)
                context = imported | context
            contexts.append(context)
        return contexts

    def _remote(self, reference: str, source: Answer, depth: int) -> list[Any]:
        link = source.link_to(urljoin(source.url, reference))
        if depth >= _DEEPEST_CONTEXT or self._room < 0:
            raise GhtideError("its JSON-LD contexts are too many, or include each other")
        try:
            answer = self._fetch(link)
            context = msgspec.json.decode(answer.body)["@context"]
        except GhtideError as error:
            raise type(error)(f"its JSON-LD context {link.url} failed: {error}") from None
        except (msgspec.DecodeError, KeyError, TypeError):
            raise GhtideError(f"{link.url} is not a JSON-LD context") from None
        self._room -= len(answer.body)
        if isinstance(context, dict):
            context.pop("@base", None)  # which counts only in the document itself
        return self._contexts(context, answer, depth + 1)
