"""Chooses between GH Archive and the mirror, which has far more of the recent events."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from ghtide.config import Settings
from ghtide.config.model import SITE_NAMES
from ghtide.enrichment.api import missing_for_polling
from ghtide.errors import UsageError
from ghtide.events.filter import Filter
from ghtide.sources.units import Unit, hour_units, is_url, public_url
from ghtide.wording import size

log = logging.getLogger(__name__)

MIRROR_FROM = datetime(2026, 9, 6, tzinfo=UTC)
MIRROR_HOUR_BYTES = 400 * 10**6


class Sites(NamedTuple):
    """Where a run takes its hours from."""

    location: str
    """A site's URL or, for the extractor, a folder."""
    mirror: str
    """The mirror's URL."""
    prefers_mirror: bool = False
    """The hours that the mirror can have come from there, and from `location` if that fails."""
    equivalent: frozenset[str] = frozenset()
    """Sources in the ledger of which any will do for an hour."""

    def units(self, hours: list[datetime] | None) -> list[Unit]:
        """The units of these hours; without hours, all of a folder's."""
        if not (hours and is_url(self.location)):
            return hour_units(self.location, hours)
        if self.is_mirror(public_url(self.location)):
            if hours[0] < MIRROR_FROM:
                raise UsageError(
                    "the mirror has no hour before 2026-09-06; give --from 2026-09-06 or later, "
                    "and read earlier hours with --source gharchive"
                )
            return list(self._mirror_units(self.location, hours))
        if not self.prefers_mirror:
            return hour_units(self.location, hours)
        earlier = [hour for hour in hours if hour < MIRROR_FROM]
        later = [hour for hour in hours if hour >= MIRROR_FROM]
        mirrored = self._mirror_units(self.mirror, later)
        pairs = zip(mirrored, hour_units(self.location, later), strict=True)
        preferred = [replace(unit, fallback=fallback) for unit, fallback in pairs]
        return hour_units(self.location, earlier) + preferred

    def is_mirror(self, source: str) -> bool:
        """Whether a unit's or a receipt's source is the mirror."""
        return source == public_url(self.mirror)

    @staticmethod
    def _mirror_units(url: str, hours: list[datetime]) -> Iterator[Unit]:
        return (replace(unit, size=MIRROR_HOUR_BYTES) for unit in hour_units(url, hours))


def choose_sites(settings: Settings, event_filter: Filter) -> Sites:
    """The sites of a local run. With no source set, one that cannot poll prefers the mirror."""
    if settings.source:
        location = settings.located_source()
        if location in SITE_NAMES:
            log.info("reading ./%s, since it exists; for the site, give its URL", location)
        return Sites(location, settings.mirror_url)
    cannot_poll = settings.no_polling or bool(missing_for_polling(event_filter))
    return Sites(settings.gharchive_url, settings.mirror_url, cannot_poll, both_sites(settings))


def both_sites(settings: Settings) -> frozenset[str]:
    """GH Archive and the mirror, as the ledger names them."""
    return frozenset(map(public_url, (settings.gharchive_url, settings.mirror_url)))


def explain_mirror(sites: Sites, event_filter: Filter, is_following: bool) -> None:
    """Tells a run that is about to download from the mirror what that entails."""
    if sites.prefers_mirror:
        missing = " and ".join(missing_for_polling(event_filter))
        log.info(
            "GH Archive now misses most events, so hours from 2026-09-06 come from a third party's "
            "mirror, at about %s each. To avoid that, %s, so that a run without a range polls "
            "GitHub's API; or give --source gharchive",
            size(MIRROR_HOUR_BYTES),
            f"give {missing}" if missing else "leave out --no-polling",
        )
    if not is_following:
        log.info(
            "the mirror files events by when it saw them, often an hour or two after they "
            "happened; to have most of the range's last events, end it two hours later"
        )
