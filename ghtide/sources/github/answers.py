"""What an answer of GitHub's says, and what kind of refusal it is."""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from ghtide.errors import GhtideError, TransientError
from ghtide.events.payloads import repair
from ghtide.io.http import Response
from ghtide.sources.github.failures import GoneError, UnanswerableError

T = TypeVar("T")

_FOREIGN = "the answer is not what GitHub's API gives"
_OVERLOAD = re.compile("something went wrong while executing your query|timeout|timedout", re.I)


class Problem(msgspec.Struct):
    """One of a GraphQL answer's errors, or the body of a refusal."""

    message: str = ""
    type: str = ""
    path: list[str | int] = []


class _Errors(msgspec.Struct):
    errors: list[Problem] = []


class Answer(_Errors):
    data: dict[str, Any] | None = None


class _Fields(dict[str, Any]):
    """GraphQL gives each field that was asked for, if only as null. Another server may not."""

    def __missing__(self, name: str) -> Any:
        raise TransientError(f"{_FOREIGN}: it lacks `{name}`")


def insisting(data: Any) -> Any:
    """GraphQL's data, in which a missing field is a failure of the request."""
    if isinstance(data, dict):
        return _Fields({name: insisting(value) for name, value in data.items()})
    return list(map(insisting, data)) if isinstance(data, list) else data


def kind_of(refusal: Response) -> type[GhtideError]:
    """Two refusals last, although their statuses do not say so."""
    status, text = refusal.status, refusal.data.lower()
    if status in (404, 410, 451) or (status == 403 and b"repository access blocked" in text):
        return GoneError
    if status in (409, 422) or b"diff is taking too long" in text:
        return UnanswerableError
    return TransientError


def is_rate_limit(response: Response, is_query: bool) -> bool:
    """GraphQL says so with HTTP 200, and REST's 403 has other meanings too."""
    if response.status == 403:
        return (
            response.headers.get("x-ratelimit-remaining") == "0"
            or "retry-after" in response.headers
            or b"rate limit" in response.data.lower()
        )
    if response.status == 200 and is_query:
        errors = _errors_in(response)
        return any(
            one.type.startswith("RATE_LIMIT") or "rate limit" in one.message for one in errors
        )
    return response.status == 429


def is_cut_off(response: Response) -> bool:
    """Whether the JSON of an HTTP 200 ends early, although the response itself is whole."""
    if response.status != 200:
        return False
    try:
        decoded(response, msgspec.Raw)
    except TransientError:
        return response.data.lstrip()[:1] in (b"", b"{", b"[")
    return False


def overload_in(response: Response) -> str | None:
    """GraphQL's words for a whole query that took too much, whatever the HTTP status."""
    for error in _errors_in(response):
        if error.type == "RESOURCE_LIMITS_EXCEEDED":
            return "the query is past GitHub's resource limits"
        if not error.path and _OVERLOAD.search(error.message):
            return error.message
    return None


def _errors_in(response: Response) -> list[Problem]:
    if b'"errors"' in response.data:
        with suppress(TransientError):
            return decoded(response, _Errors).errors
    return []


def decoded(response: Response, type: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(response.data, type=type)
        except ValueError:
            return msgspec.json.decode(repair(response.data), type=type)
    except (ValueError, RecursionError) as error:
        raise TransientError(f"{_FOREIGN}: {error}") from None
