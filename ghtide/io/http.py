"""The HTTP client: proxies, redirects, conditional requests and a minimum rate.

It is urllib3, which costs less than httpx to import and for each of thousands of small requests.
"""

import io
import os
import re
import socket
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.client import HTTPResponse, IncompleteRead
from time import monotonic
from typing import Any, NamedTuple, Protocol, Self, TypeVar
from urllib.parse import unquote_to_bytes, urljoin
from urllib.request import getproxies, proxy_bypass

import certifi
from urllib3 import (
    BaseHTTPResponse,
    HTTPConnectionPool,
    HTTPSConnectionPool,
    PoolManager,
    ProxyManager,
    Retry,
)
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import (
    ConnectTimeoutError,
    DecodeError,
    HTTPError,
    InvalidHeader,
    LocationParseError,
    ProtocolError,
)
from urllib3.util import Url, parse_url

from ghtide import __version__
from ghtide.errors import GhtideError
from ghtide.io.errors import (
    ForbiddenError,
    NetworkError,
    NotFoundError,
    RedirectError,
    RefusedError,
    StalledError,
    TruncatedError,
)

Response = BaseHTTPResponse

_CONNECTIONS_PER_HOST = 16
_MAX_REDIRECTS = 10
_MIN_BYTES_A_SECOND = 5_000
"""On average, over any stretch of waiting that is as long as the request's timeout."""


class Validators(NamedTuple):
    """The ETag and Last-Modified of a response, which identify that version of a file."""

    etag: str | None = None
    modified: str | None = None

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Self:
        """Reads a response's validators."""
        modified = headers.get("Last-Modified")
        # A file of this very second can change again and keep its date.
        return cls(headers.get("ETag"), None if modified == headers.get("Date") else modified)

    def conditions(self) -> dict[str, str]:
        """The request headers that get HTTP 304 if the file is still this version."""
        if self.etag:
            return {"If-None-Match": self.etag}
        return {"If-Modified-Since": self.modified} if self.modified else {}


class Client:
    """A pool of HTTP connections. Threads may share one, but processes may not.

    It trusts `SSL_CERT_FILE` or else certifi. A request that gets no whole response raises a
    `NetworkError`. Its `timeout` ends a silence, and also a response that only drips for that long.
    """

    def __init__(self, use_proxies: bool = True) -> None:
        self._ca_certs = os.environ.get("SSL_CERT_FILE") or certifi.where()
        self._direct = PoolManager(32, maxsize=_CONNECTIONS_PER_HOST, ca_certs=self._ca_certs)
        self._direct.pool_classes_by_scheme = _PACED_POOLS
        self._proxies = getproxies() if use_proxies else {}
        self._proxy = lru_cache(32)(self._proxy_for)

    def close(self) -> None:
        """Closes the idle connections."""
        self._direct.clear()

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        timeout: float,
        body: bytes | None = None,
        *,
        stream: bool = False,
        addresses: Sequence[str] = (),
    ) -> Response:
        """Sends one request and returns its response, whatever the status, even a redirect.

        With `stream` the body is left to be read, which belongs inside `network_errors`.
        Given the host's `addresses`, it connects to those, whatever DNS says meanwhile.
        """
        with network_errors():
            parts = parse_url(url)
            if parts.scheme == "https" and not os.path.isfile(self._ca_certs):
                raise NetworkError(f"SSL_CERT_FILE is {self._ca_certs!r}, which is no file")
            defaults = {"User-Agent": f"ghtide/{__version__}"}
            if addresses:
                defaults["Host"] = str(parts.netloc)

            def send(through: PoolManager | HTTPConnectionPool, target: str) -> Response:
                return through.urlopen(
                    method,
                    target,
                    body=body,
                    headers={**defaults, **headers},
                    retries=False,
                    redirect=False,
                    timeout=timeout,
                    preload_content=not stream,
                )

            proxy = self._proxy(parts.scheme, parts.netloc)
            if proxy or not addresses:
                return send(proxy or self._direct, parts.url)
            for address in addresses[:-1]:
                with suppress(ConnectTimeoutError):  # or a refusal
                    return send(self._pool(parts, address), parts.request_uri)
            return send(self._pool(parts, addresses[-1]), parts.request_uri)

    @contextmanager
    def download(
        self, url: str, timeout: float, known: Validators | None = None
    ) -> Iterator[Response]:
        """Gives a file's response with its body unread: HTTP 200, or 304 if it is still `known`.

        It follows redirects, and sends the URL's user and password to that site alone. Any other
        status raises a `NotFoundError` or a `RefusedError`.
        """
        conditions = known.conditions() if known else {}

        def send(location: str) -> Response:
            first, parts = parse_url(url), parse_url(location)._replace(auth=None)
            headers = dict(conditions)
            is_same_site = parts.netloc == first.netloc and parts.scheme in (first.scheme, "https")
            if first.auth and is_same_site:
                headers["Authorization"] = _url_auth(first.auth)
            response = self.request("GET", parts.url, headers, timeout, stream=True)
            if response.get_redirect_location():
                response.close()
            return response

        with network_errors():
            response = follow_redirects(url, send)
            try:
                if not (response.status == 200 or (response.status == 304 and conditions)):
                    raise _refusal(response)
                yield response
            finally:
                with suppress(OSError, RuntimeError, ValueError):  # if it is over already
                    response.shutdown()  # or closing would wait for a thread that reads ahead
                response.close()

    def _pool(self, url: Url, address: str) -> HTTPConnectionPool:
        certified = {"server_hostname": url.host} if url.scheme == "https" else None
        return self._direct.connection_from_host(address, url.port, url.scheme, certified)

    def _proxy_for(self, scheme: str, netloc: str) -> ProxyManager | None:
        scheme = scheme if scheme in self._proxies else "all"
        proxy = self._proxies.get(scheme)
        if not proxy or proxy_bypass(netloc):
            return None
        try:
            url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        except LocationParseError:  # its message may quote the password
            raise NetworkError(
                f"{scheme.upper()}_PROXY is not like http://user:password@host:3128, "
                "with any / ? or # in the password percent-encoded"
            ) from None
        headers = {"Proxy-Authorization": _url_auth(url.auth)} if url.auth else {}
        manager = ProxyManager(
            url.url, proxy_headers=headers, maxsize=_CONNECTIONS_PER_HOST, ca_certs=self._ca_certs
        )
        manager.pool_classes_by_scheme = _PACED_POOLS
        return manager


