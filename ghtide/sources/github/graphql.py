"""Asks GraphQL for many things at once, and for less whenever that proves too much."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from ghtide.errors import TransientError
from ghtide.events.bots import BOT_SUFFIX
from ghtide.sources.github.client import GitHub
from ghtide.sources.github.responses import GoneError, OverloadError, Problem
from ghtide.wording import counted

log = logging.getLogger(__name__)

T = TypeVar("T")
Node = dict[str, Any]

_WHO = """fragment Who on Actor {
    __typename login ... on User { databaseId } ... on Bot { databaseId }
    ... on Organization { databaseId } ... on Mannequin { databaseId }
}"""
_FAILED = "failed"


class Failed(NamedTuple):
    """An error in one item's part of an answer. What came with it cannot be trusted to be whole."""

    reason: str


class Connection(NamedTuple):
    """A list within a node of some type, which comes in pages."""

    type: str
    name: str
    nodes: str
    """What is asked of each of its nodes."""
    arguments: str = ""
    total: str = "totalCount"

    def field(self, first: int, after: str | None = None) -> str:
        """The GraphQL that asks for one page of the list."""
        return (
            f"{self.name}(first: {first} after: {literal(after)} {self.arguments}) "
            f"{{ {self.total} pageInfo {{ hasNextPage endCursor }} nodes {{ {self.nodes} }} }}"
        )


def literal(value: str | None) -> str:
    """Quotes a string for GraphQL, whose strings are JSON's."""
    return json.dumps(value, ensure_ascii=False)


def time_of(text: str | None) -> datetime | None:
    """Parses a nullable GraphQL timestamp."""
    return datetime.fromisoformat(text) if text else None


def who(actor: Node | None) -> tuple[str | None, int | None]:
    """The login and id of a `...Who`, as REST gives them."""
    if actor is None:
        return None, None
    suffix = BOT_SUFFIX if actor["__typename"] == "Bot" else ""
    return actor["login"] + suffix, actor.get("databaseId")


def ask_each(
    github: GitHub, items: Sequence[T], field: Callable[[T], str], fragments: str, size: int
) -> Iterator[list[tuple[T, Node | Failed | None]]]:
    """Queries a field for each item, in batches of `size`. What does not exist is `None`."""
    start, full_size = 0, size
    while batch := items[start : start + size]:
        fields = " ".join(f"a{number}: {field(item)}" for number, item in enumerate(batch))
        try:
            data, errors = _query(github, _document(fields, fragments), divisible=len(batch) > 1)
        except OverloadError as error:
            if len(batch) > 1:
                size = len(batch) // 2
                continue
            data = {"a0": Failed(str(error))}
            size = full_size  # the fault was this item's, so the rest need not go one by one
        else:
            for problem in errors:
                if problem.type != "NOT_FOUND" or len(problem.path) > 2:
                    data[str(problem.path[0])] = Failed(problem.message)
        yield [(item, data[f"a{number}"]) for number, item in enumerate(batch)]
        start += len(batch)


def pages(
    github: GitHub, parent: str | None, connection: Connection, size: int, after: str | None = None
) -> Iterator[Node]:
    """Yields each page of a connection below the field `parent`, or at the root."""
    while True:
        field = connection.field(size, after)
        try:
            text = _document(f"parent: {parent} {{ {field} }}" if parent else field)
            data, errors = _query(github, text, divisible=size > 1)
        except OverloadError:
            if size == 1:
                raise
            size //= 2
            continue
        problems = [e for e in errors if (e.type, e.path) != ("NOT_FOUND", ["parent"])]
        if problems:
            raise TransientError(problems[0].message)
        holder = data["parent"] if parent else data
        if holder is None:
            raise GoneError("not found")
        page = holder[connection.name]
        yield page
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def read_on(github: GitHub, connection: Connection, nodes: list[Node], fragments: str = "") -> None:
    """Adds the later pages of the connection to each node that has its first, and an `id`.

    Where that fails, `failure_in` gives the reason.
    """
    name = connection.name

    def field(node: Node) -> str:
        more = connection.field(100, node[name]["pageInfo"]["endCursor"])
        return f"node(id: {literal(node['id'])}) {{ ... on {connection.type} {{ {more} }} }}"

    while nodes := [n for n in nodes if n[name]["pageInfo"]["hasNextPage"] and _FAILED not in n]:
        for batch in ask_each(github, nodes, field, fragments, 25):
            for node, more in batch:
                if isinstance(more, dict):
                    node[name]["nodes"] += more[name]["nodes"]
                    node[name]["pageInfo"] = more[name]["pageInfo"]
                else:
                    node[_FAILED] = more or Failed("it vanished while it was read")


def failure_in(*nodes: Node) -> Failed | None:
    """Why `read_on` could not complete one of these nodes, if so."""
    return next((node[_FAILED] for node in nodes if _FAILED in node), None)


def nodes_of(page: Node | None) -> list[Node]:
    """A page's nodes, less the nulls that GitHub gives for what it hides, such as spam."""
    return [node for node in page["nodes"] if node] if page else []


def _query(github: GitHub, text: str, divisible: bool) -> tuple[Node, list[Problem]]:
    """Like `GitHub.query`, but what the token may not see in a list is no error: it is null."""
    data, errors = github.query(text, divisible)
    hidden = [
        error
        for error in errors
        if error.type == "FORBIDDEN" and any(isinstance(step, int) for step in error.path)
    ]
    if hidden:
        what = counted(len(hidden), "result")
        log.warning("passing over %s that the token may not see: %s", what, hidden[0].message)
    return data, [error for error in errors if error not in hidden]


def _document(fields: str, fragments: str = "") -> str:
    text = f"query {{ {fields} }} {fragments}"
    return f"{text} {_WHO}" if "...Who }" in text else text
