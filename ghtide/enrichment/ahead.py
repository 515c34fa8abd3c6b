"""Enriches a load ahead of its keywords and hooks."""

import logging
from collections.abc import Container

from msgspec.structs import replace

from ghtide.events.event import Event
from ghtide.pipeline.routes import FEED
from ghtide.sources.github.commits import Pushed
from ghtide.sources.github.enricher import Enricher
from ghtide.sources.github.facts import Fetched
from ghtide.sources.github.failures import StopError
from ghtide.stores.lake.files import Folder
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.outcomes import Outcome, unmatched
from ghtide.stores.lake.rows import events_of_types, revise
from ghtide.stores.lake.staging import Part
from ghtide.wording import counted

log = logging.getLogger(__name__)


class Ahead:
    """The events are stored as they came, and what the API told is stored beside them."""

    def __init__(self, enricher: Enricher) -> None:
        self._enricher, self.source = enricher, enricher.github.url
        self._asked: dict[str, tuple[Event, Pushed | None]] = {}
        self._unmatched: list[Outcome] = []
        self.is_stuck = False

    def judge(self, folder: Folder, load: Load) -> Load:
        """If keywords cannot judge a push yet, it is held back and the unit fails."""
        lacking = [_lacking(folder, part) for part in load.parts]
        if (pushes := [push for some in lacking for push in some]) and load.receipt.unit != FEED:
            needed = len(pushes) + len({push.repo for push in pushes})
            log.info("%s: %s", load.receipt.unit, self._enricher.github.limits.foretell(needed))
        keywords = load.event_filter.keywords
        parts, left_out, undecided, gone = [], 0, 0, 0
        for part, pushes in zip(load.parts, lacking, strict=True):
            keys_to_drop = set()
            for push in pushes:
                pushed = self._enricher.pushed(push)
                if load.event_filter.finds_keyword(push) or (pushed and pushed.holds_any(keywords)):
                    self._asked[push.key] = push, pushed
                    continue
                keys_to_drop.add(push.key)
                if pushed is None:
                    undecided += 1
                    continue
                self._unmatched.append(
                    Outcome(push.key, push.created_at, unmatched(load.event_filter))
                )
                gone += pushed.outcome == "gone"
            parts += revise(folder, part, keys_to_drop, load.batch)
            left_out += len(keys_to_drop)

        if gone:
            load = self._with_gone(load, gone)
        receipt = replace(load.receipt, kept=load.receipt.kept - left_out)
        if undecided:
            failure = self._enricher.failure
            reason = f"{counted(undecided, 'push event')} could not be enriched: {failure}"
            receipt = replace(receipt, state="failed", reason=reason, version=None)
            self.is_stuck = isinstance(failure, StopError)
        return replace(load, parts=parts, receipt=receipt)

    def _with_gone(self, load: Load, gone: int) -> Load:
        unit, pushes = load.receipt.unit, counted(gone, "push event")
        lost = f"{unit}: the commits of {pushes} are gone from {self.source}"
        if not self._enricher.repo_infos.found_none:
            log.warning("%s, so no keyword finds them", lost)
            return load
        # The address may be wrong. So the unit counts as read without enriching, to be read again.
        log.warning("%s, which knows none of the repositories; check GITHUB_API_URL", lost)
        self._unmatched.clear()
        return replace(load, event_filter=replace(load.event_filter, enriching=False))

    def prepare(self, event: Event) -> Event:
        """The event as hooks see it."""
        if event.key in self._asked:
            return self._enricher.with_commits(*self._asked[event.key])
        return self._enricher.complete(event)

    def facts(self, stored: Container[str]) -> tuple[list[Fetched], list[Outcome]]:
        commits, outcomes = [], list(self._unmatched)
        for push, pushed in self._asked.values():
            if pushed and push.key in stored:
                commits += pushed.beyond(push)
                outcomes.append(Outcome(push.key, push.created_at, pushed.outcome))
        return commits, outcomes


def _lacking(folder: Folder, part: Part) -> list[Event]:
    pushes = events_of_types(folder.root, part.events, "PushEvent".__eq__)
    return [push for push in pushes if push.lacks_commits]
