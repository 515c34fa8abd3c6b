"""The boards of a server, which follow the lake while others write to it.

Nothing is built until someone asks. A small lake's boards are built while they wait. A large one's
are built in the background, at most a tenth of the time, and the last ones are shown meanwhile.
"""

import logging
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ghtide.errors import TransientError
from ghtide.events.bots import Bots
from ghtide.query.latest import Latest
from ghtide.rankings.boards import Boards
from ghtide.rankings.cache import LARGE, Wanted, current_boards, opened
from ghtide.rankings.places.geocoder import Geocoder

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 25
"""How long a request waits for a build, which goes on without it."""
_REST = 9
"""After a long build, so many times its length pass before the next."""
_REST_AFTER_FAILURE = 60


class Shown(NamedTuple):
    boards: Boards
    geocoder: Geocoder
    folder: Path
    is_behind: bool = False
    """Whether the lake has changed since they were built."""


class LiveBoards:
    """Threads may share one."""

    def __init__(self, lake: Latest, places: str | Path | None, bots: Bots) -> None:
        self._lake, self._places, self._bots = lake, places, bots
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "rankings")
        self._geocoder: tuple[int | None, Geocoder] | None = None
        self._wanted: tuple[Wanted, Path] | None = None
        self._shown: Shown | None = None
        self._building: Future[None] | None = None
        self._rest_until = 0.0

    def open_if_built(self) -> Boards | None:
        with self._lock:
            wanted, folder = self._now_wanted()
            if boards := opened(folder):
                self._shown = Shown(boards, wanted.geocoder, folder)
            return boards

    def get(self) -> Shown:
        patient_until = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with self._lock:
                wanted, folder = self._now_wanted()
                if self._shown and self._shown.folder.parent != folder.parent:
                    self._shown = None  # someone has been forgotten since
                if (shown := self._shown) and shown.folder == folder:
                    return shown
                if shown and time.monotonic() < self._rest_until:
                    return shown._replace(is_behind=True)
                if self._building is None or self._building.done():
                    self._building = self._thread.submit(self._build, wanted.geocoder)
                building = self._building
            left = patient_until - time.monotonic()
            if shown and (left <= 0 or _is_slow(shown.boards)):
                return shown._replace(is_behind=True)
            if left <= 0:
                raise TransientError("the rankings are being built; try again in a minute")
            if wait([building], left).done and not shown:
                building.result()  # raises what it failed with

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _now_wanted(self) -> tuple[Wanted, Path]:
        changed_at = None
        with suppress(OSError):  # reading it says why
            changed_at = os.stat(self._places).st_mtime_ns if self._places else None
        if self._geocoder is None or self._geocoder[0] != changed_at:
            self._geocoder = changed_at, Geocoder(self._places)
        wanted = Wanted(self._lake.snapshot(), self._geocoder[1], self._bots)
        if self._wanted is None or self._wanted[0] != wanted:
            self._wanted = wanted, wanted.folder
        return self._wanted

    def _build(self, geocoder: Geocoder) -> None:
        began = time.monotonic()
        try:
            built, boards = current_boards(self._lake, geocoder, self._bots)
        except Exception as error:
            log.error("the rankings could not be built: %s", error)
            self._rest_until = time.monotonic() + _REST_AFTER_FAILURE
            raise
        if _is_slow(boards):
            self._rest_until = time.monotonic() + _REST * (time.monotonic() - began)
        with self._lock:
            self._shown = Shown(boards, geocoder, built.folder)


def _is_slow(boards: Boards) -> bool:
    """By their size and not by the clock, which a busy moment would mislead."""
    return boards.manifest.records >= LARGE
