"""The commands that fill and read the lake."""

import logging
from argparse import Namespace

import ghtide
from ghtide.cli.output import print_table, printer, progress
from ghtide.cli.stopping import stops_at_once
from ghtide.config import Settings
from ghtide.errors import GhtideError, UsageError
from ghtide.wording import counted

log = logging.getLogger(__name__)


def run(settings: Settings, arguments: Namespace) -> None:
    if settings.source == "bigquery":
        from ghtide.cli.cloud import agree_to_price

        agree_to_price(settings, arguments, into_lake=True)
    if arguments.dry_run:
        ghtide.plan(settings, arguments.replay)
        return
    with progress() as show:
        ghtide.run(settings, replay=arguments.replay, progress=show)


def status(settings: Settings, arguments: Namespace) -> None:
    if arguments.repos or arguments.watchlist:  # as flags: ghtide.toml's are for every command
        from ghtide.query.caught import caught

        print_table(caught(settings), arguments.format)
    else:
        print_table(ghtide.status(settings), arguments.format)


@stops_at_once
def sql(settings: Settings, arguments: Namespace) -> None:
    from ghtide.query.sql import stream_sql

    stream_sql(arguments.query, settings, printer(arguments.format))


@stops_at_once
def export(settings: Settings, arguments: Namespace) -> None:
    from ghtide.query.export import stream_export
    from ghtide.query.selection import View

    if arguments.file and arguments.output:
        raise UsageError(
            f"both {arguments.file!r} and {arguments.output!r} are named; give one file"
        )
    view: View = "commits" if arguments.commits else "events"
    if (file := arguments.file or arguments.output or "-") == "-":
        count = stream_export(settings, view, printer(arguments.format or "jsonl"))
    else:
        count = ghtide.export(file, settings, arguments.format, view)
    log.info("wrote %s, keeping %s", counted(count, view[:-1]), settings.filter().describe())


def verify(settings: Settings, arguments: Namespace) -> None:
    if problems := ghtide.verify(settings):
        print(*problems, sep="\n")
        raise GhtideError(f"the lake has {counted(len(problems), 'problem')}")
    log.info("the lake is sound")


def forget(settings: Settings, arguments: Namespace) -> None:
    erasure = ghtide.forget(arguments.login, settings)
    as_expected = erasure.removed or erasure.forgotten_before
    log.log(
        logging.INFO if as_expected else logging.WARNING, "%s", erasure.describe(arguments.login)
    )
