"""Rows on stdout, progress on stderr."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from ghtide.cli.program import ReaderGoneError
from ghtide.errors import GhtideError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from ghtide.query.formats import Format

_SECONDS_BETWEEN_LINES = 10


def printer(format: Format) -> Callable[[pa.RecordBatchReader], int]:
    """Returns a function that streams a result to stdout, and returns its number of rows.

    It refuses a query that starts over after printing rows, which would then be printed twice.
    """
    import pyarrow as pa

    from ghtide.query.formats import write_rows

    if format == "parquet" and sys.stdout.isatty():
        raise UsageError("'parquet' is not for a terminal; name a file, such as events.parquet")
    started = False

    def print_result(rows: pa.RecordBatchReader) -> int:
        if started:
            raise GhtideError("the lake was purged while rows were printed; run this again")

        def batches() -> Iterator[pa.RecordBatch]:
            nonlocal started
            for batch in rows:
                started = True
                yield batch

        sys.stdout.flush()
        watched = pa.RecordBatchReader.from_batches(rows.schema, batches())
        # Under PYTHONUNBUFFERED, stdout's own stream may take only part of a write.
        try:
            with open(sys.stdout.fileno(), "wb", closefd=False) as out:
                return write_rows(watched, format, out)
        except BrokenPipeError:
            raise ReaderGoneError from None

    return print_result


def print_table(table: pa.Table, format: Format = "table") -> None:
    """Prints a finished result. If its reader has gone, the command still goes on to its end."""
    with suppress(ReaderGoneError):
        printer(format)(table.to_reader())


def print_rows(names: list[str], rows: Sequence[tuple[object, ...]], format: Format) -> None:
    """Prints rows of Python values under these column names."""
    import pyarrow as pa

    print_table(pa.table({name: [row[n] for row in rows] for n, name in enumerate(names)}), format)


@contextmanager
def progress() -> Iterator[Callable[[int, int, int], None]]:
    """Yields a callback that shows progress: a bar on a terminal, or occasional lines in a log."""
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("reading")
    with ExitStack() as shown:

        def update(done: int, total: int, kept: int) -> None:
            if not bar.live.is_started:  # not before, since its thread would rule out forking
                shown.enter_context(bar)
            bar.update(task, completed=done, total=total, description=f"{kept:,} events kept")

        yield update


def _lines() -> Callable[[int, int, int], None]:
    last = time.monotonic()

    def update(done: int, total: int, kept: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{done:,} of {total:,} read, {kept:,} events kept", file=sys.stderr, flush=True)

    return update
