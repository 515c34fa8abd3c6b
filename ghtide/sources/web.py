"""HTTP as all of ghtide speaks it.

It is urllib3, which costs less than httpx to import and for each of thousands of small requests.
"""

import os
import random
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from http.client import IncompleteRead
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies, proxy_bypass

import certifi
from urllib3 import BaseHTTPResponse, HTTPConnectionPool, PoolManager, ProxyManager
from urllib3.exceptions import ConnectTimeoutError, HTTPError, LocationParseError
from urllib3.util import Url, parse_url

from ghtide import __version__
from ghtide.sources.failures import RefusedError
from ghtide.sources.pace import paced

_KEPT_OPEN = 16
_LONGEST_PAUSE = 120.0


class Connections:
    """They trust `SSL_CERT_FILE` or else certifi. Threads may share them, but processes not."""

    def __init__(self, use_proxies: bool = True) -> None:
        self._authorities = os.environ.get("SSL_CERT_FILE") or certifi.where()
        self._direct = paced(PoolManager(32, maxsize=_KEPT_OPEN, ca_certs=self._authorities))
        self._proxies = getproxies() if use_proxies else {}
        self._proxy = lru_cache(32)(self._proxy_for)

    def close(self) -> None:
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
    ) -> BaseHTTPResponse:
        """Nothing is retried, and no redirect followed. With `stream` the body is left to be read.

        `timeout` ends a silence, and also an answer that only drips for that long.
        Given the host's `addresses`, it connects to those, whatever DNS says meanwhile.
        """
        parts = parse_url(url)
        if parts.scheme == "https" and not os.path.isfile(self._authorities):
            raise HTTPError(f"SSL_CERT_FILE is {self._authorities!r}, which is no file")
        own = {"User-Agent": f"ghtide/{__version__}"}
        own |= {"Host": str(parts.netloc)} if addresses else {}

        def ask(through: PoolManager | HTTPConnectionPool, target: str) -> BaseHTTPResponse:
            return through.urlopen(
                method,
                target,
                body=body,
                headers={**own, **headers},
                retries=False,
                redirect=False,
                timeout=timeout,
                preload_content=not stream,
            )

        proxy = self._proxy(parts.scheme, parts.netloc)
        if proxy or not addresses:
            return ask(proxy or self._direct, parts.url)
        for address in addresses[:-1]:
            with suppress(ConnectTimeoutError):  # or a refusal
                return ask(self._pool(parts, address), parts.request_uri)
        return ask(self._pool(parts, addresses[-1]), parts.request_uri)

    def _pool(self, url: Url, address: str) -> HTTPConnectionPool:
        certified = {"server_hostname": url.host} if url.scheme == "https" else None
        return self._direct.connection_from_host(address, url.port, url.scheme, certified)

    def _proxy_for(self, scheme: str, netloc: str) -> ProxyManager | None:
        scheme = scheme if scheme in self._proxies else "all"
        if not (proxy := self._proxies.get(scheme)) or proxy_bypass(netloc):
            return None
        try:
            url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        except LocationParseError:  # its words may quote the password
            raise HTTPError(
                f"{scheme.upper()}_PROXY is not like http://user:password@host:3128, "
                "with any / ? or # in the password percent-encoded"
            ) from None
        sign_in = {"Proxy-Authorization": basic_auth(url.auth)} if url.auth else {}
        manager = ProxyManager(
            url.url, proxy_headers=sign_in, maxsize=_KEPT_OPEN, ca_certs=self._authorities
        )
        return paced(manager)


def basic_auth(user_and_password: str) -> str:
    """The header's value for what stands before the @ of a URL."""
    user, _, password = user_and_password.partition(":")
    return f"Basic {b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"


def linked(headers: Mapping[str, str], *words: str) -> str | None:
    """The URL in a Link header whose parameters have these words."""
    links = re.findall(r"<([^<>]*)>([^<]*)", headers.get("Link", ""))
    return next((url for url, rest in links if all(word in rest for word in words)), None)


def retry_after(headers: Mapping[str, str]) -> int | None:
    """In seconds."""
    seconds = headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else None


def pause(error: BaseException | None, attempt: int) -> float:
    """Seconds to wait before the next attempt: what the site asked for, or more each time."""
    if isinstance(error, RefusedError) and error.retry_after is not None:
        return min(error.retry_after, _LONGEST_PAUSE)
    return 0.2 * 2.0**attempt + random.uniform(0, 0.2)


def cause_of(error: BaseException) -> str:
    """urllib3 wraps the system's own words in the names of its objects."""
    while cause := error.__cause__:
        error = cause
    if isinstance(error, IncompleteRead):
        return "its answer broke off"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
