"""Who may ask the server what."""

import hmac
import re
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from ghtide.errors import UsageError, nearest

TOKEN_VARIABLE = "GHTIDE_TOKEN"
COOKIE = "ghtide"
PARTS = ("search", "events", "rankings", "metrics", "health")
"""What an operator may make public. The overview, the log and the miner never are."""

_SHORTEST_TOKEN = 16
_MAKE_ONE = f"set {TOKEN_VARIABLE} to a secret such as 'openssl rand -hex 16' prints"
# Only to these names do browsers send fetch metadata without TLS, so 0.0.0.0 is not among them.
_LOOPBACK = re.compile(r"([\w.-]+\.)?localhost|127(\.\d+){3}|::1")
_CALLS = re.compile("/(api/|query|mine|logs|metrics)")
"""What is for programs, and no page."""


class Access:
    def __init__(
        self, address: str, token: str | None, public: Iterable[str], hosts: Iterable[str]
    ) -> None:
        self._token = token or None
        self._public = {_part(name) for names in public for name in names.split(",")}
        self._hosts = {_host_name(host) for host in hosts}
        if token and not (len(token) >= _SHORTEST_TOKEN and re.fullmatch("[!-~]+", token)):
            raise UsageError(
                f"the token needs {_SHORTEST_TOKEN} ASCII characters and no space; {_MAKE_ONE}"
            )
        if not token and (self._hosts or not _LOOPBACK.fullmatch(address)):
            where = min(self._hosts, default=address)
            raise UsageError(f"other machines could reach the server at {where!r}; {_MAKE_ONE}")

    def is_public(self, part: str) -> bool:
        """Whether the operator has opened this part of the server to anyone."""
        return part in self._public

    def may_see(self, request: Request, part: str) -> bool:
        return not self._token or self.is_public(part) or self._signed_in(request)

    def admit(self, request: Request, part: str) -> None:
        """Raises unless the request may have this part of the server."""
        request.state.public = self.is_public(part)
        embedded = request.state.public and request.method == "GET"  # such as a badge
        if not (embedded or _follows_link(request)):
            refuse_foreign(request)
        if self._signed_in(request):
            return
        if not self.may_see(request, part):
            raise HTTPException(
                401,
                "this needs the server's token; send 'Authorization: Bearer TOKEN'",
                {"WWW-Authenticate": "Bearer"},
            )
        self._check_host(_host_name(request.headers.get("host", "")))

    def cookie_for(self, token: str) -> str | None:
        """What a browser keeps in place of the token, if that is the right one."""
        return _proof(token) if self._token and _same(token, self._token) else None

    def _signed_in(self, request: Request) -> bool:
        if not self._token:
            return False
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return (scheme.lower() == "bearer" and _same(token.strip(), self._token)) or _same(
            request.cookies.get(COOKIE, ""), _proof(self._token)
        )

    def _check_host(self, host: str) -> None:
        """A site can point its own name at this machine, and would then be its own origin."""
        if _LOOPBACK.fullmatch(host) or host in self._hosts or (self._token and _is_address(host)):
            return
        raise HTTPException(
            403, f"the server does not answer to {host!r}; use localhost, or give it --allow-host"
        )


def refuse_foreign(request: Request) -> None:
    if _is_foreign(request):
        raise HTTPException(403, "another site made this request; open the page yourself")


def _is_foreign(request: Request) -> bool:
    """Whether a browser says that a page of another origin made the request."""
    headers = request.headers
    own = re.compile(rf"https?://{re.escape(headers.get('host', ''))}(/.*)?", re.IGNORECASE)
    if site := headers.get("sec-fetch-site"):
        # Behind a proxy, Host may not be the page's own; the browser knows better.
        return site != "same-origin" and (site != "none" or "origin" in headers)
    return any(
        name in headers and not own.fullmatch(headers[name]) for name in ("origin", "referer")
    )


def _follows_link(request: Request) -> bool:
    """A link opens a page that its site cannot read. That is how searches are shared."""
    headers = request.headers
    if request.method != "GET" or "origin" in headers or _CALLS.match(request.scope["path"]):
        return False
    if "sec-fetch-site" not in headers:
        return "text/html" in headers.get("accept", "")
    return (headers.get("sec-fetch-mode"), headers.get("sec-fetch-dest")) == (
        "navigate",
        "document",
    )


def _part(name: str) -> str:
    if (part := name.strip().lower()) in PARTS:
        return part
    near = nearest(part, PARTS)
    advice = f"did you mean {near!r}?" if near else f"give one of {', '.join(PARTS)}"
    raise UsageError(f"{name!r} cannot be made public; {advice}")


def _host_name(host: str) -> str:
    try:
        return urlsplit(host if "//" in host else f"//{host}").hostname or ""
    except ValueError:
        return host


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _proof(token: str) -> str:
    return hmac.new(token.encode(), b"ghtide browser", "sha256").hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
