"""The commands of the rankings."""

from ghtide.cli.parser import BOTS, AddCommand


def add_commands(command: AddCommand) -> None:
    rank = command(
        "rank", "rank.rank", "rank developers by language and place", ["store", "places", *BOTS]
    )
    what = rank.add_mutually_exclusive_group()
    what.add_argument("--user", metavar="LOGIN", help="show one account's ranks in each language")
    what.add_argument("--site", metavar="DIR", help="write boards and badges as a static site")
    rank.add_argument(
        "--language", metavar="LANGUAGE", help="whose board to show (default: list the languages)"
    )
    rank.add_argument("--country", metavar="COUNTRY", help="a name in any language, or a code")
    rank.add_argument("--city", metavar="CITY", help="such as Paris, München or 'Portland, ME'")
    rank.add_argument(
        "--board", metavar="BOARD", help="people (the default), organisations or contributors"
    )
    rank.add_argument(
        "--limit",
        metavar="N",
        type=int,
        help="rows of a board; 0 for all (default: 25, or 100 in a site)",
    )
    rank.switch("--avatars", "in a site, show pictures, which visitors then fetch from GitHub")
    rank.formats()

    imports = command(
        "import", "rank.import_files", "add users or repositories to rank, from files", ["store"]
    )
    imports.add_argument("files", metavar="FILE", nargs="+", help="CSV or JSON, gzipped or not")
    imports.add_argument(
        "--as-of", metavar="TIME", help="when rows without seen_at were true (default: now)"
    )

    geocode = command(
        "geocode", "rank.geocode", "find the place of each location on stdin", ["places"]
    )
    geocode.switch("--regions", "add the state or province, which tells namesakes apart")
    geocode.formats()
