"""The ways in which asking GitHub goes wrong, beside a `TransientError`."""

from ghtide.errors import GhtideError, TransientError, UsageError


class GoneError(GhtideError):
    """HTTP 404, 410 or 451."""


class PrivateError(GhtideError):
    """The token can see the repository, and the public cannot."""


class UnanswerableError(GhtideError):
    """There is such a repository, but it has no answer to this, as to a diff that is too large."""


class OverloadError(TransientError):
    """The query asked for more than GitHub could gather in its time, or send whole."""


class StopError(GhtideError):
    """No other request would fare better: the quota or the budget is spent, or GitHub is down."""


class BadTokenError(StopError, UsageError):
    """HTTP 401."""
