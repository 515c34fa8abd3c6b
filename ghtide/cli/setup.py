"""`ghtide init`, `doctor` and `completion`."""

import logging
import shlex
from argparse import Namespace
from typing import Any

import ghtide
from ghtide.cli.flags import build_parser
from ghtide.cli.parser import flags_in, settings_of
from ghtide.config import Settings
from ghtide.config.load import CONFIG_FILE, from_flags
from ghtide.errors import GhtideError, UsageError
from ghtide.events.types import ALIASES
from ghtide.wording import counted, printable

log = logging.getLogger(__name__)


def init(arguments: Namespace) -> None:
    flags = from_flags(flags_in(arguments))
    written = ghtide.init(arguments.folder, Settings(**flags))
    if any(path.name == CONFIG_FILE.name for path in written):
        steps = [] if arguments.folder == "." else [f"cd {shlex.quote(arguments.folder)}"]
        steps += [] if arguments.repos else [f"set repos in {CONFIG_FILE}"]
        log.info("next: %s", ", then ".join([*steps, "ghtide doctor", "ghtide run"]))
    elif flags:
        raise UsageError(f"the flags were not saved, since {CONFIG_FILE} exists; edit it instead")
    elif written:
        log.info('to use it, set hooks = "%s" in %s', written[0].name, CONFIG_FILE)


def doctor(arguments: Namespace) -> None:
    from ghtide.cli.output import print_table
    from ghtide.setup.doctor import unloadable

    try:
        settings = settings_of(arguments)
    except UsageError as error:
        table = unloadable(error)
    else:
        table = ghtide.doctor(settings, online=arguments.online)
    if arguments.format == "table":
        _print_findings(table.to_pylist())
    else:
        print_table(table, arguments.format)
    if failed := table["status"].to_pylist().count("failed"):
        raise GhtideError(f"{counted(failed, 'check')} failed")


def _print_findings(rows: list[dict[str, Any]]) -> None:
    """A fix goes on a line of its own, as two columns of sentences fit no terminal."""
    width = max(len(row["check"]) for row in rows)
    for row in rows:
        print(f"{row['status']:7}  {row['check']:{width}}  {printable(row['detail'])}", flush=True)
        if row["fix"]:
            print(f"{'':7}  {'':{width}}  fix: {printable(row['fix'])}", flush=True)


def completion(arguments: Namespace) -> None:
    import shtab

    paths = {"FILE": shtab.FILE, "SOURCE": shtab.FILE, "DIR": shtab.DIRECTORY}
    parser, commands = build_parser()
    for action in (action for command in commands.values() for action in command._actions):
        if action.metavar == "TYPE":
            action.choices = [aliases[0] for aliases in ALIASES.values()]
        elif action.metavar in paths:
            vars(action)["complete"] = paths[action.metavar]
    print(shtab.complete(parser, arguments.shell))
