"""A folder served over HTTP on loopback, as the archive's site is, with faults on demand."""

import time
from collections import defaultdict
from email.utils import parsedate_to_datetime
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from devtools.loopback import LoopbackServer


class Site(LoopbackServer):
    """`faults[name]` lists what the next requests get.

    That is a status, a URL to be redirected to, "drop" for half the body, or "drip" and
    "drip headers" for an answer that comes a byte at a time.

    It answers conditional requests, unless `validators` is false. Those that get HTTP 304 are
    listed in `unchanged`, and all others in `requests`.
    """

    def __init__(self, folder):
        super().__init__(_Handler)
        self.folder = Path(folder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = defaultdict(list)
        self.requests = []
        self.unchanged = []
        self.validators = True
        self.agents = set()
        self.authorizations = set()

    def hours_asked_for(self):
        asked, self.requests = self.requests, []
        return sorted(name for name in asked if name.endswith(".json.gz"))

    def handle_error(self, *_):
        pass  # clients hang up on damaged files


def _etag(path):
    stat = path.stat()
    return f'"{stat.st_size:x}-{stat.st_mtime_ns:x}"'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, name = self.server, self.path.partition("?")[0].lstrip("/")
        site.agents.add(self.headers["User-Agent"])
        site.authorizations.add(self.headers["Authorization"])
        fault = site.faults[name].pop(0) if site.faults[name] else None
        path = site.folder / name
        if fault is None and path.is_file() and self._is_unchanged(path):
            site.unchanged.append(name)
            self._without_body(304, {})
            return
        site.requests.append(name)
        if isinstance(fault, int):
            self._without_body(fault, {"Retry-After": "0"})
        elif fault in ("drip", "drip headers"):
            self._drip(b"Content-Length: 1000000\r\n\r\n" if fault == "drip" else b"Slow: ")
        elif fault not in (None, "drop"):
            self._without_body(302, {"Location": fault})
        elif not path.is_file():
            self._without_body(404, {})
        else:
            self._send(path, half=fault == "drop")

    def _is_unchanged(self, path):
        if not self.server.validators:
            return False
        since = self.headers["If-Modified-Since"]
        if since:
            return int(path.stat().st_mtime) <= parsedate_to_datetime(since).timestamp()
        return self.headers["If-None-Match"] == _etag(path)

    def _send(self, path, half):
        size = path.stat().st_size
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        if self.server.validators:
            self.send_header("ETag", _etag(path))
            self.send_header("Last-Modified", self.date_time_string(path.stat().st_mtime))
        self.end_headers()
        with path.open("rb") as file:
            if size:
                self.connection.sendfile(file, count=size // 2 if half else size)

    def _drip(self, start):
        """Goes on until the client hangs up."""
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + start)
        while True:
            self.wfile.write(b" ")
            time.sleep(0.01)

    def _without_body(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
