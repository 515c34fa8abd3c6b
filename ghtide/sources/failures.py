"""The ways in which reading a unit goes wrong. Each leads to a different receipt."""

from ghtide.errors import GhtideError, TransientError


class NotFoundError(GhtideError):
    """The source says that it has no such file or table."""


class RefusedError(TransientError):
    """The site refused, and may have said for how many seconds."""

    retry_after: float | None = None


class ForbiddenError(RefusedError):
    """HTTP 403, which never means that an hour is missing."""


class StalledError(TransientError):
    """The site fell silent, or sent too slowly. Each attempt therefore takes long."""


class DamagedError(GhtideError):
    """The bytes arrived, but they are not a whole file of events."""


class CorruptError(DamagedError):
    """Bytes were changed somewhere, so nothing that was read before can be trusted."""
