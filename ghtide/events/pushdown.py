"""A filter's types and names as SQL text that both BigQuery and DuckDB accept.

BigQuery's Storage Read API takes no parameters. `Filter` holds only names without quotes or
backslashes, so they are safe as literals. Keywords, which may be any text, are left out.
"""

from collections.abc import Callable, Collection

from ghtide.events.filter import Filter
from ghtide.events.names import Choice

_Values = Collection[str] | Collection[int]
_Test = Callable[[str, _Values], str]
_LONG_LIST = 200


def type_conditions(event_filter: Filter) -> list[str]:
    """The SQL conditions for a filter's event types."""
    conditions = ["type = 'PushEvent'"] if event_filter.keywords else []
    if event_filter.types:
        conditions.append(one_of("type", event_filter.types))
    if event_filter.exclude_types:
        conditions.append("NOT " + one_of("type", event_filter.exclude_types))
    return conditions


def name_conditions(event_filter: Filter, *, repo: str, repo_id: str, actor: str) -> list[str]:
    """The SQL conditions for a filter's repositories and actors, given their columns' names."""
    conditions = ["NOT " + event_filter.bots.condition(actor)] if event_filter.exclude_bots else []
    repo, actor = (f"LOWER(COALESCE({column}, ''))" for column in (repo, actor))
    chosen, excluded = event_filter.choices()
    test = one_of_many if event_filter.meanings else one_of  # only a lake gives meanings
    if event_filter.repos:
        conditions.append(_choice_condition(chosen, repo, repo_id, test))
    if event_filter.exclude_repos:
        conditions.append("NOT " + _choice_condition(excluded, repo, repo_id, test))
    if event_filter.actors:
        conditions.append(one_of(actor, event_filter.actors))
    if event_filter.exclude_actors:
        conditions.append("NOT " + one_of(actor, event_filter.exclude_actors))
    return conditions


def _choice_condition(choice: Choice, repo: str, repo_id: str, test: _Test) -> str:
    """`Choice.has` as SQL that is never NULL."""
    names = {entry for entry in choice.entries if "/" in entry}
    columns: list[tuple[str, _Values]] = [
        (repo, names),
        (f"REGEXP_EXTRACT({repo}, '^[^/]*')", choice.entries - names),
        (f"COALESCE({repo_id}, -1)", choice.ids),
    ]
    conditions = [test(column, values) for column, values in columns if values]
    if choice.names:
        conditions.append(f"({repo_id} IS NULL AND {test(repo, choice.names)})")
    return f"({' OR '.join(conditions)})"


def one_of(column: str, values: _Values) -> str:
    """A test that the column has one of the values, which must be safe as literals."""
    return f"({column} IN ({_literals(values)}))"


def one_of_many(column: str, values: _Values) -> str:
    """Like `one_of`, but faster for long lists, which DuckDB scans inside an OR. DuckDB only."""
    if len(values) < _LONG_LIST:
        return one_of(column, values)
    return f"({column} IN (SELECT unnest([{_literals(values)}])))"


def _literals(values: _Values) -> str:
    return ", ".join(sorted(map(repr, values)))
