"""A lake's newest snapshot, for a program that runs on while others write."""

import threading
import time
from pathlib import Path

from ghtide.stores.lake.root import lake_root
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.sweep import try_to_expire
from ghtide.stores.lake.table import Lake, commit_path

_SECONDS_BETWEEN_EXPIRIES = 600


class Latest:
    """Threads may share one. It gives the same snapshot for as long as nothing is committed."""

    def __init__(self, store: str | Path) -> None:
        self._root = lake_root(store)
        self._lock = threading.Lock()
        self._snapshot = Snapshot(self._root, [])
        self._version: int | None = None
        self._committed_at: float | None = None
        self._next_expiry = 0.0

    def snapshot(self) -> Snapshot:
        """It has no files while there is no lake."""
        snapshot = self._newest()
        if time.time() >= self._next_expiry:
            self._next_expiry = time.time() + _SECONDS_BETWEEN_EXPIRIES
            try_to_expire(self._root)
        return snapshot

    def _newest(self) -> Snapshot:
        with self._lock:
            if self._version is None or not self._is_current(self._version):
                if lake := Lake.find(str(self._root)):
                    self._snapshot, self._version = lake.snapshot, lake.version
                    self._committed_at = self._root.modified(commit_path(lake.version))
                elif self._version is not None:
                    self._snapshot, self._version = Snapshot(self._root, []), None
            return self._snapshot

    def _is_current(self, version: int) -> bool:
        """The time tells our commit from one of the same number in a lake that was made anew."""
        ours, following = (self._root.modified(commit_path(n)) for n in (version, version + 1))
        return following is None and ours == self._committed_at
