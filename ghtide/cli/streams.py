"""Keeps a command working when nobody reads its output any more, as after `| head -1`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any


class ReaderGoneError(Exception):
    """Ends a command whose only work is to print, since its reader has had enough."""


@contextmanager
def tolerating_closed_streams() -> Iterator[None]:
    """Discards what is written to a closed stdout or stderr, by ghtide or by a user's hooks."""
    stdout, stderr = sys.stdout or _reopened(1), sys.stderr or _reopened(2)
    sys.stdout = _Tolerant(stdout, BrokenPipeError)  # results lost to a full disk are a failure
    sys.stderr = _Tolerant(stderr, OSError)
    try:
        yield
    finally:
        _Tolerant(stdout, OSError).flush()
        sys.stdout, sys.stderr = stdout, stderr


class _Tolerant:
    """A stream that goes to the null device from the first of these errors on."""

    def __init__(self, stream: IO[Any], error: type[OSError]) -> None:
        self._stream, self._error = stream, error

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> "_Tolerant":
        return _Tolerant(self.__getattr__("buffer"), self._error)

    def write(self, data: str | bytes) -> int:
        try:
            return self._stream.write(data)
        except self._error:
            _discard(self._stream.fileno())
            return len(data)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except self._error:
            _discard(self._stream.fileno())


def _reopened(descriptor: int) -> IO[str]:
    """For a stream closed from the start, whose number the next file opened would otherwise get."""
    _discard(descriptor)
    return open(descriptor, "w", errors="replace", closefd=False)


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
