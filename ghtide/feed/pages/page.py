"""One page of the tree, as text and as something to add to.

Links between pages are relative, so a folder reads the same at any address.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from os.path import splitext

from pyoxigraph import NamedNode, Quad

from ghtide.feed.pages.folder import MARK, ROOT, Folder
from ghtide.feed.rdf.graph import Graph, Parts
from ghtide.feed.rdf.members import Member, joined, parts_of
from ghtide.feed.rdf.terms import DECLARATIONS, from_turtle, to_turtle

FIRST = "0.ttl"

_HEADINGS = re.compile(r"\n# (?:Relations|Members|Statements)\n")
_LISTED = re.compile(r"\n\t([^ ]+)")
_CLOSED = "\n<> ldes:immutable true .\n"


def link_to(name: str, conditions: Sequence[str] = ()) -> str:
    """One line, with a relation for each condition that holds for all members from there on."""
    relations = (f"[ {one} ; tree:node <{name}> ]" for one in conditions or ["a tree:Relation"])
    return f"<> tree:relation {', '.join(relations)} ."


def target_of(link: str) -> str:
    return link[link.rindex("<") + 1 : link.rindex(">")]


def suffix_for(member: Member) -> str:
    return ".trig" if member.has_graphs else ".ttl"


def _same(quads: Sequence[Quad], others: Sequence[Quad]) -> bool:
    return quads == others or set(quads) == set(others)


class Page:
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
        self.weight = self._statements.count("\n")
        """About how many statements it has."""

    @classmethod
    def find(cls, folder: Folder, name: str) -> "Page | None":
        text = folder.read(name)
        return None if text is None else cls(folder, name, text)

    @cached_property
    def _parts(self) -> Parts:
        try:
            return parts_of(from_turtle(self._statements)) if self._statements else {}
        except SyntaxError as error:
            raise self._folder.damage(self.name, error.msg) from None

    def take(self, member: Member) -> bool:
        """Adds the member, unless the page is closed or cannot hold it unchanged."""
        if self.closed:
            return False
        # A TriG page begins with a member that needs it, and then takes any.
        if (member.has_graphs or not self.members) and self.suffix != suffix_for(member):
            return False
        # Two members that say different things of one node would each be read with both.
        parts = self._parts
        for key, quads in member.parts.items():
            if (there := parts.get(key, quads)) is not quads and not _same(there, quads):
                return False
        parts.update(member.parts)
        self.members.append(str(member.id))
        self.weight += member.size
        self.changed = True
        return True

    def link(self, link: str) -> None:
        self.links.append(link)
        self.changed = True

    def drop(self, keys_to_drop: Callable[[Member], bool]) -> int:
        """Removes members, and says how many. They must be IRIs with only blank nodes below."""
        graph = Graph(joined(self._parts))
        ids = (NamedNode(id[1:-1]) for id in self.members)
        members = (Member.of(id, joined(graph.description(id))) for id in ids)
        kept = [member for member in members if not keys_to_drop(member)]
        if dropped := len(self.members) - len(kept):
            self.members = [str(member.id) for member in kept]
            self._parts = {key: quads for member in kept for key, quads in member.parts.items()}
            self.changed = True
        return dropped

    def save(self, collection: str, description: str = "") -> None:
        # Readers that start at the first page look for a view there. Others take the first named.
        views = f"<{ROOT}>, <{FIRST}>" if self.name == FIRST else f"<{ROOT}>"
        members = " ,".join(f"\n\t{id}" for id in self.members)
        text = (
            f"# {MARK}\n{DECLARATIONS}\n{collection} tree:view {views} .\n{description}"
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
