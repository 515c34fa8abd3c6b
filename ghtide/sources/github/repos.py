"""Repositories: what they are called now, whether they are public, and whose they are."""

import re
from collections.abc import Iterator

import msgspec

from ghtide.events.record import Account
from ghtide.sources.github.client import GitHub
from ghtide.sources.github.facts import Repository
from ghtide.sources.github.failures import GoneError, PrivateError
from ghtide.sources.github.graphql import (
    Connection,
    Failed,
    Node,
    ask_each,
    literal,
    nodes_of,
    pages,
    time_of,
    who,
)

FIELDS = """databaseId nameWithOwner isPrivate isFork stargazerCount createdAt
primaryLanguage { name } owner { ...Who }"""
PRIVATE = "it is private, and lakes get served and published; --private-repos would store it"
_NAME = re.compile(r"(?!\.\.?/)[\w.-]+/(?!\.\.?\Z)[\w.-]+", re.ASCII)


class Owner(Account):
    type: str | None = None


class RepoInfo(msgspec.Struct):
    """A repository as REST describes it."""

    id: int
    full_name: str
    private: bool = False
    fork: bool | None = None
    default_branch: str | None = None
    owner: Owner | None = None


class RepoInfoCache:
    """Asks once about each repository, before anything of it is kept."""

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._known: dict[str, RepoInfo | str] = {}

    @property
    def found_none(self) -> bool:
        """So far. At a wrong address, every repository seems to be gone."""
        return bool(self._known) and all(isinstance(info, str) for info in self._known.values())

    def of(self, repo: str) -> RepoInfo:
        if (key := repo.lower()) not in self._known:
            try:
                self._known[key] = self._github.get(path_of(repo), RepoInfo)
            except GoneError as error:
                self._known[key] = str(error)
        if isinstance(info := self._known[key], str):
            raise GoneError(info)
        if info.private and not self._github.private_repos:
            raise PrivateError(PRIVATE)
        return info


def path_of(repo: str) -> str:
    """Names come from events too, so they must not lead to another endpoint."""
    if not _NAME.fullmatch(repo):
        raise GoneError("no repository has such a name")
    return f"/repos/{repo}"


def field_of(repo: str) -> str:
    """GraphQL follows renames by itself."""
    owner, _, name = repo.partition("/")
    return f"repository(owner: {literal(owner)} name: {literal(name)})"


def is_allowed(github: GitHub, repository: Node) -> bool:
    return github.private_repos or not repository["isPrivate"]


def look_up(
    github: GitHub, repos: list[str], fields: str = FIELDS
) -> Iterator[tuple[str, Node | Failed | None]]:
    fragment = f"fragment Repo on Repository {{ {fields} }}"
    for batch in ask_each(
        github, repos, lambda repo: f"{field_of(repo)} {{ ...Repo }}", fragment, 50
    ):
        yield from batch


def owned(github: GitHub, fields: str) -> Connection:
    privacy = "" if github.private_repos else "privacy: PUBLIC"
    order = "orderBy: {field: CREATED_AT direction: ASC}"
    arguments = f"ownerAffiliations: [OWNER] {privacy} {order}"
    return Connection("RepositoryOwner", "repositories", fields, arguments)


def owned_by(github: GitHub, owner: str, fields: str) -> Iterator[Node]:
    parent = f"repositoryOwner(login: {literal(owner)})"
    for page in pages(github, parent, owned(github, fields), 100):
        yield from nodes_of(page)


def fact_of(repository: Node) -> Repository:
    """From a node with `FIELDS`."""
    owner, owner_id = who(repository["owner"])
    return Repository(
        owner,
        owner_id,
        time_of(repository["createdAt"]),
        repository["nameWithOwner"],
        repository["databaseId"],
        is_organisation=repository["owner"]["__typename"] == "Organization",
        language=(repository["primaryLanguage"] or {}).get("name", ""),
        stars=repository["stargazerCount"],
        is_fork=repository["isFork"],
    )
