"""JA-GHMiner's HTTP API."""

from typing import Annotated, Any, BinaryIO, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from ghtide.errors import UsageError
from ghtide.search.corpus import Corpus
from ghtide.search.pushes import MESSAGE, find_pushes
from ghtide.search.terms import Terms
from ghtide.web.access import COOKIE
from ghtide.web.dependencies import Site, ThisSite
from ghtide.web.responses import stream

health_router = APIRouter(include_in_schema=False)
miner_router = APIRouter(include_in_schema=False)
query_router = APIRouter(include_in_schema=False)

T = TypeVar("T")
_METHODS = ["GET", "POST"]
_Limit = Annotated[int, msgspec.Meta(ge=0)] | None


class _Query(msgspec.Struct):
    query: str
    limit: _Limit = None


class _RegexQuery(msgspec.Struct):
    field: str
    regex: str
    limit: _Limit = None


@health_router.api_route("/health", methods=[*_METHODS, "HEAD"])
async def health() -> dict[str, str]:
    return {"status": "Alive"}


@miner_router.api_route("/mine", methods=_METHODS)
def mine(request: Request, site: ThisSite) -> dict[str, str]:
    """Starts the miner."""
    # This GET changes something. Over plain HTTP a browser need not say where a link to it was,
    # so its cookie is not enough.
    by_cookie = COOKIE in request.cookies and "authorization" not in request.headers
    if by_cookie and request.method == "GET":
        raise HTTPException(403, "a link cannot start mining; use the button on the overview")
    return {"result": "Mining started" if site.miner.start() else "Already mining"}


@miner_router.api_route("/logs", methods=_METHODS)
async def logs(site: ThisSite) -> dict[str, str]:
    """The miner's recent log."""
    return {"result": site.miner.logs()}


async def _parameters(request: Request) -> dict[str, Any]:
    """The query string, overridden by the body: a form, or JSON under any content type."""
    body = (await request.body()).strip()
    given: dict[str, Any] = dict(request.query_params)
    try:
        if "form-urlencoded" in request.headers.get("content-type", "") and _is_form(body):
            given |= parse_qsl(body.decode(), keep_blank_values=True)
        elif body:
            given |= msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UsageError(f"the body is not a JSON object: {error}") from None
    return given | {"limit": None} if given.get("limit") == "" else given


def _is_form(body: bytes) -> bool:
    """Whether a body is really a form. `curl -d` labels JSON as one too."""
    return b"=" in body and not body.startswith((b"{", b"["))


_Parameters = Annotated[dict[str, Any], Depends(_parameters)]


@query_router.api_route("/query", methods=_METHODS)
def query(request: Request, given: _Parameters, site: ThisSite) -> Response:
    """The pushes with a commit message that has a text."""
    params = _convert(given, _Query)
    return _pushes(request, site, MESSAGE, Terms(params.query), params.limit)


@query_router.api_route("/query-regex", methods=_METHODS)
def query_regex(request: Request, given: _Parameters, site: ThisSite) -> Response:
    """The pushes in which a field matches a regular expression."""
    params = _convert(given, _RegexQuery)
    return _pushes(
        request, site, params.field, Terms(params.regex, regex=True, ignore_case=True), params.limit
    )


def _convert(given: dict[str, Any], type: type[T]) -> T:
    try:
        return msgspec.convert(given, type, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"cannot use the request: {error}".replace("$.", "")) from None


def _pushes(request: Request, site: Site, field: str, terms: Terms, limit: int | None) -> Response:
    def write(corpus: Corpus, out: BinaryIO) -> None:
        out.write(b'{"result":[')
        found = find_pushes(corpus, field, terms, limit or 0, private=not request.state.public)
        for number, pushes in enumerate(found):
            out.write(b"," if number else b"")
            out.write(b",".join(pushes))
        out.write(b"]}")

    return stream(site.searcher, write, "application/json")
