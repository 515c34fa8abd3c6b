"""`ghtide serve` as a process of its own, for the benchmarks that ask it over HTTP."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.measure import GHTIDE, Cost, meter, served
from devtools.emulators import await_port, free_port, started


class Server(NamedTuple):
    pid: int
    url: str
    start: Cost
    """From the command to the first answer."""
    client: httpx.Client

    def get(self, path: str, /, **query) -> httpx.Response:
        return self.client.get(path, params=query).raise_for_status()

    def timed(self, path: str, /, **query) -> tuple[Cost, httpx.Response]:
        return served(self.pid, lambda: self.get(path, **query))

    def await_idle(self) -> None:
        """Until it has done what it does ahead of any question."""
        process = psutil.Process(self.pid)
        while process.cpu_percent(0.25) > 10:
            pass


@contextmanager
def serving(store: Path, *flags) -> Iterator[Server]:
    """Unless the flags name a source, it has one that does not exist, so it fetches nothing."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*GHTIDE, "serve", "--store", store, "--port", port, "--source", store / "none"]
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        began = time.perf_counter()
        with started([*command, *flags]) as process:
            with meter(process.pid, began) as cost_so_far:
                await_port(process, port)
                client.get("/health").raise_for_status()
                start = cost_so_far()
            yield Server(process.pid, url, start, client)
