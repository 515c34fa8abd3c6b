"""Runs whose output is closed, or that are told to stop."""

import logging
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import ghtide
from devtools.site import Site
from ghtide.cli.program import outcome_of
from ghtide.events.times import HOUR
from ghtide.pipeline.interrupts import uninterrupted
from tests.support.cli import COMMAND, ids, run, status
from tests.support.events import HOUR_0, event, hour_name, write_hour

PRINTING_HOOKS = """
import ghtide

class Loud(ghtide.Processor):
    def _process_watch(self, event):
        print("a star", flush=True)
"""


@pytest.fixture
def three_hours():
    for number in range(3):
        write_hour([event(number * 3600)], HOUR_0 + number * HOUR)


def unread(*arguments):
    """Runs a command whose stdout and stderr lead to a reader that has gone."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        return subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=pipe).returncode


def test_a_run_and_its_hooks_go_on_when_nobody_reads_their_output(three_hours):
    Path("hooks.py").write_text(PRINTING_HOOKS)
    assert unread("run", "--source", "hours", "--hooks", "hooks.py") == 0
    assert (ids(), status("state")) == ([0, 3600, 7200], [("done",)] * 3)
    assert (unread("forget", "dev-1"), ids()) == (0, [])


def test_a_failure_is_still_one_when_nobody_reads_about_it():
    write_hour([]).write_bytes(b"<html>")
    assert unread("run", "--source", "hours") == 1


def test_a_run_needs_no_stdout_or_stderr_at_all(three_hours):
    subprocess.run(
        ["sh", "-c", '"$@" >&- 2>&-', "-", *COMMAND, "run", "--source", "hours"], check=True
    )
    assert ids() == [0, 3600, 7200]


def test_a_broken_pipe_to_anything_else_is_a_failure(monkeypatch):
    def command():
        raise BrokenPipeError

    for name in ("handlers", "propagate", "level"):  # `outcome_of` sets them for good
        monkeypatch.setattr(
            f"ghtide.cli.program.log.{name}", getattr(logging.getLogger("ghtide"), name)
        )
    assert outcome_of(command) == 1


@pytest.mark.parametrize(
    ("number", "workers", "exit_status", "stored"),
    [(signal.SIGINT, 1, 130, [0]), (signal.SIGTERM, 2, -signal.SIGTERM, [0, 7200])],
)
def test_a_signal_during_a_slow_download_commits_the_finished_hours(
    three_hours, number, workers, exit_status, stored
):
    slow, last = hour_name(HOUR_0 + HOUR), hour_name(HOUR_0 + 3 * HOUR)
    with Site("hours") as site:
        site.faults[slow], site.faults[last] = ["drip"], ["drip"]
        arguments = (
            f"run --source {site.url} --from 2016-05-01 --to 2016-05-01-4 --workers {workers}"
        )
        with subprocess.Popen([*COMMAND, *arguments.split()], start_new_session=True) as process:
            awaited = {slow} if workers == 1 else {slow, last}
            while not awaited <= set(site.requests) and process.poll() is None:
                time.sleep(0.02)
            time.sleep(0.3)  # for the last result to travel from its worker
            os.killpg(process.pid, number)
        assert (process.returncode, ids()) == (exit_status, stored)
        again = ghtide.plan(ghtide.Settings(source=site.url, start=HOUR_0, end=HOUR_0 + 4 * HOUR))
        unread = [HOUR_0 + n * HOUR for n in range(4) if n * 3600 not in stored]
        assert [unit.hour for unit in again.units] == unread
    assert ghtide.verify(ghtide.Settings()) == []


def test_a_caller_that_stops_a_run_keeps_the_finished_hours(three_hours):
    def stop_after_two(done, *_):
        if done == 2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        ghtide.run(ghtide.Settings(source="hours", workers=1), progress=stop_after_two)
    assert ids() == [0, 3600]
    assert run().total("added") == 1


@pytest.mark.parametrize(("presses", "ends"), [(1, True), (2, False)])
def test_ctrl_c_waits_for_a_commit_unless_it_is_pressed_again(presses, ends):
    ended = []

    def commit():
        with uninterrupted():
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
            ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        commit()
    assert bool(ended) == ends
