"""Finds the boards that the lake's present state calls for, and builds them if no one has yet.

They lie in `_derived/rankings/EDITION/STAMP`. A build is made under another name and then renamed,
so readers need no lock.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from ghtide.digests import digest
from ghtide.errors import GhtideError
from ghtide.events import fields
from ghtide.events.bots import Bots
from ghtide.query.latest import Latest
from ghtide.rankings import stored
from ghtide.rankings.boards import Boards
from ghtide.rankings.places.geocoder import Geocoder
from ghtide.scratch import draft_of, scratch_folder
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.wording import counted

log = logging.getLogger(__name__)

_PIECES = "pieces"
_ATTEMPTS = 5
LARGE = 1_000_000
"""From this many records, a build takes seconds."""


class Wanted(NamedTuple):
    """Everything that boards depend on."""

    snapshot: Snapshot
    geocoder: Geocoder
    bots: Bots

    @property
    def edition(self) -> str:
        """Nothing of another edition may be shown or reused: it may name someone forgotten."""
        from ghtide.stores.lake.metadata import read_forgotten

        # Reading notes takes an import that most lakes can do without.
        forgotten = read_forgotten(self.snapshot) if self.snapshot.files("deletions") else ()
        return digest(stored.FORMAT, _rules(), sorted(forgotten))

    @property
    def stamp(self) -> str:
        files = self.snapshot.files("events", "commits", "fetched", "issues", "users", "repos")
        bots = self.bots.condition("login", "typed")
        return digest(self.geocoder.edition, bots, [file.path for file in files])

    @property
    def folder(self) -> Path:
        return self.snapshot.root.home / "_derived" / "rankings" / self.edition / self.stamp


def current_boards(lake: Latest, geocoder: Geocoder, bots: Bots) -> tuple[Wanted, Boards]:
    for attempts_left in reversed(range(_ATTEMPTS)):
        wanted = Wanted(lake.snapshot(), geocoder, bots)
        try:
            boards = opened(wanted.folder) or _built(wanted)
        except (GhtideError, OSError):
            # `ghtide forget` may have removed the lake's files or ours meanwhile.
            if attempts_left and (lake.snapshot() is not wanted.snapshot or _is_removed(wanted)):
                continue
            raise
        if Wanted(lake.snapshot(), geocoder, bots).edition == wanted.edition:
            return wanted, boards
        shutil.rmtree(wanted.folder.parent, ignore_errors=True)
    raise GhtideError("people keep being forgotten while the boards are built; try again")


@cache
def _rules() -> str:
    """Changes with the code that decides what a piece or a board holds."""
    sources = sorted(Path(__file__).with_name("building").glob("*.*"))
    return digest([path.read_bytes() for path in (*sources, Path(fields.__file__))])


def _is_removed(wanted: Wanted) -> bool:
    return not wanted.folder.parent.exists()


def opened(folder: Path) -> Boards | None:
    with suppress(OSError, pa.ArrowException, msgspec.DecodeError):  # absent, or damaged
        return Boards(folder)
    return None


def _built(wanted: Wanted) -> Boards:
    from ghtide.rankings.building import build

    folder = wanted.folder
    with _workplace(wanted) as home:
        if boards := opened(folder):  # another process had the lock
            return boards
        if (rows := stored.records_in(wanted.snapshot)) >= LARGE:
            log.info("ranking anew from %s", counted(rows, "record"))
        (home / _PIECES).mkdir(exist_ok=True)
        earlier = next((one for one in folder.parent.glob("*") if _has_answers(one, wanted)), None)
        with draft_of(home / folder.name) as draft:
            draft.mkdir()
            kept, new = folder.parent / _PIECES, home / _PIECES
            build(wanted.snapshot, wanted.geocoder, wanted.bots, draft, kept, new, earlier)
            boards = Boards(draft)
            _remove(one for one in home.iterdir() if one.name not in (_PIECES, draft.parent.name))
    return boards


@contextmanager
def _workplace(wanted: Wanted) -> Iterator[Path]:
    """The edition's folder, locked. Without a lake to write in, one that goes afterwards."""
    from filelock import FileLock

    home = wanted.folder.parent
    with ExitStack() as stack:
        try:
            if not wanted.snapshot.all_files:
                raise FileNotFoundError
            home.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=home.parent).close()
            stack.enter_context(FileLock(home.parent / "lock"))
            _remove(one for one in home.parent.iterdir() if one != home and one.is_dir())
            home.mkdir(exist_ok=True)
        except OSError:
            home = stack.enter_context(scratch_folder())
        yield home


def _has_answers(folder: Path, wanted: Wanted) -> bool:
    boards = opened(folder)
    return boards is not None and boards.manifest.geocoder == wanted.geocoder.edition


def _remove(folders: Iterable[Path]) -> None:
    for folder in list(folders):
        shutil.rmtree(folder, ignore_errors=True)
