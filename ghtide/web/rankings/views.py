"""What the templates are given, on the server and in a static site alike."""

from math import ceil
from typing import Any

from ghtide.rankings.boards import Board, Boards, Standing
from ghtide.rankings.choosing import namesakes
from ghtide.rankings.directory import Account
from ghtide.rankings.queries import EXPLANATIONS, ages_of, describe_ages, head_count
from ghtide.rankings.stored import KINDS

PAGE = 25
MOST_LINKS = 12
DEFAULT_LANGUAGE = "JavaScript"


def board_view(
    boards: Boards, board: Board, page: int, rows: int, most_links: int | None
) -> dict[str, Any]:
    place, ages = board.place, boards.ages(board)
    return {
        "board": board,
        "kinds": KINDS,
        "standings": boards.standings(board, (page - 1) * rows, rows),
        "scope": "world" if place is None else "city" if place.city else "country",
        "head_count": head_count(board.kind, board.size),
        "explanation": EXPLANATIONS[board.kind],
        "ages": ages and describe_ages(ages),
        "page": page,
        "pages": ceil(board.size / rows),
        "within": boards.within(board, most_links),
        "namesakes": namesakes(boards, place),
        "languages": list(boards.languages(board.kind)),
        "most_links": most_links,
    }


def profile_view(boards: Boards, account: Account) -> dict[str, Any]:
    standings = boards.standings_of(account)
    ages = ages_of(standings)
    return {
        "account": account,
        "owned": [one for one in standings if one.kind != "contributors"],
        "shared": [one for one in standings if one.kind == "contributors"],
        "best": best_of(standings),
        "ages": ages and describe_ages(ages),
        "explanations": EXPLANATIONS,
        "page_size": PAGE,
    }


def best_of(standings: list[Standing]) -> Standing | None:
    """The highest score with their own repositories, or else as a contributor."""
    return min(standings, key=lambda one: one.kind == "contributors", default=None)
