"""Runs one of the doctor's checks: with a timeout, without raising, and hiding secrets."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import Concatenate, Literal, NamedTuple, ParamSpec, TypeAlias

import pyarrow as pa

from ghtide.config import Settings
from ghtide.errors import GhtideError, TransientError

P = ParamSpec("P")
Status = Literal["ok", "warning", "failed", "skipped"]

_SECRET_NAME = re.compile("TOKEN|SECRET|PASSWORD|KEY|WEBHOOK")
_SHORTEST_SECRET = 8
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_URL = re.compile(r"(://[^\s?]*)\?[^\s'\"]+")


class Verdict(NamedTuple):
    """What the function of a check returns."""

    status: Status
    detail: str
    fix: str | None = None


class Finding(NamedTuple):
    """A row of the doctor's report: a verdict with the name of its check."""

    check: str
    status: Status
    detail: str
    fix: str | None


_Examine: TypeAlias = Callable[Concatenate[Settings, P], Verdict]
_Check: TypeAlias = Callable[Concatenate[Settings, P], Finding]


def check(name: str, fix: str, *, timed: bool = True) -> Callable[[_Examine[P]], _Check[P]]:
    """Makes a check of a function. `fix` is for an error that brings no advice of its own."""

    def decorate(examine: _Examine[P]) -> _Check[P]:
        def run(settings: Settings, /, *args: P.args, **kwargs: P.kwargs) -> Finding:
            attempt = partial(examine, settings, *args, **kwargs)
            try:
                verdict = _within(settings.timeouts().check, attempt) if timed else attempt()
                return Finding(name, *verdict)
            except Exception as error:  # whatever it is, the other checks are still worth having
                return failure(name, error, fix)

        return run

    return decorate


def failure(name: str, error: Exception, fix: str) -> Finding:
    """Returns the finding of a check that raised. The error's own advice beats `fix`."""
    if not isinstance(error, GhtideError):
        return Finding(name, "failed", f"{type(error).__name__}: {str(error)[:400]}", fix)
    problem, _, advice = str(error).partition("; ")  # as all of ghtide's errors are worded
    return Finding(name, "failed", problem, advice or fix)


def as_table(findings: Iterable[Finding]) -> pa.Table:
    """Returns findings as a table, with secrets removed from their texts."""
    rows = [
        {name: text and _without_secrets(text) for name, text in finding._asdict().items()}
        for finding in findings
    ]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(Finding._fields, pa.string())))


def _within(seconds: float, attempt: Callable[[], Verdict]) -> Verdict:
    """Runs a check with a timeout, on a daemon thread: an executor's would delay the exit."""
    outcome: Future[Verdict] = Future()

    def work() -> None:
        try:
            outcome.set_result(attempt())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TransientError(f"there was no answer in {seconds:g} s (--check-timeout)")
    return outcome.result()


def _without_secrets(text: str) -> str:
    """Removes secrets and URLs' credentials, which errors of libraries and hooks may quote."""
    for name, value in os.environ.items():
        secret = value.strip()
        if _SECRET_NAME.search(name) and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, f"[{name}]")
    return _QUERY_IN_URL.sub(r"\1", _USER_IN_URL.sub("", text))
