"""Streams a file over HTTP, reading ahead of the work."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from urllib.parse import urljoin

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from ghtide.errors import TransientError
from ghtide.sources.failures import ForbiddenError, NotFoundError, RefusedError, StalledError
from ghtide.sources.web import Connections, basic_auth, cause_of, retry_after

PATIENCE = 30.0
"""Seconds for which a download may be silent, or drip."""
_CHUNK = 256 << 10
_CHUNKS_AHEAD = 64
_MOST_REDIRECTS = 10


def download(url: str) -> Iterator[bytes]:
    try:
        response = _get(url)
        try:
            if response.status != 200:
                raise _refusal(response)
            yield from _ahead(response.stream(_CHUNK, decode_content=False))
        finally:
            with suppress(OSError, RuntimeError, ValueError):  # if it is over already
                response.shutdown()  # or closing would wait for the thread that reads
            response.close()
    except HTTPError as error:
        timed_out = isinstance(error.__cause__, TimeoutError)
        kind = StalledError if timed_out else TransientError
        raise kind(f"the download failed: {cause_of(error)}") from None


def _get(url: str) -> BaseHTTPResponse:
    """urllib3 would follow redirects too, but always through the first URL's proxy or none."""
    first = parse_url(url)
    sign_in = {"Authorization": basic_auth(first.auth)} if first.auth else {}
    for _ in range(_MOST_REDIRECTS + 1):
        parts = parse_url(url)._replace(auth=None)
        is_ours = parts.netloc == first.netloc and parts.scheme in (first.scheme, "https")
        response = _connections(os.getpid()).request(
            "GET", parts.url, sign_in if is_ours else {}, PATIENCE, stream=True
        )
        if not (target := response.get_redirect_location()):
            return response
        response.close()
        try:
            url = urljoin(parts.url, target)
        except ValueError:
            raise HTTPError("it redirects to a malformed URL") from None
    raise HTTPError(f"it redirects more than {_MOST_REDIRECTS} times")


@cache
def _connections(process: int) -> Connections:
    """A forked worker must not talk on a connection that its parent kept open."""
    return Connections()


def _refusal(response: BaseHTTPResponse) -> Exception:
    status = f"HTTP {response.status} {response.reason or ''}".strip()
    if response.status in (404, 410):
        return NotFoundError(status)
    error = (ForbiddenError if response.status == 403 else RefusedError)(status)
    error.retry_after = retry_after(response.headers)
    return error


def _ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    thread = ThreadPoolExecutor(1)
    try:
        coming = deque(thread.submit(next, chunks, b"") for _ in range(_CHUNKS_AHEAD))
        while chunk := coming.popleft().result():
            coming.append(thread.submit(next, chunks, b""))
            yield chunk
    finally:
        thread.shutdown(wait=False, cancel_futures=True)
