"""Gives up an HTTP answer that drips. A socket's timeout alone starts again with every byte."""

import io
import socket
from http.client import HTTPResponse
from time import monotonic
from typing import Any, TypeVar

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager
from urllib3.connection import HTTPConnection, HTTPSConnection

MIN_BYTES_A_SECOND = 5_000
"""On average, over any stretch of waiting that is as long as the request's timeout."""

Manager = TypeVar("Manager", bound=PoolManager)


def paced(manager: Manager) -> Manager:
    """Makes the manager's answers time out when they come too slowly, headers and body alike."""
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return manager


class _PacedReader(io.RawIOBase):
    """Counts only the time spent waiting for bytes, so a slow consumer is not blamed on a site."""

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
            if rate < MIN_BYTES_A_SECOND:
                raise TimeoutError(f"it is too slow, at {rate:,.0f} bytes a second")
            self._waited, self._received = 0.0, 0
        began = monotonic()
        count = self._raw.readinto(buffer)
        if self._has_begun:  # until then the server was working out its answer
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
