"""The entry point: runs a command and turns its outcome into an exit status."""

import errno
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from ghtide import scratch
from ghtide.cli.flags import build_parser
from ghtide.cli.pandas_out import keep_pandas_out
from ghtide.cli.parser import settings_of
from ghtide.cli.streams import ReaderGoneError, tolerating_closed_streams
from ghtide.errors import GhtideError, UsageError
from ghtide.pipeline.interrupts import termination_as_interrupt
from ghtide.wording import printable

log = logging.getLogger("ghtide")

_INTERRUPTED = 130


class Messages(logging.Handler):
    """One line each on stderr. Messages quote file names and event text, so they are escaped."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(level + printable(record.getMessage()), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    tune_memory()
    status = execute(arguments)
    if status == _INTERRUPTED:  # without waiting for a thread that is stuck in a download
        scratch.remove_own()
        os._exit(status)
    gc.freeze()  # or else shutting down walks every object once more
    sys.exit(status)


def tune_memory() -> None:
    gc.set_threshold(100_000)  # events make short-lived objects by the million, and no cycles
    # Arrow's own allocator holds on to 80 MB more in each worker.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Once it has freed a block this large, glibc reuses smaller ones instead of mapping new pages.
    bytes(30 << 20)


def execute(arguments: Sequence[str] | None = None) -> int:
    return outcome_of(lambda: _dispatch(arguments))


def outcome_of(command: Callable[[], None]) -> int:
    """0: done. 1: something failed, and a rerun is needed. 2: bad usage."""
    log.handlers, log.propagate = [Messages()], False
    log.setLevel(logging.INFO)
    with termination_as_interrupt(), tolerating_closed_streams():
        return _status_of(command)


def _status_of(command: Callable[[], None]) -> int:
    try:
        command()
        sys.stdout.flush()
    except ReaderGoneError:
        pass
    except OSError as error:
        full = error.errno == errno.ENOSPC
        log.error("%s", "the disk is full; make room, and run this again" if full else error)
        return 1
    except GhtideError as error:
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        log.info("interrupted; what was committed is kept")
        return _INTERRUPTED
    return 0


def _dispatch(arguments: Sequence[str] | None) -> None:
    parser, _ = build_parser()
    parsed = parser.parse_args(arguments)
    if "handler" not in parsed:
        parser.print_help()
        return
    module, function = parsed.handler.split(".")
    settings = [settings_of(parsed)] if getattr(parsed, "needs_settings", True) else []
    handler = getattr(import_module(f"ghtide.cli.{module}"), function)
    keep_pandas_out()
    scratch.remove_abandoned()
    handler(*settings, parsed)
