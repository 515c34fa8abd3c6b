"""A filter's types and names as SQL text that both BigQuery and DuckDB accept.

BigQuery's Storage Read API takes no parameters. `Filter` holds only names without quotes or
backslashes, so they are safe as literals. Keywords, which may be any text, are left out.
"""

from collections.abc import Iterable

from ghtide.events.filter import Filter
from ghtide.events.repositories import Choice


def type_conditions(wanted: Filter) -> list[str]:
    conditions = ["type = 'PushEvent'"] if wanted.keywords else []
    if wanted.types:
        conditions.append(one_of("type", wanted.types))
    if wanted.exclude_types:
        conditions.append("NOT " + one_of("type", wanted.exclude_types))
    return conditions


def name_conditions(wanted: Filter, *, repo: str, repo_id: str, actor: str) -> list[str]:
    """`repo`, `repo_id` and `actor` are the names of the columns."""
    conditions = ["NOT " + wanted.bots.condition(actor)] if wanted.exclude_bots else []
    repo, actor = (f"LOWER(COALESCE({column}, ''))" for column in (repo, actor))
    chosen, excluded = wanted.choices()
    if wanted.repos:
        conditions.append(_has(chosen, repo, repo_id))
    if wanted.exclude_repos:
        conditions.append("NOT " + _has(excluded, repo, repo_id))
    if wanted.actors:
        conditions.append(one_of(actor, wanted.actors))
    if wanted.exclude_actors:
        conditions.append("NOT " + one_of(actor, wanted.exclude_actors))
    return conditions


def _has(choice: Choice, repo: str, repo_id: str) -> str:
    """`Choice.has` as SQL that is never NULL."""
    conditions = _listed(repo, choice.entries)
    if choice.ids:
        conditions.append(one_of(f"COALESCE({repo_id}, -1)", choice.ids))
    if choice.names:
        conditions.append(f"({repo_id} IS NULL AND {one_of(repo, choice.names)})")
    return f"({' OR '.join(conditions)})"


def _listed(repo: str, entries: frozenset[str]) -> list[str]:
    names = {entry for entry in entries if "/" in entry}
    columns = ((repo, names), (f"REGEXP_EXTRACT({repo}, '^[^/]*')", entries - names))
    return [one_of(column, values) for column, values in columns if values]


def one_of(column: str, values: Iterable[str] | Iterable[int]) -> str:
    """A test that the column has one of the values, which must be safe as literals."""
    return f"({column} IN ({', '.join(sorted(map(repr, values)))}))"
