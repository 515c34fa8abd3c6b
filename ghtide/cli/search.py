"""`ghtide search`."""

from argparse import Namespace

from ghtide.cli.output import print_table, printer
from ghtide.cli.stopping import stops_at_once
from ghtide.config import Settings
from ghtide.search.ask import count_matches, stream_matches
from ghtide.search.terms import Terms, parse_places


@stops_at_once
def search(settings: Settings, arguments: Namespace) -> None:
    how = {name: getattr(arguments, name) for name in ("regex", "ignore_case", "all_pushes")}
    if arguments.count:
        by = None if arguments.count == "auto" else arguments.count
        counts = count_matches(arguments.text, settings, by=by, within=arguments.within, **how)
        print_table(counts, arguments.format)
    else:
        terms = Terms(arguments.text, places=parse_places(arguments.within), **how)
        stream_matches(terms, settings, arguments.limit, printer(arguments.format))
