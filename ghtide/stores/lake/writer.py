"""Commits staged units with their receipts, so that each event is stored once."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, chain
from typing import TypeVar

from msgspec.structs import replace

from ghtide.errors import GhtideError
from ghtide.events.forgotten import Forgotten
from ghtide.stores.lake import metadata
from ghtide.stores.lake.facts import revise_facts
from ghtide.stores.lake.files import DataFile, Folder
from ghtide.stores.lake.inline import INLINE
from ghtide.stores.lake.load import Load, stage_metadata
from ghtide.stores.lake.root import Root
from ghtide.stores.lake.rows import forgotten_keys, repeated_keys
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.sweep import expire, note_replaced, sweep
from ghtide.stores.lake.table import ConflictError, Lake
from ghtide.stores.ledger import Receipt

T = TypeVar("T")
_MOST_CONFLICTS = 100


@contextmanager
def open_writer(lake: Lake) -> Iterator["Writer"]:
    """Opens a writer that works in this process. Any number may be open on a lake at once."""
    with staging_folder(lake) as folder:
        yield Writer(lake, folder)


@contextmanager
def staging_folder(lake: Lake) -> Iterator[Folder]:
    """Takes a writer's lease, and yields its folder. After an error it removes what was staged."""
    folder = Folder(lake.root, os.urandom(6).hex())
    with lake.root.writer_lease(folder.writer):
        lake.add_missing_columns()
        if not all(lake.root.writers(folder.writer).values()):
            sweep(lake, folder)
        expire(lake.root)
        try:
            yield folder
        except BaseException as error:
            if isinstance(error, FileNotFoundError):
                _require_lease(folder)
            with suppress(Exception):  # or else the next writer does it
                sweep(lake, folder)
            raise


def _require_lease(folder: Folder) -> None:
    if not folder.root.has_lease(folder.writer):
        raise GhtideError(
            "this run was silent for so long that another took it for dead and cleared away "
            "what it had not committed; run it again"
        )


