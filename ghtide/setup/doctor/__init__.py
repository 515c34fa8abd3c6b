"""`ghtide doctor`: tries what the settings name, changes nothing, and says how to mend it."""

from collections.abc import Iterator

import pyarrow as pa

from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.setup.doctor import cloud, local, remote
from ghtide.setup.doctor.findings import Finding, as_table, failure


def doctor(settings: Settings, *, online: bool = False) -> pa.Table:
    """A row for each check: check, status (ok, warning, failed or skipped), detail and fix.

    Only hosts that the settings name are asked; with `online`, the archive and GitHub too.
    Each has `settings.check_timeout` seconds to answer.
    """
    return as_table(_findings(settings, online))


def unloadable(error: UsageError) -> pa.Table:
    """The report when the settings do not even load."""
    return as_table([failure("settings", error, local.CORRECT_IT)])


def _findings(settings: Settings, online: bool) -> Iterator[Finding]:
    yield local.values(settings)
    yield local.watchlist(settings)
    yield local.hooks(settings)
    yield remote.lake(settings)
    yield remote.source(settings, online)
    yield remote.github(settings, online)
    yield remote.cluster(settings)
    yield from cloud.findings(settings)
