"""What happens to a load before its commit: repeats go, and the API and hooks have their say."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ghtide.events.times import now
from ghtide.pipeline.hooks import Hooks
from ghtide.pipeline.local_hooks import Hooked, apply_hooks
from ghtide.pipeline.routes import FEED, without_settled
from ghtide.stores.lake import outcomes
from ghtide.stores.lake.facts import fact_rows, stage_facts
from ghtide.stores.lake.files import DataFile, read_columns
from ghtide.stores.lake.inline import Inline
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.outcomes import Outcome
from ghtide.stores.lake.schema import FactKind
from ghtide.stores.lake.writer import Writer

if TYPE_CHECKING:
    from ghtide.enrichment.ahead import Ahead
    from ghtide.pipeline.shipping import HookBundle
    from ghtide.sources.github.enricher import Enricher

log = logging.getLogger(__name__)


class _Passing(msgspec.Struct):
    """A load on its way through, and what was learnt about its events."""

    load: Load
    outcomes: list[Outcome]
    ahead: "Ahead | None" = None


class Screening:
    def __init__(
        self, writer: Writer, hooks: Hooks, enricher: "Enricher | None", replay: bool, polling: bool
    ) -> None:
        self.writer, self._hooks, self._enricher = writer, hooks, enricher
        self._replay = replay
        self._note_drops = polling  # without it an event comes but once
        self.hook_bundle: HookBundle | None = None
        """If it is set, the hooks run in the writer's pool."""
        self.is_costly = bool(hooks or enricher)
        self.is_stuck = False
        """Keywords cannot be judged any more, since the API may not be asked."""

    def screen(self, load: Load) -> Load:
        return self.screen_all([load])[0]

    def screen_all(self, loads: list[Load]) -> list[Load]:
        """Hooks see only what is new, unless this is a replay."""
        repeats = self._replay and bool(self._hooks)
        passing = list(map(self._without_settled, loads))
        self._screen(passing, keep_repeats=repeats)
        if self._enricher:
            self._enrich(passing, self._enricher)
        if self._hooks:
            self._call_hooks(passing)
        if repeats:
            self._screen(passing, keep_repeats=False)
        return list(map(self._with_facts, passing))

    def warn(self) -> None:
        if self._enricher and self._enricher.failure:
            log.warning(
                "some events were not enriched (%s); 'ghtide enrich' can make up for that",
                self._enricher.failure,
            )

    def _without_settled(self, load: Load) -> _Passing:
        settled = [outcomes.DROPPED] if self._hooks else []
        settled += [outcomes.unmatched(load.event_filter)] if load.event_filter.enriching else []
        return _Passing(*without_settled(self.writer, load, [] if self._replay else settled))

    def _screen(self, passing: list[_Passing], keep_repeats: bool) -> None:
        screened = self.writer.screen_all([one.load for one in passing], keep_repeats)
        for one, load in zip(passing, screened, strict=True):
            one.load = load

    def _enrich(self, passing: list[_Passing], enricher: "Enricher") -> None:
        from ghtide.enrichment.ahead import Ahead

        for one in passing:
            one.ahead = Ahead(enricher)
            one.load = one.ahead.judge(self.writer.folder, one.load)
            self.is_stuck |= one.ahead.is_stuck

    def _call_hooks(self, passing: list[_Passing]) -> None:
        # One load may have lost a repeat to an earlier one, whose hook now drops the first copy.
        noting = self._note_drops or any(one.load.turned_away for one in passing[1:])
        dropped: set[str] = set()
        calls = [self._hooks_on(one, noting) for one in passing]
        for one, (load, drops, complaint) in zip(passing, map(Future.result, calls), strict=True):
            kept = load.receipt.kept - len(dropped & one.load.turned_away)
            load = replace(load, receipt=replace(load.receipt, kept=kept))
            [one.load] = self.writer.supersede([one.load], [load])
            dropped.update(drop.key for drop in drops)
            one.outcomes += drops if self._note_drops else []
            if complaint:
                log.warning("%s", complaint)

    def _hooks_on(self, passing: _Passing, noting: bool) -> Future[Hooked]:
        """The enricher needs this process's token and quota, so with one the hooks run here."""
        folder, ahead = self.writer.folder.keeping(), passing.ahead
        load = replace(passing.load, turned_away=frozenset())
        if self.hook_bundle and load.parts and not ahead:
            return self.writer.pool.submit(self.hook_bundle.apply, folder, load, noting)
        prepare = ahead.prepare if ahead else None
        return Inline().submit(apply_hooks, self._hooks, folder, load, noting, prepare)

    def _with_facts(self, passing: _Passing) -> Load:
        load, found, ahead = passing.load, passing.outcomes, passing.ahead
        if not (found or ahead or load.receipt.unit == FEED):
            return load
        stored = self._times_by_key(load)
        if load.receipt.unit == FEED:
            found += [Outcome(key, time, outcomes.POLLED) for key, time in stored.items()]
        files = self._staged(load, "outcomes", found, load.receipt.source)
        if ahead:
            commits, asked = ahead.facts(stored)
            files += self._staged(load, "fetched", commits, ahead.source)
            files += self._staged(load, "outcomes", asked, ahead.source)
        return self.writer.screen(replace(load, facts=files), keep_repeats=True)

    def _times_by_key(self, load: Load) -> dict[str, datetime]:
        root = self.writer.folder.root
        tables = (read_columns(root, part.events, ["key", "created_at"]) for part in load.parts)
        return {row["key"]: row["created_at"] for table in tables for row in table.to_pylist()}

    def _staged(
        self, load: Load, kind: FactKind, facts: Sequence[msgspec.Struct], source: str
    ) -> list[DataFile]:
        rows = [fact_rows(kind, facts)] if facts else []
        seen_at = now().replace(microsecond=0)
        return stage_facts(self.writer.folder, kind, rows, load.batch, source, seen_at)
