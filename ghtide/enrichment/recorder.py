"""Commits what enrichment finds, together with the receipt that says how far it has got."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from ghtide.errors import GhtideError
from ghtide.events.filter import Filter
from ghtide.events.times import now
from ghtide.sources.github.facts import History
from ghtide.stores.lake import metadata
from ghtide.stores.lake.compaction import compact
from ghtide.stores.lake.facts import fact_rows, stage_facts
from ghtide.stores.lake.files import DataFile
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.schema import FactKind
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.writer import Writer
from ghtide.stores.ledger import Receipt, State
from ghtide.wording import counted, some

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COMMITS = 5.0
_MOST_HELD = 100_000
_EVERYTHING = Filter()


class Enrichment(msgspec.Struct):
    """What a run of `enrich` did."""

    requests: int = 0
    """Those that count against the quota."""
    stored: Counter[str] = msgspec.field(default_factory=Counter)
    """Rows by kind: events, fetched (commits), issues, issue_events, comments, users, repos."""
    estimate: int = 0
    """The requests that it expected to need."""
    gone: list[str] = []
    failures: list[str] = []
    """Those for which a rerun may help."""

    def describe(self) -> str:
        names = {"fetched": "commits", "repos": "repositories", "issue_events": "issue events"}
        rows = [
            f"{names.get(kind, kind)} {n:,}"
            for kind, n in self.stored.items()
            if kind != "outcomes"
        ]
        asked = f" in {counted(self.requests, 'counted request')}" if self.requests else ""
        return f"stored{asked}: {', '.join(rows) or 'nothing new'}"


class IncompleteEnrichmentError(GhtideError):
    """Something is left to do. All that was found is stored, and `report` says what."""

    def __init__(self, report: Enrichment) -> None:
        super().__init__(f"{some(report.failures, 3)}; the rest is stored, so run this again")
        self.report = report


class Recorder:
    """Facts are held until a receipt accounts for them, so that a rerun starts where they end."""

    def __init__(self, writer: Writer, source: str) -> None:
        self.writer, self.source = writer, source
        self.report = Enrichment()
        self.began = now().replace(microsecond=0)
        self.forgotten = metadata.read_forgotten(self.snapshot)
        self._latest = {
            (receipt.unit, receipt.subject): receipt
            for receipt in metadata.read_ledger(self.snapshot).receipts
            if receipt.source == source
        }
        self._held: dict[FactKind, list[Any]] = defaultdict(list)
        self._staged: list[DataFile] = []
        self._loads: list[Load] = []
        self._committed_at = time.monotonic()

    @property
    def snapshot(self) -> Snapshot:
        return self.writer.lake.snapshot

    def latest(self, unit: str, subject: str) -> Receipt | None:
        return self._latest.get((unit, self.forgotten.redact(subject)))

    def receipts(self, unit: str) -> list[Receipt]:
        """The job's latest for each subject, oldest first."""
        return sorted((r for r in self._latest.values() if r.unit == unit), key=lambda r: r.read_at)

    def receipt(self, unit: str, subject: str, state: State = "done", **fields: Any) -> Receipt:
        blank = Receipt(source=self.source, unit=unit, state=state, read_at=self.began)
        return replace(blank, subject=subject, role="cursor", **fields)

    def add(self, kind: FactKind, facts: Iterable[msgspec.Struct]) -> None:
        self._held[kind] += facts
        if len(self._held[kind]) >= _MOST_HELD:
            self._stage(kind)

    def add_history(self, history: History) -> None:
        self.add("issues", [history.issue])
        self.add("issue_events", history.events)
        self.add("comments", history.comments)

    def record(self, receipt: Receipt, event_filter: Filter = _EVERYTHING, **contents: Any) -> None:
        self.queue(Load(receipt, event_filter, 0, **contents))

    def queue(self, load: Load) -> None:
        """Call it when all the facts that the load's receipt accounts for have been added."""
        receipt = load.receipt
        self._latest[receipt.unit, self.forgotten.redact(receipt.subject or "")] = receipt
        if self._loads and _supersedes(receipt, self._loads[-1]):
            self._loads.pop()
        self._loads.append(load)

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            self.commit()

    def commit(self) -> None:
        if not self._loads:
            return
        for kind in list(self._held):
            self._stage(kind)
        loads, self._loads = self._loads, []
        loads[0], self._staged = replace(loads[0], facts=loads[0].facts + self._staged), []
        for load in map(self.writer.screen, loads):
            self.writer.add(load)
            for file in load.files:
                self.report.stored[file.kind] += file.rows
        self.writer.commit()
        compact(self.writer)
        self._committed_at = time.monotonic()

    def _stage(self, kind: FactKind) -> None:
        if facts := self._held.pop(kind):
            batch, rows = self.snapshot.last_batch + 1, [fact_rows(kind, facts)]
            seen_at = now().replace(microsecond=0)
            self._staged += stage_facts(self.writer.folder, kind, rows, batch, self.source, seen_at)


def _supersedes(receipt: Receipt, earlier: Load) -> bool:
    """Of the steps that one commit holds, the ledger needs only the last."""
    same = (receipt.unit, receipt.subject) == (earlier.receipt.unit, earlier.receipt.subject)
    return same and not (earlier.files or earlier.names or earlier.bad or earlier.receipt.span)
