"""Starts runs, one at a time, and remembers across restarts whether it should."""

import logging
import threading
from collections import deque
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from ghtide.bootstrap import archive_source
from ghtide.config import Settings
from ghtide.config.intervals import parse_interval
from ghtide.errors import GhtideError
from ghtide.events.times import HOUR, floor_hour, iso, now
from ghtide.miner.process import Progress, RunProcess
from ghtide.sources.hours import UPLOAD_DELAY
from ghtide.sources.units import public_url
from ghtide.stores.lake.root import lake_root
from ghtide.wording import printable

log = logging.getLogger(__name__)

_LOG_LINES = 1000


class BusyError(GhtideError):
    """Another server mines into the same lake."""


class Status(NamedTuple):
    state: Literal["stopped", "running", "waiting", "finished"] = "stopped"
    progress: Progress = Progress()
    next_run: datetime | None = None
    failed: bool = False
    """Whether the last run did."""


class Miner:
    def __init__(self, settings: Settings) -> None:
        settings.span()  # a mistake in the settings stops the server, not each run
        self.event_filter = settings.filter()
        archive = archive_source(settings, self.event_filter)
        self._location = archive.name
        self.source = public_url(archive.mirror) if archive.prefers_mirror else self._location
        self.status = Status()
        self._settings, self._interval = settings, parse_interval(settings.interval)
        folder = lake_root(settings.store).home / "_miner"
        self._mark = folder / "on"
        self._lake_lock = FileLock(folder / "lock", blocking=False, thread_local=False)
        self._lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._control = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._run: RunProcess | None = None

    def logs(self) -> str:
        return "".join(self._lines.copy())

    def start(self) -> bool:
        """False if it was mining already."""
        with self._control:
            if self.status.state in ("running", "waiting"):
                return False
            self._halt()
            try:
                self._lake_lock.acquire()
                self._mark.write_text(self._job())
            except Timeout:
                raise BusyError("another server is mining into this lake; stop it first") from None
            except OSError as error:
                raise GhtideError(f"cannot write to the lake: {error.strerror}") from None
            self._note("mining started")
            self.status = Status("running")
            self._stopping.clear()
            self._thread = threading.Thread(target=self._mine, daemon=True)
            self._thread.start()
            return True

    def stop(self) -> None:
        with self._control:
            if self.status.state in ("running", "waiting"):
                self._mark.unlink(missing_ok=True)
                self._halt()
                self._note("mining stopped; what was committed is kept")

    def resume(self) -> None:
        """Starts if it was mining when the server last ended."""
        if not self._mark.exists():
            return
        try:
            if self._mark.read_text() == self._job():
                self.start()
            else:  # a bare `ghtide serve` must not widen a watch-list to all of GitHub
                self._note("mining was on with another source or filter, so it is not resumed")
        except GhtideError as error:
            self._note(f"mining is not resumed: {error}")

    def close(self) -> None:
        """Ends the run, but leaves mining on for the next start of the server."""
        with self._control:
            self._halt()

    def _job(self) -> str:
        return sha256(f"{self._location} {self.event_filter.to_json()}".encode()).hexdigest()

    def _halt(self) -> None:
        self._stopping.set()
        while self._thread and self._thread.is_alive():
            if self._run:
                self._run.stop()
            self._thread.join(0.02)

    def _mine(self) -> None:
        ended = Status()
        try:
            while True:
                due = next_run(now(), self._interval)
                failed = not self._run_once()
                if self._stopping.is_set():
                    break
                if self._settings.once:
                    ended = Status("finished", self.status.progress, failed=failed)
                    if not failed:
                        self._mark.unlink(missing_ok=True)
                    self._note(
                        "mining failed; start it to try again" if failed else "mining finished"
                    )
                    break
                self.status = Status("waiting", self.status.progress, due, failed)
                self._note(f"the next run is at {iso(max(due, now()))}")
                if not self._sleep_until(due):
                    break
        finally:
            self._lake_lock.release()
            self.status = ended

    def _run_once(self) -> bool:
        self.status = Status("running")
        self._run = RunProcess(self._settings)
        for news in self._run.output():
            if isinstance(news, Progress):
                self.status = Status("running", news)
            else:
                self._note(news)
        return self._run.succeeded

    def _sleep_until(self, due: datetime) -> bool:
        """False if stopped. It looks at the clock often, since a laptop may have slept."""
        while (left := (due - now()).total_seconds()) > 0:
            if self._stopping.wait(min(left, 30)):
                return False
        return not self._stopping.is_set()

    def _note(self, line: str) -> None:
        log.info("%s", line)
        self._lines.append(f"{iso(now())} {printable(line)}\n")


def next_run(began: datetime, interval: timedelta) -> datetime:
    """Runs that are whole hours apart start just when the archive has a new hour."""
    if interval % HOUR:
        return began + interval
    return floor_hour(began + interval - UPLOAD_DELAY) + UPLOAD_DELAY
