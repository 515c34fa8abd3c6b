"""Parses, extends and writes one TREE page.

Links between pages are relative, so a folder can be served at any address.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from os.path import splitext

from pyoxigraph import NamedNode, Quad

from ghtide.feed.pages.folder import ROOT, SIGNATURE, Folder
from ghtide.feed.rdf.graph import DECLARATIONS, Graph, Parts, from_turtle, to_turtle
from ghtide.feed.rdf.members import Member, joined, parts_of

FIRST = "0.ttl"

_HEADINGS = re.compile(r"\n# (?:Relations|Members|Statements)\n")
_LISTED = re.compile(r"\n\t([^ ]+)")
_CLOSED = "\n<> ldes:immutable true .\n"


def link_to(name: str, conditions: Sequence[str] = ()) -> str:
    """A line of Turtle that links to a page, with one relation for each of its conditions."""
    relations = (f"[ {one} ; tree:node <{name}> ]" for one in conditions or ["a tree:Relation"])
    return f"<> tree:relation {', '.join(relations)} ."


def target_of(link: str) -> str:
    """The name of the page that a line from `link_to` points to."""
    return link[link.rindex("<") + 1 : link.rindex(">")]


def suffix_for(member: Member) -> str:
    """The file suffix of a page that can hold the member. Named graphs need TriG."""
    return ".trig" if member.has_graphs else ".ttl"


def _same(quads: Sequence[Quad], others: Sequence[Quad]) -> bool:
    return quads == others or set(quads) == set(others)


class Page:
    """A page in memory. Its statements are parsed only when its members change."""

    def __init__(self, folder: Folder, name: str, text: str | None = None) -> None:
        self._folder, self.name = folder, name
        self.stem, self.suffix = splitext(name)
        self.changed = text is None
        self._text = text
        sections: list[str] = [""] * 4 if text is None else _HEADINGS.split(text)
        if len(sections) != 4:
            raise folder.damage(name, "a section is missing")
        head, links, members, self._statements = sections
        self.closed = _CLOSED in head
        self.links = [line for line in links.split("\n") if line]
        self.members: list[str] = _LISTED.findall(members)
        self.size = self._statements.count("\n")
        """The approximate number of statements."""

    @classmethod
    def find(cls, folder: Folder, name: str) -> "Page | None":
        """Reads a page from the folder, if it exists."""
        text = folder.read(name)
        return None if text is None else cls(folder, name, text)

    @cached_property
    def _parts(self) -> Parts:
        try:
            return parts_of(from_turtle(self._statements)) if self._statements else {}
        except SyntaxError as error:
            raise self._folder.damage(self.name, error.msg) from None

    def try_add(self, member: Member) -> bool:
        """Adds the member, unless the page is closed or cannot hold it unchanged."""
        if self.closed:
            return False
        # A TriG page begins with a member that needs it, and then takes any.
        if (member.has_graphs or not self.members) and self.suffix != suffix_for(member):
            return False
        # Two members that say different things of one node would each be read with both.
        parts = self._parts
        for key, quads in member.parts.items():
            stored = parts.get(key, quads)
            if stored is not quads and not _same(stored, quads):
                return False
        parts.update(member.parts)
        self.members.append(str(member.id))
        self.size += member.size
        self.changed = True
        return True

    def link(self, link: str) -> None:
        """Adds a line from `link_to`."""
        self.links.append(link)
        self.changed = True

    def drop(self, should_drop: Callable[[Member], bool]) -> int:
        """Removes members and returns how many. Each must be an IRI with only blank nodes below."""
        graph = Graph(joined(self._parts))
        ids = (NamedNode(id[1:-1]) for id in self.members)
        members = (Member.of(id, joined(graph.description(id))) for id in ids)
        kept = [member for member in members if not should_drop(member)]
        dropped = len(self.members) - len(kept)
        if dropped:
            self.members = [str(member.id) for member in kept]
            self._parts = {key: quads for member in kept for key, quads in member.parts.items()}
            self.changed = True
        return dropped

    def save(self, collection: str, description: str = "") -> None:
        """Stages the page in its folder, if its text has changed."""
        # Readers that start at the first page look for a view there. Others take the first named.
        views = f"<{ROOT}>, <{FIRST}>" if self.name == FIRST else f"<{ROOT}>"
        members = " ,".join(f"\n\t{id}" for id in self.members)
        text = (
            f"# {SIGNATURE}\n{DECLARATIONS}\n{collection} tree:view {views} .\n{description}"
            + "<> a tree:Node ."
            + (_CLOSED if self.closed else "\n")
            + "\n# Relations\n"
            + "".join(f"{link}\n" for link in self.links)
            + "\n# Members\n"
            + (members and f"{collection} tree:member{members} .\n")
            + "\n# Statements\n"
            + to_turtle(joined(self._parts))
        )
        if text != self._text:
            self._folder.draft(self.name, text)
        self._text, self.changed = text, False
