"""How reading from a network or a file fails.

A `TransientError` may pass, so it is worth a retry. Any other `GhtideError` is terminal.
"""

from ghtide.errors import GhtideError, TransientError


class NotFoundError(GhtideError):
    """The source says that it has no such file or table."""


class DamagedError(GhtideError):
    """The bytes arrived, but they are not a whole file of the expected format."""


class CorruptError(DamagedError):
    """Bytes were changed somewhere, so nothing that was read before can be trusted."""


class NetworkError(TransientError):
    """A request got no whole response. The message is the cause, such as "Connection refused"."""


class StalledError(NetworkError):
    """The server fell silent, or sent too slowly. Each attempt therefore takes long."""


class TruncatedError(NetworkError):
    """The server took the request, and then dropped the connection or garbled the body."""


class RedirectError(NetworkError):
    """The server's redirects are malformed or endless."""


class RefusedError(TransientError):
    """The server answered with an error status, and may have said how many seconds to wait."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ForbiddenError(RefusedError):
    """HTTP 403, which never means that a file is missing."""
