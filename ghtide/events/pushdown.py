"""A filter's types and names as SQL text that both BigQuery and DuckDB accept.

BigQuery's Storage Read API takes no parameters. `Filter` holds only names without quotes or
backslashes, so they are safe as literals. Keywords, which may be any text, are left out.
"""

from collections.abc import Iterable

from ghtide.events.filter import Filter


def type_conditions(wanted: Filter) -> list[str]:
    conditions = ["type = 'PushEvent'"] if wanted.keywords else []
    if wanted.types:
        conditions.append(_one_of("type", wanted.types))
    if wanted.exclude_types:
        conditions.append("NOT " + _one_of("type", wanted.exclude_types))
    return conditions


def name_conditions(wanted: Filter, *, repo: str, repo_id: str, actor: str) -> list[str]:
    """`repo`, `repo_id` and `actor` are the names of the columns."""
    conditions = ["NOT " + wanted.bots.condition(actor)] if wanted.exclude_bots else []
    repo, actor = (f"LOWER(COALESCE({column}, ''))" for column in (repo, actor))
    if wanted.repos:
        ids = [_one_of(repo_id, wanted.repo_ids)] if wanted.repo_ids else []
        conditions.append(_either(_listed(repo, wanted.repos) + ids))
    if wanted.exclude_repos:
        conditions.append("NOT " + _either(_listed(repo, wanted.exclude_repos)))
    if wanted.actors:
        conditions.append(_one_of(actor, wanted.actors))
    if wanted.exclude_actors:
        conditions.append("NOT " + _one_of(actor, wanted.exclude_actors))
    return conditions


def _listed(repo: str, entries: frozenset[str]) -> list[str]:
    names = {entry for entry in entries if "/" in entry}
    columns = ((repo, names), (f"REGEXP_EXTRACT({repo}, '^[^/]*')", entries - names))
    return [_one_of(column, values) for column, values in columns if values]


def _one_of(column: str, values: Iterable[str] | Iterable[int]) -> str:
    return f"({column} IN ({', '.join(sorted(map(repr, values)))}))"


def _either(conditions: list[str]) -> str:
    return f"({' OR '.join(conditions)})"
