"""Reads one unit, from a site or from disk, and says how that went."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from time import sleep
from typing import Literal, Protocol

from ghtide.errors import GhtideError, TransientError
from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.sources.decoder import EventDecoder
from ghtide.sources.failures import (
    CorruptError,
    DamagedError,
    ForbiddenError,
    NotFoundError,
    StalledError,
)
from ghtide.sources.formats import read_records
from ghtide.sources.manifest import Manifest, manifest_location, parse_manifest
from ghtide.sources.prefilter import needles
from ghtide.sources.streams import file_chunks
from ghtide.sources.units import Unit

ATTEMPTS = 4
_WITHOUT_MANIFESTS = "https://data.gharchive.org"


class Sink(Protocol):
    def add(self, events: list[Event]) -> None:
        """Takes events. After a retry it is given some of them again."""

    def retract(self) -> None:
        """Drops what it was given, as far as it still can."""


class Reading:
    """The outcome of reading a unit. Whatever is readable goes to the sink, even on failure."""

    def __init__(
        self, unit: Unit, event_filter: Filter, keep_emails: bool, prefilter: bool
    ) -> None:
        self.unit = unit
        self.state: Literal["done", "missing", "failed"] = "missing"
        self.reason: str | None = None
        self.version: str | None = None
        self.decoder = EventDecoder(event_filter, keep_emails)
        """That of the attempt that got furthest."""
        # A file that is not an hour has its span measured, which takes every record.
        self._needles = needles(event_filter) if prefilter and unit.hour else []

    def run(self, sink: Sink) -> None:
        if self.unit.location is None:
            return
        try:
            if self.unit.remote:
                self._with_retries(self.unit.location, sink)
            else:
                self._attempt(self.unit.location, sink)
        except NotFoundError as error:
            # A link to one file names something that should be there.
            lacking = self.unit.hour and not self.decoder.seen
            self.state, self.reason = "missing" if lacking else "failed", str(error)
        except DamagedError as error:
            self.state, self.reason = "failed", str(error)
            self.version = self.unit.version or f"damaged after {self.decoder.seen} events"
        except TransientError as error:
            self.state, self.reason = "failed", str(error)
        else:
            self.state, self.version = "done", self.unit.version

    def _with_retries(self, url: str, sink: Sink) -> None:
        """A plain loop, since importing tenacity would take a tenth of a short run."""
        from ghtide.sources.web import pause

        for attempt in range(1, ATTEMPTS):
            try:
                return self._attempt(url, sink)
            except StalledError:
                if attempt > 1 or self.unit.fallback or self.unit.optional:
                    raise
            except (TransientError, DamagedError) as error:
                sleep(pause(error, attempt))
        return self._attempt(url, sink)

    def _attempt(self, location: str, sink: Sink) -> None:
        is_other = not self.unit.hour
        decoder = EventDecoder(
            self.decoder.event_filter,
            self.decoder.keep_emails,
            track_span=is_other,
            expect_private=is_other,
        )
        manifest = self._manifest(location)
        chunks = self._open(location)
        try:
            stream = manifest.watch(chunks) if manifest else chunks
            for events in decoder.decode(read_records(stream, self._needles)):
                sink.add(events)
            decoder.require_events()
            if not (decoder.seen or self.unit.hour):  # only an hour can be rightly empty
                raise DamagedError("it holds no GitHub event: it is empty")
            if manifest:
                manifest.check(decoder.seen + decoder.bad)
        except CorruptError:
            sink.retract()
            raise
        except GhtideError:
            decoder = max(self.decoder, decoder, key=lambda attempt: attempt.seen + attempt.bad)
            raise
        finally:
            self.decoder = decoder

    def _open(self, location: str) -> Iterator[bytes]:
        if not self.unit.remote:
            return file_chunks(location)
        from ghtide.sources.download import download

        return download(location)

    def _manifest(self, location: str) -> Manifest | None:
        beside = manifest_location(location)
        if beside is None or self.unit.hour is None or self.unit.source == _WITHOUT_MANIFESTS:
            return None
        if not self.unit.remote and not Path(beside).exists():
            return None
        # Buckets answer 403 for what they lack. Any other refusal fails the attempt.
        with suppress(NotFoundError, ForbiddenError):
            return parse_manifest(b"".join(islice(self._open(beside), 64)))
        return None
