"""Requests go to loopback. The names here resolve nowhere."""

import shutil
import ssl
import subprocess
from datetime import UTC, datetime

import pytest
import time_machine

from devtools.site import Site as DrippingSite
from ghtide.io.errors import (
    ForbiddenError,
    NetworkError,
    NotFoundError,
    RefusedError,
    StalledError,
    TruncatedError,
)
from ghtide.io.http import Client, Validators, retry_after
from tests.feed.site import Reply, Site


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.setenv(name, "")


@pytest.fixture
def site():
    with Site(".") as served:
        yield served


def download(url, known=None):
    with Client().download(url, 5, known) as response:
        return response.status, response.read(), Validators.of(response.headers)


def get(url):
    return Client().request("GET", url, {}, 5, addresses=["127.0.0.1"]).data


def test_the_certificate_must_be_for_the_name_though_the_address_is_pinned(require, monkeypatch):
    require(None if shutil.which("openssl") else "openssl is absent")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=feed.test -addext subjectAltName=DNS:feed.test"
    subprocess.run(make.split(), check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    context, site = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Site(".")
    context.load_cert_chain("cert", "key")
    site.socket = context.wrap_socket(site.socket, server_side=True)
    site.replies["page"] = [lambda headers: Reply(200, {}, headers["Host"].encode())]
    with site:
        assert (
            get(f"https://feed.test:{site.server_port}/page") == b"feed.test:%d" % site.server_port
        )
        with pytest.raises(NetworkError, match="other"):
            get(f"https://other.test:{site.server_port}/page")


def test_the_environments_proxy_is_used(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url.replace("//", "//me:p%40ss@"))
    site.replies["http://feed.test/page"] = [
        lambda headers: Reply(200, {}, headers["Proxy-Authorization"].encode())
    ]
    assert get("http://feed.test/page") == b"Basic bWU6cEBzcw=="


def test_a_mistaken_variable_is_named_and_a_proxys_password_is_not(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url.replace("//", "//me:hunter/2@"))
    with pytest.raises(NetworkError, match="HTTP_PROXY") as failure:
        get(site.url)
    assert "hunter" not in str(failure.value)
    monkeypatch.setenv("SSL_CERT_FILE", "absent")
    with pytest.raises(NetworkError, match="SSL_CERT_FILE"):
        get(site.url.replace("http", "https"))


def test_a_response_that_drips_is_given_up():
    with DrippingSite(".") as site:
        site.faults["api"] = ["drip"]
        with pytest.raises(StalledError, match="too slow"):
            Client().request("GET", f"{site.url}/api", {}, timeout=0.3)


def test_a_file_is_sent_again_only_if_it_changed_even_behind_a_redirect(site):
    site.put("file", "one")
    site.replies["link"] = [Reply(302, {"Location": "file"})] * 3
    known = download(site.url + "link")[2]
    assert download(site.url + "link", known)[:2] == (304, b"")
    site.put("file", "two")
    assert download(site.url + "link", known)[:2] == (200, b"two")


def test_a_date_is_a_validator_unless_it_is_of_this_very_second(site):
    then, now = "Fri, 01 May 2020 10:00:00 GMT", "Fri, 01 May 2020 10:00:01 GMT"
    site.replies["file"] = [
        Reply(200, {"Last-Modified": then, "Date": now}),
        lambda headers: Reply(
            200, {"Last-Modified": now, "Date": now}, headers["If-Modified-Since"].encode()
        ),
    ]
    known = download(site.url + "file")[2]
    assert download(site.url + "file", known) == (200, then.encode(), (None, None))


def test_a_urls_password_goes_to_its_own_site_alone(site):
    def echo(headers):
        return Reply(200, {}, headers.get("Authorization", "none").encode())

    with Site(".") as other:
        site.replies["link"] = [Reply(302, {"Location": to}) for to in ("file", other.url + "file")]
        site.replies["file"], other.replies["file"] = [echo], [echo]
        url = site.url.replace("//", "//me:p%40ss@") + "link"
        assert [download(url)[1], download(url)[1]] == [b"Basic bWU6cEBzcw==", b"none"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(404), NotFoundError),
        (Reply(403), ForbiddenError),
        (Reply(503), RefusedError),
        (Reply(304), RefusedError),
        (Reply(200, {"Content-Length": 9, "Connection": "close"}, b"half"), TruncatedError),
    ],
)
def test_each_failed_download_has_its_kind_of_error(site, reply, error):
    site.replies["file"] = [reply]
    with pytest.raises(error):
        download(site.url + "file")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("7", 7), ("Fri, 01 May 2020 10:00:30 GMT", 30), ("soon", None), ("-1", None)],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    with time_machine.travel(datetime(2020, 5, 1, 10, tzinfo=UTC), tick=False):
        assert retry_after({"Retry-After": value}) == seconds