class Writer:
    """Deduplicates staged loads, and commits them. `pool` checks and rewrites their files."""

    def __init__(self, lake: Lake, folder: Folder, pool: Executor = INLINE) -> None:
        self.lake, self.folder, self.pool = lake, folder, pool
        self._pending: list[Load] = []
        self._pending_events: dict[str, list[DataFile]] = defaultdict(list)
        self._checked_against: Snapshot | None = None
        self._batch = 0
        self._lead = 0
        """How far past the lake's last batch a load is renumbered. That rewrites its files, and
        without a lead a quicker writer would overtake it each time."""

    def next_batch(self) -> int:
        """Returns a batch number above those of the lake and of this writer so far."""
        self._batch = max(self._batch, self.lake.snapshot.last_batch) + 1
        return self._batch

    def retrying(self, change: Callable[[], T]) -> T:
        """Works a change out again, from the new snapshot, until no other writer comes first."""
        for _ in range(_MOST_CONFLICTS):
            try:
                return change()
            except ConflictError:
                pass
            except FileNotFoundError:
                listed = self.lake.snapshot.all_files
                self.lake.refresh()
                if listed == self.lake.snapshot.all_files:
                    raise  # lost, not purged
        raise GhtideError("other writers keep changing the lake; run this again")

    def change(
        self, add: list[DataFile], remove: Sequence[DataFile] = (), data_change: bool = True
    ) -> None:
        """Commits on top of the snapshot that was last read, or raises `ConflictError`."""
        _require_lease(self.folder)
        noted = [note_replaced(self.lake.root, remove)] if remove else []
        try:
            self.lake.commit(add, remove, data_change)
        except ConflictError:
            self.lake.root.delete(noted)
            raise
        expire(self.lake.root)

    def deduplicate(self, load: Load, keep_repeats: bool = False) -> Load:
        """Returns the load without forgotten people, and without what is stored or queued."""
        return self.deduplicate_all([load], keep_repeats)[0]

    def deduplicate_all(self, loads: list[Load], keep_repeats: bool = False) -> list[Load]:
        """Returns the loads as if each were deduplicated and added in turn."""
        self._checked_against = self._checked_against or self.lake.snapshot
        keys_to_drop = self.retrying(lambda: self._keys_to_drop(loads, keep_repeats))
        folder, revisions = self.folder.keeping(), []
        for load, batch in zip(loads, self._batches(loads), strict=True):
            keys = [keys_to_drop.get(part.events, set()) for part in load.parts]
            changes = any(keys) or any(part.events.last_batch != batch for part in load.parts)
            pool = self.pool if changes else INLINE
            revisions.append(pool.submit(load.revised, folder, keys, batch))
        revised = self.supersede(loads, [revision.result() for revision in revisions])
        return [replace(one, facts=self._deduplicated_facts(one)) for one in revised]

    def supersede(self, old: list[Load], new: list[Load]) -> list[Load]:
        """Discards the files that only the old loads have, and gives the new ones."""
        before, after = ({file for load in loads for file in load.files} for loads in (old, new))
        self.folder.discard(before - after)
        return new

    def add(self, load: Load) -> None:
        """Queues a load that has been deduplicated."""
        self._pending.append(load)
        for part in load.parts:
            self._pending_events[part.events.month].append(part.events)

    def commit(self) -> list[Receipt]:
        """Commits the queued loads at once, and gives their receipts as recorded."""
        receipts = self.retrying(self._commit) if self._pending else []
        self._take_pending()
        return receipts

    def _batches(self, loads: list[Load]) -> list[int]:
        """Returns the loads' batch numbers, raised where they would otherwise fall."""
        least = self._pending[-1].batch if self._pending else self.lake.snapshot.last_batch + 1
        if loads and loads[0].batch < least:
            least += self._lead
        return list(accumulate((load.batch for load in loads), max, initial=least))[1:]

    def _take_pending(self) -> list[Load]:
        loads, self._pending, self._checked_against = self._pending, [], None
        self._pending_events.clear()
        return loads

    def _deduplicated_facts(self, load: Load) -> list[DataFile]:
        files = []
        for file in load.facts:
            people, keys = self.retrying(partial(self._facts_to_drop, file))
            files += revise_facts(self.folder, file, people, keys, load.batch)
        return files

    def _facts_to_drop(self, file: DataFile) -> tuple[Forgotten, set[str]]:
        """No view picks among a push's commits, so they have to be stored once, as events are."""
        snapshot, repeated = self.lake.snapshot, set()
        if file.kind == "fetched":
            staged = [one for load in self._pending for one in load.facts if one.kind == "fetched"]
            fetched = snapshot.files("fetched") + staged
            repeated = repeated_keys(snapshot.root, file, fetched)
        return metadata.read_forgotten(snapshot), repeated

    def _keys_to_drop(self, loads: list[Load], keep_repeats: bool) -> dict[DataFile, set[str]]:
        """Returns the keys to remove from each staged file of events."""
        snapshot, checks = self.lake.snapshot, {}
        staged = [part.events for load in loads for part in load.parts]
        forgotten = metadata.read_forgotten(snapshot) if staged else Forgotten()
        for index, file in enumerate(staged):
            month = file.month  # a key fixes its month
            earlier = chain(
                snapshot.of_month("events", month), self._pending_events[month], staged[:index]
            )
            rivals = [] if keep_repeats else file.overlapping(earlier)
            if rivals or forgotten:
                checks[file] = self.pool.submit(_unwanted, snapshot.root, file, rivals, forgotten)
        return {file: check.result() for file, check in checks.items()}

    def _deduplicate_again(self) -> None:
        loads = self._take_pending()
        try:
            loads = self.deduplicate_all(loads)
        finally:
            for load in loads:
                self.add(load)

    def _commit(self) -> list[Receipt]:
        while self._checked_against is not self.lake.snapshot:
            self._deduplicate_again()
        loads = self._pending
        receipts, written = stage_metadata(self.folder, self.lake.snapshot, loads)
        try:
            self.change([file for load in loads for file in load.files] + written)
        except ConflictError:
            self.folder.discard(written)
            self._lead = 8 * self._lead + 1
            raise
        self._lead = 0
        return receipts


def _unwanted(root: Root, file: DataFile, rivals: list[DataFile], forgotten: Forgotten) -> set[str]:
    return forgotten_keys(root, file, forgotten) | repeated_keys(root, file, rivals)
