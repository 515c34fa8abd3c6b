"""Clients for S3 and Cloud Storage, and their errors in ghtide's terms.

Delta's log and our files go through the same Rust library, which reads its own variables.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import ObjectStore, from_url

from ghtide.errors import GhtideError, TransientError, UsageError

_URL = re.compile(r"(?i:(s3|gs)a?)://([a-z0-9][a-z0-9._-]*(?:/[\w=.-]*[\w=-][\w=.-]*)*)/*", re.A)
_SERVER = re.compile(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", re.A | re.I)
_TIMEOUT = "600s"  # for a whole request; a file of 128 MB has to fit on a slow line

_SIGN_IN = {
    "s3": "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION "
    '(for a profile: eval "$(aws configure export-credentials --format env)")',
    "gs": "run 'gcloud auth application-default login' or set GOOGLE_APPLICATION_CREDENTIALS",
}
_CREDENTIALS = {
    "s3": ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY", "AWS_CONTAINER_", "AWS_SKIP_SIGNATURE"),
    "gs": ("GOOGLE_APPLICATION_CRED", "GOOGLE_SERVICE_ACCOUNT"),
}
_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
}
_NO_LOOK_UP = {"s3": "AWS_EC2_METADATA_DISABLED", "gs": "NO_GCE_CHECK"}
_GCLOUD_LOGIN = Path("~/.config/gcloud/application_default_credentials.json")


def parse_url(store: str) -> str:
    """Returns a bucket's URL in its normal form, or raises `UsageError`."""
    match = _URL.fullmatch(store)
    if match:
        return f"{match[1].lower()}://{match[2]}"
    shown = re.sub(r"(?<=//).*@|\?.*", "", store)  # without a password or a signature
    raise UsageError(
        f"--store {shown!r} is not a bucket; write s3://BUCKET/PREFIX or gs://BUCKET/PREFIX with "
        "only letters, digits and ._-= in the names, or give a folder"
    )


def endpoint(url: str) -> str:
    """Returns the server that a variable names in place of the cloud's own, or else nothing."""
    return next(filter(None, map(os.environ.get, _ENDPOINTS[url[:2]])), "")


def delta_options(url: str) -> dict[str, str]:
    """Returns Delta's storage options. Commits need the conditional put, so it is always on."""
    return _client_options(url) | ({"conditional_put": "etag"} if url[:2] == "s3" else {})


@contextmanager
def opened(url: str) -> Iterator[ObjectStore]:
    """Gives a client for a bucket, and turns its errors into ones that name their cure."""
    settings = frozenset(item for item in os.environ.items() if item[0][:4] in ("AWS_", "GOOG"))
    try:
        yield _client(url, settings)
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise _explained(url, str(error)) from None
        raise FileNotFoundError(str(error).partition(":")[0]) from None
    except BaseError as error:
        raise _explained(url, str(error)) from None


@lru_cache(maxsize=8)
def _client(url: str, settings: frozenset[tuple[str, str]]) -> ObjectStore:
    cloud, given = url[:2], {name for name, value in settings if value}
    signed_in = any(name.startswith(_CREDENTIALS[cloud]) for name in given)
    signed_in |= cloud == "gs" and _GCLOUD_LOGIN.expanduser().exists()
    for name in given.intersection(_ENDPOINTS[cloud]):
        if not _SERVER.fullmatch(os.environ[name]):  # or the library would panic
            raise UsageError(f"{name} is not a URL; write it like https://HOST or http://HOST:PORT")
    # The library would ask the machine's metadata server even when told not to.
    if not signed_in and os.environ.get(_NO_LOOK_UP[cloud], "").lower() == "true":
        raise UsageError(f"there are no credentials for {url}; {_SIGN_IN[cloud]}")
    return from_url(url, client_options=_client_options(url))  # type: ignore[call-overload,no-any-return]


def _client_options(url: str) -> dict[str, str]:
    plain = endpoint(url).lower().startswith("http://")
    return {"timeout": _TIMEOUT} | ({"allow_http": "true"} if plain else {})


def _explained(url: str, error: str) -> GhtideError:
    text = error.partition("\n\nDebug source")[0]
    if "NoSuchBucket" in text:
        return UsageError(f"the bucket of {url} does not exist; create it, or check its name")
    if "redirect" in text.lower():
        return UsageError(f"the bucket of {url} is in another region; set AWS_REGION to its own")
    refusal = re.search(r"40[13] (Forbidden|Unauthorized)(?s:.*<Code>(\w+)<)?", text)
    if refusal:
        return UsageError(
            f"{url} refused the request ({refusal[2] or refusal[1]}); check the account's rights, "
            f"or {_SIGN_IN[url[:2]]}"
        )
    if re.search("/latest/api/token|computeMetadata|Missing (SecretAccessKey|AccessKeyId)", text):
        return UsageError(f"there are no credentials for {url}; {_SIGN_IN[url[:2]]}")
    return TransientError(f"cannot use {url}: {' '.join(text.partition('<?xml')[0].split())}")
