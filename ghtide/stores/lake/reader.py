"""Reading the lake while others change it."""

from collections.abc import Callable
from typing import TypeVar

from ghtide.errors import GhtideError
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.sweep import try_to_expire
from ghtide.stores.lake.table import Lake

T = TypeVar("T")
_ATTEMPTS = 10


def reading(lake: Lake, read: Callable[[Snapshot], T]) -> T:
    """Reads the current snapshot, and starts over if a purge removes one of its files meanwhile."""
    try_to_expire(lake.root)
    for _ in range(_ATTEMPTS):
        snapshot = lake.snapshot
        try:
            return read(snapshot)
        except Exception:
            stored = lake.root.data_files()
            if not (gone := {file for file in snapshot.all_files if file.path not in stored}):
                raise
            lake.refresh()
            if lost := gone.intersection(lake.snapshot.all_files):
                raise GhtideError(
                    f"the lake has lost {lost.pop().path}; run 'ghtide verify'"
                ) from None
    raise GhtideError("the lake's files keep being purged; try again")
