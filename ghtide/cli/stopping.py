"""Lets a signal end a command that only reads the lake at once, and leave no temporary files."""

import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import wraps
from typing import ParamSpec

from ghtide import scratch
from ghtide.pipeline.interrupts import TERMINATING

P = ParamSpec("P")


def stops_at_once(command: Callable[P, None]) -> Callable[P, None]:
    """Runs a command on a second thread, so that the main thread is free to handle a signal.

    Python calls a handler only between two steps of the main thread, and a query is one step.
    """

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        previous = {
            number: signal.signal(number, _clean_up_and_die)
            for number in (signal.SIGINT, *TERMINATING)
            if signal.getsignal(number) != signal.SIG_IGN  # as under `nohup`
        }
        try:
            with ThreadPoolExecutor(1) as thread:
                running = thread.submit(command, *args, **kwargs)
                while not running.done():  # a signal that another thread receives ends no wait
                    wait([running], timeout=0.1)
                running.result()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    return run


def _clean_up_and_die(number: int, _: object) -> None:
    scratch.remove_own()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # The first process of a container is deaf to that.
    os._exit(128 + number)