class _MayRedirect(Protocol):
    def get_redirect_location(self) -> str | bool | None: ...


R = TypeVar("R", bound=_MayRedirect)


def follow_redirects(url: str, send: Callable[[str], R]) -> R:
    """Calls `send` for the URL and for each that it redirects to, and returns the last response.

    urllib3 would keep the first URL's proxy, and let nobody check a target before it is contacted.
    """
    for _ in range(_MAX_REDIRECTS + 1):
        response = send(url)
        target = response.get_redirect_location()
        if not target:
            return response
        try:
            url = urljoin(url, str(target))
        except ValueError:
            raise RedirectError("it redirects to a malformed URL") from None
    raise RedirectError(f"it redirects more than {_MAX_REDIRECTS} times")


@contextmanager
def network_errors() -> Iterator[None]:
    """Turns urllib3's errors into `NetworkError`s that give the system's own words."""
    try:
        yield
    except HTTPError as error:
        kind = NetworkError
        if isinstance(error.__cause__, TimeoutError):
            kind = StalledError
        elif isinstance(error, ProtocolError | DecodeError):
            kind = TruncatedError
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, IncompleteRead):
            raise kind("its answer broke off") from None
        raise kind(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__) from None


def basic_auth(user: bytes, password: bytes) -> str:
    """The value of an Authorization header for HTTP's Basic scheme."""
    return "Basic " + b64encode(user + b":" + password).decode()


def linked(headers: Mapping[str, str], *words: str) -> str | None:
    """The URL in a Link header whose parameters have these words."""
    links = re.findall(r"<([^<>]*)>([^<]*)", headers.get("Link", ""))
    return next((url for url, rest in links if all(word in rest for word in words)), None)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for, whether it gives a number or a date."""
    try:
        return Retry().parse_retry_after(headers["Retry-After"])
    except (KeyError, InvalidHeader, ValueError, OverflowError):
        return None


def _url_auth(userinfo: str) -> str:
    user, _, password = userinfo.partition(":")
    return basic_auth(unquote_to_bytes(user), unquote_to_bytes(password))


def _refusal(response: Response) -> GhtideError:
    status = f"HTTP {response.status} {response.reason or ''}".strip()
    if response.status in (404, 410):
        return NotFoundError(status)
    kind = ForbiddenError if response.status == 403 else RefusedError
    return kind(status, retry_after(response.headers))


class _PacedReader(io.RawIOBase):
    """Gives up a response that drips. A socket's timeout alone starts again with every byte.

    It counts only the time spent waiting for bytes, so a slow consumer is not blamed on a server.
    """

    def __init__(self, raw: io.RawIOBase, window: float) -> None:
        self._raw, self._window = raw, window
        self._waited, self._received = 0.0, 0
        self._has_begun = False

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def close(self) -> None:
        self._raw.close()
        super().close()

    def readinto(self, buffer: Any) -> int | None:
        if self._waited >= self._window:
            rate = self._received / self._waited
            if rate < _MIN_BYTES_A_SECOND:
                raise TimeoutError(f"it is too slow, at {rate:,.0f} bytes a second")
            self._waited, self._received = 0.0, 0
        began = monotonic()
        count = self._raw.readinto(buffer)
        if self._has_begun:  # until then the server was working out its response
            self._waited += monotonic() - began
        self._received += count or 0
        self._has_begun = True
        return count


class _Response(HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if window := sock.gettimeout():
            self.fp = io.BufferedReader(_PacedReader(self.fp.detach(), window))


class _Connection(HTTPConnection):
    response_class = _Response


class _SecureConnection(HTTPSConnection):
    response_class = _Response


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


_PACED_POOLS: dict[str, Any] = {"http": _Pool, "https": _SecurePool}
