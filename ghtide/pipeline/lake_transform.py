"""Applies the transform to the lake's staged loads, and records what became of their events.

An event whose hook raises is held back and fails its unit, so that the next run tries it again.
In the third such run it becomes a dead letter, and the unit is done.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ghtide.events.times import now
from ghtide.pipeline.staged import EventRef, Task, Transformed, transform_load
from ghtide.pipeline.transform import ATTEMPTS, Transform, broken_hooks
from ghtide.stores.base import FEED
from ghtide.stores.dead_letters import waiting_notice
from ghtide.stores.lake import outcomes
from ghtide.stores.lake.facts import fact_rows, stage_facts
from ghtide.stores.lake.files import DataFile, read_columns
from ghtide.stores.lake.inline import INLINE
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.metadata import read_dead_letters
from ghtide.stores.lake.outcomes import History, Outcome
from ghtide.stores.lake.schema import FactKind
from ghtide.stores.lake.table import ConflictError
from ghtide.stores.lake.writer import Writer
from ghtide.wording import counted

if TYPE_CHECKING:
    from ghtide.pipeline.shipping import HookBundle

log = logging.getLogger(__name__)

_MOST_COUNTED = 10_000
"""Of one hook's first failures in a run. This bounds the memory that a broken hook takes."""


class LakeTransform:
    """The transform of one run into the lake. Call `apply` for all its loads, and then `finish`."""

    def __init__(
        self,
        writer: Writer,
        transform: Transform,
        *,
        replay: bool = False,
        polling: bool = False,
        bundle: "HookBundle | None" = None,
    ) -> None:
        """With `replay`, hooks see stored events too. With a `bundle`, they run on a cluster."""
        self._writer, self._transform, self._bundle = writer, transform, bundle
        self._replay, self._polling = replay, polling
        self._hooks_id = transform.hooks.id
        self._failures = _Failures()
        self._came_again: dict[str, tuple[str, ...]] = {}
        """By the key of each dead letter whose event came again, the types its load dropped."""
        self._held_again: set[str] = set()
        self.is_costly = bool(transform.hooks or transform.enricher)
        """Whether `apply` calls hooks or the API, which a crash before the commit would repeat."""
        self.is_stuck = False
        """Whether keywords cannot be judged any more, since the API may not be asked."""

    def apply(self, loads: list[Load]) -> list[Load]:
        """Returns the loads as they are to be committed: without repeats, and transformed."""
        writer = self._writer
        pairs = [outcomes.without_settled(writer, load, *self._settled(load)) for load in loads]
        loads, histories = [load for load, _ in pairs], [history for _, history in pairs]

        hooks_see_repeats = self._replay and bool(self._transform.hooks)
        loads = writer.deduplicate_all(loads, keep_repeats=hooks_see_repeats)
        results = self._transform_all(loads, histories)
        loads = [result.load for result in results]
        if hooks_see_repeats:
            loads = writer.deduplicate_all(loads)
        return list(map(self._with_records, loads, histories, results))

    def finish(self) -> None:
        """After the last commit: counts the run's failures, and clears and reports dead letters."""
        writer, enricher = self._writer, self._transform.enricher
        self._count_failures()
        waiting = writer.retrying(lambda: read_dead_letters(writer.lake.snapshot))
        passed = self._came_again.keys() - self._held_again
        resolved = [letter for letter in waiting if letter.id in passed]
        if resolved:
            from ghtide.stores.lake.deletion import remove_dead_letters

            dropped = [letter for letter in resolved if letter.type in self._came_again[letter.id]]
            remove_dead_letters(writer, dropped, dropped_by=self._hooks_id)
            remove_dead_letters(writer, resolved)
        if len(waiting) > len(resolved):
            log.warning("%s", waiting_notice(len(waiting) - len(resolved), str(writer.lake.root)))
        if enricher and enricher.failure:
            log.warning(
                "some events were not enriched (%s); 'ghtide enrich' can make up for that",
                enricher.failure,
            )

    def _settled(self, load: Load) -> tuple[str | None, str | None]:
        """The outcomes that spare an event the hooks, and the API. A replay heeds neither."""
        if self._replay:
            return None, None
        dropped = outcomes.dropped(self._hooks_id) if self._hooks_id else None
        unmatched = outcomes.unmatched(load.event_filter) if load.event_filter.enriching else None
        return dropped, unmatched

    def _transform_all(self, loads: list[Load], histories: list[History]) -> list[Transformed]:
        if not self.is_costly:
            return list(map(Transformed, loads))
        # A load may have lost a repeat to an earlier one, whose hook now drops that first copy.
        list_drops = self._polling or any(load.turned_away for load in loads[1:])
        futures = [
            self._start(load, history, list_drops)
            for load, history in zip(loads, histories, strict=True)
        ]
        results: list[Transformed] = []
        dropped: dict[str, str] = {}
        for load, history, future in zip(loads, histories, futures, strict=True):
            result = future.result()
            self._writer.supersede([load], [result.load])
            lost = [dropped[key] for key in load.turned_away if key in dropped]
            result.dropped_types.update(lost)
            result.load = _with_receipt(result.load, kept=result.load.receipt.kept - len(lost))
            dropped.update((drop.key, drop.type) for drop in result.drops)
            self._failures.add(result, history)
            self._review(result)
            results.append(result)
        return results

    def _start(self, load: Load, history: History, list_drops: bool) -> Future[Transformed]:
        """The enricher needs this process's token and quota, so with one the hooks run here."""
        folder, load = self._writer.folder.keeping(), replace(load, turned_away=frozenset())
        task = Task(folder, load, _on_last_attempt(history), list_drops)
        if self._bundle and load.parts and not self._transform.enricher:
            return self._writer.pool.submit(self._bundle.apply, task)
        return INLINE.submit(transform_load, self._transform, task)

    def _review(self, result: Transformed) -> None:
        """Logs what went wrong in a load, and fails its unit if it has events to try again."""
        load, enricher = result.load, self._transform.enricher
        for letter in load.dead_letters:
            log.warning("dead letter %s: %s", letter.id, letter.reason)
        reason = None
        if enricher and result.undecided:
            pushes = counted(len(result.undecided), "push event")
            reason = f"{pushes} could not be enriched: {enricher.failure}"
            self.is_stuck |= self._transform.is_out_of_requests
        if enricher and result.gone:
            self._review_gone(result, enricher.github.url)
        if result.failures:
            first = result.failures[0]
            log.warning("the hook for %s %s raised %s", first.type, first.key, result.first_error)
            # The error's text may name a person, so the ledger gets only its type.
            error_type = result.first_error.partition(":")[0]
            reason = f"a hook raised {error_type} on {counted(len(result.failures), 'event')}"
        if reason:
            copy_is_sound = {"version": None, "validator": None}
            result.load = _with_receipt(result.load, state="failed", reason=reason, **copy_is_sound)

    def _review_gone(self, result: Transformed, api: str) -> None:
        load, pushes = result.load, counted(result.gone, "push event")
        lost = f"{load.receipt.unit}: the commits of {pushes} are gone from {api}"
        if not self._transform.doubts_api:
            log.warning("%s, so no keyword finds them", lost)
            return
        # The unit counts as read without enriching, so that the next run reads it again.
        log.warning("%s, which knows none of the repositories; check GITHUB_API_URL", lost)
        result.undecided += result.unmatched
        result.unmatched = []
        result.load = replace(load, event_filter=replace(load.event_filter, enriching=False))

    def _with_records(self, load: Load, history: History, result: Transformed) -> Load:
        """Adds the drops to the load's receipt, and stages the facts about its events."""
        found = [*history.also_archived, *self._failures.provisional()]
        dropped_types = result.dropped_types | history.dropped_types
        if self._hooks_id and dropped_types:
            load = _with_receipt(load, dropped=tuple(sorted(dropped_types)), hooks=self._hooks_id)
            # Only these two bring a dropped event again unasked.
            if self._polling or load.receipt.state == "failed":
                found += _outcomes(result.drops, outcomes.dropped(self._hooks_id))
        last_attempt = _on_last_attempt(history)
        self._came_again |= dict.fromkeys(last_attempt, load.receipt.dropped)
        self._held_again |= last_attempt & {one.key for one in result.undecided + result.unmatched}
        self._held_again.update(letter.id for letter in load.dead_letters)

        is_poll, enricher = load.receipt.unit == FEED, self._transform.enricher
        stored = self._times_by_key(load) if is_poll or result.fetched else {}
        if is_poll:
            found += [Outcome(key, time, outcomes.POLLED) for key, time in stored.items()]
        files = self._stage("outcomes", found, load.batch, load.receipt.source)
        if enricher:
            fetched = [(push, pushed) for push, pushed in result.fetched if push.key in stored]
            commits = [commit for push, pushed in fetched for commit in pushed.beyond(push)]
            asked = [Outcome(push.key, push.created_at, one.outcome) for push, one in fetched]
            asked += _outcomes(result.unmatched, outcomes.unmatched(load.event_filter))
            files += self._stage("fetched", commits, load.batch, enricher.github.url)
            files += self._stage("outcomes", asked, load.batch, enricher.github.url)
        if not files:
            return load
        return self._writer.deduplicate(replace(load, facts=files), keep_repeats=True)

    def _count_failures(self) -> None:
        writer = self._writer
        counted_failures, complaints = self._failures.judge()
        for complaint in complaints:
            log.warning("%s; they are held back until it is fixed", complaint)

        def attempt() -> None:
            files = self._stage("outcomes", counted_failures, writer.next_batch(), "hooks")
            try:
                writer.change(files)
            except ConflictError:
                writer.folder.discard(files)
                raise

        if counted_failures:
            writer.retrying(attempt)

    def _times_by_key(self, load: Load) -> dict[str, datetime]:
        root = self._writer.folder.root
        tables = (read_columns(root, part.events, ["key", "created_at"]) for part in load.parts)
        return {row["key"]: row["created_at"] for table in tables for row in table.to_pylist()}

    def _stage(
        self, kind: FactKind, facts: Sequence[msgspec.Struct], batch: int, source: str
    ) -> list[DataFile]:
        if not facts:
            return []
        seen_at = now().replace(microsecond=0)
        rows = [fact_rows(kind, facts)]
        return stage_facts(self._writer.folder, kind, rows, batch, source, seen_at)


