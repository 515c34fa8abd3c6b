"""The rankings as Python calls, which the command line prints.

A ranking's `schema.metadata` has its `summary`, its `total` of rows without a limit and, unless it
is empty, `oldest_fact_at` and `newest_fact_at`.
"""

import logging

import pyarrow as pa

from ghtide.config import Settings
from ghtide.events.times import iso
from ghtide.query.latest import Latest
from ghtide.rankings import choosing
from ghtide.rankings.boards import Ages, Boards, Standing
from ghtide.rankings.cache import current_boards
from ghtide.rankings.descriptions import describe_ages, describe_board
from ghtide.rankings.places.geocoder import Geocoder
from ghtide.rankings.stored import Kind
from ghtide.stores.lake.table import Lake
from ghtide.wording import some

log = logging.getLogger(__name__)

_SCOPES = ("city", "country", "world")
_OF_USER = pa.schema(
    {
        "language": pa.string(),
        **dict.fromkeys(("stars", "repositories"), pa.int64()),
        **{f"{scope}_{part}": pa.int64() for scope in _SCOPES for part in ("rank", "count")},
    }
)


def open_boards(settings: Settings) -> tuple[Boards, Geocoder]:
    """Built anew if the lake, the file of places or the lists of bots have changed."""
    lake, geocoder = Latest(settings.store), Geocoder(settings.places)
    if not lake.snapshot().all_files:
        Lake.open(settings.store)  # says so if there is none
    return current_boards(lake, geocoder, settings.bot_rule())[1], geocoder


def rank(
    language: str,
    settings: Settings,
    *,
    country: str | None = None,
    city: str | None = None,
    board: Kind = "people",
    limit: int = 25,
) -> pa.Table:
    """A language's board in the world, a country or a city. A `limit` of 0 gives all of it."""
    boards, geocoder = open_boards(settings)
    language = choosing.choose_language(boards, language)
    place = choosing.choose_place(boards, geocoder, country, city)
    chosen = boards.board(choosing.choose_kind(board), language, place)
    if not country and "," not in (city or "") and (others := choosing.namesakes(boards, place)):
        log.warning("%r could also be %s", city, some([repr(one.label) for one in others]))
    ages = boards.ages(chosen)
    summary = "; ".join(filter(None, [describe_board(chosen), ages and describe_ages(ages)]))
    rows = boards.table(chosen, choosing.choose_rows(limit, chosen))
    return _described(rows, boards, summary, chosen.size, ages)


def rank_user(login: str, settings: Settings, *, board: Kind | None = None) -> pa.Table:
    """A row for each language. By default, of the repositories that the account owns."""
    boards, _ = open_boards(settings)
    account = choosing.choose_account(boards, login)
    own: Kind = "organisations" if account.is_organisation else "people"
    kind = choosing.choose_kind(board or own)
    everywhere = boards.standings_of(account)
    standings = [one for one in everywhere if one.kind == kind]
    ages = ages_of(standings)
    where = account.place.label if account.place else "no known place"
    unranked = "unranked, as a bot (see --not-bot)" if account.is_bot else "unranked"
    parts = [f"{account.login} ({where}) among {kind}", describe_ages(ages) if ages else unranked]
    parts += [f"see also --board {other}" for other in {one.kind for one in everywhere} - {kind}]
    rows = pa.Table.from_pylist(list(map(_row, standings)), _OF_USER)
    return _described(rows, boards, "; ".join(parts), len(standings), ages)


def languages(settings: Settings, *, board: Kind = "people") -> pa.Table:
    """Each `language` and how many its board has `ranked`, the largest first."""
    sizes = open_boards(settings)[0].languages(choosing.choose_kind(board))
    schema = pa.schema({"language": pa.string(), "ranked": pa.int64()})
    return pa.table([list(sizes), list(sizes.values())], schema)


def ages_of(standings: list[Standing]) -> Ages | None:
    if not standings:
        return None
    return min(one.oldest for one in standings), max(one.newest for one in standings)


def ranks_of(standing: Standing) -> dict[str, int | None]:
    """`city_rank`, `city_count`, and the like for the country and the world."""
    return {
        f"{scope}_{part}": value
        for scope in _SCOPES
        for part, value in zip(
            ("rank", "count"), getattr(standing, scope) or (None, None), strict=True
        )
    }


def fact_times(ages: Ages | None) -> dict[str, str | None]:
    oldest, newest = map(iso, ages) if ages else (None, None)
    return {"oldest_fact_at": oldest, "newest_fact_at": newest}


def _described(
    rows: pa.Table, boards: Boards, summary: str, total: int, ages: Ages | None
) -> pa.Table:
    for warning in boards.manifest.warnings:
        log.warning("%s", warning)
    times = fact_times(ages) if ages else {}
    return rows.replace_schema_metadata({"summary": summary, "total": str(total), **times})


def _row(standing: Standing) -> dict[str, object]:
    counts = {"stars": standing.stars, "repositories": standing.repositories}
    return {"language": standing.language, **counts, **ranks_of(standing)}