class _Failures:
    """The hooks' failures in one run, which count against their events unless a hook is broken."""

    def __init__(self) -> None:
        self._passed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        """The failures of events that have none counted yet."""
        self._balance_of_new: Counter[str] = Counter()
        """Passes minus failures, in the loads that are no retry."""
        self._first: dict[str, set[EventRef]] = defaultdict(set)
        self._unrecorded: dict[str, list[EventRef]] = defaultdict(list)
        self._excused: set[EventRef] = set()
        """Events whose earlier failures were put down to a broken hook."""
        self._repeated: dict[EventRef, int] = {}

    def add(self, result: Transformed, history: History) -> None:
        self._passed += result.passed
        if not history.failed_runs:
            self._balance_of_new.update(result.passed)
            self._balance_of_new.subtract(one.type for one in result.failures)
        for one in result.failures:
            if one in self._first[one.type]:
                continue
            # A rerun calls a hook only for the events that failed, which says nothing of the hook.
            if runs := history.failed_runs.get(one.key):
                self._repeated[one] = runs + 1
                continue
            self._failed[one.type] += 1
            if len(self._first[one.type]) < _MOST_COUNTED:
                self._first[one.type].add(one)
                if runs == 0:
                    self._excused.add(one)
                else:
                    self._unrecorded[one.type].append(one)

    def provisional(self) -> list[Outcome]:
        """Returns the first failures of hooks that have mostly worked so far.

        They are committed with the passes, which the rerun of an interrupted run will not see.
        """
        working = [type for type in self._unrecorded if self._passed[type] >= self._failed[type]]
        first = [one for type in working for one in self._unrecorded.pop(type)]
        return _outcomes(first, outcomes.FAILED_PROVISIONALLY)

    def judge(self) -> tuple[list[Outcome], list[str]]:
        """Returns the outcomes of the failures, and a sentence per broken hook."""
        suspects = broken_hooks(self._failed, self._passed)
        # A hook that works for new events is not broken, however many old ones it fails for.
        broken = {type: why for type, why in suspects.items() if self._balance_of_new[type] <= 0}
        runs = {one: count for one, count in self._repeated.items() if one.type not in broken}
        for type, first in self._first.items():
            if type in broken:
                runs |= dict.fromkeys(first - self._excused, 0)
            else:
                runs |= dict.fromkeys(first, 1)
        found = [Outcome(one.key, one.created_at, outcomes.failed(n)) for one, n in runs.items()]
        return found, list(broken.values())


def _on_last_attempt(history: History) -> frozenset[str]:
    return frozenset(key for key, runs in history.failed_runs.items() if runs >= ATTEMPTS - 1)


def _outcomes(events: Iterable[EventRef], outcome: str) -> list[Outcome]:
    return [Outcome(one.key, one.created_at, outcome) for one in events]


def _with_receipt(load: Load, **changes: object) -> Load:
    return replace(load, receipt=replace(load.receipt, **changes))
