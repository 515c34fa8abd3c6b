"""What retention drops leaves the disk a day later, whatever the lake is then used for."""

import os
import time
from pathlib import Path

import pytest

import ghtide
from ghtide.events.times import DAY, HOUR
from ghtide.query.database import connect
from ghtide.stores.lake.reader import Latest, reading
from ghtide.stores.lake.table import Lake
from ghtide.stores.lake.writer import open_writer
from tests.lake.states import strays
from tests.support.cli import files_holding, ids, run
from tests.support.events import HOUR_0, push, write_hour

SETTINGS = ghtide.Settings()


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on."""

    def move(span):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + span.total_seconds())

    return move


def drop_a_secret():
    write_hour([push(1, "old secret", repo="gone/app"), push(2, "kept")])
    run()
    run(max_events=1)


@pytest.mark.parametrize(
    "use",
    [
        lambda: run(),
        lambda: run(write_hour([push(3600, "new")], HOUR_0 + HOUR)),
        lambda: ghtide.sql("SELECT 1", SETTINGS),
        lambda: ghtide.status(SETTINGS),
        lambda: Latest(SETTINGS.store).snapshot(),
    ],
    ids=["a run with nothing to read", "a run that only adds", "sql", "status", "rank or serve"],
)
def test_dropped_rows_leave_with_any_use_after_a_day(wait, use):
    drop_a_secret()
    wait(23 * HOUR)
    use()
    assert files_holding("old secret")
    wait(2 * HOUR)
    use()
    assert files_holding("old secret") == os.listdir("ghtide-data/_replaced") == []
    assert ghtide.verify(SETTINGS) == []


def test_programs_that_were_running_before_the_drop_delete_it_too(wait):
    write_hour([push(1, "first secret"), push(2, "second secret"), push(3, "kept")])
    run()
    server, stale = Latest(SETTINGS.store), Lake.open(SETTINGS.store)
    server.snapshot()
    run(max_events=2)
    wait(2 * DAY)
    with open_writer(stale):
        assert files_holding("first secret") == []
    run(max_events=1)
    wait(2 * DAY)
    server.snapshot()
    assert (files_holding("second secret"), ids()) == ([], [3])


def test_weeks_of_daily_runs_keep_nothing_dropped_for_longer_than_until_the_next(wait):
    for day in range(15):
        hour = HOUR_0 + day * DAY
        run(write_hour([push(day, f"day {day}.", at=hour)], hour), max_events=3)
        wait(25 * HOUR)
        assert day < 4 or files_holding(f"day {day - 4}.") == []
    assert (ids(), files_holding("day 11."), strays()) == ([12, 13, 14], [], [])


@pytest.mark.parametrize(("span", "expected"), [(HOUR, ["1", "2"]), (2 * DAY, ["2"])])
def test_a_running_reader_gets_the_lake_from_before_or_after_the_drop(wait, span, expected):
    write_hour([push(1, "x"), push(2, "y")])
    run()
    drops = [1]

    def read(snapshot):
        if drops:
            run(max_events=drops.pop())
            wait(span)
            run()
        with connect(snapshot) as db:
            return [id for (id,) in db.sql("SELECT id FROM events ORDER BY id").fetchall()]

    assert reading(Lake.open(SETTINGS.store), read) == expected


@pytest.mark.parametrize("ranked_since", [False, True])
def test_caches_that_still_hold_dropped_rows_go_with_them(wait, ranked_since):
    write_hour([push(1, "x", repo="gone/app", actor="gone"), push(2, "kept")])
    run()
    ghtide.languages(SETTINGS)
    assert files_holding("gone", "ghtide-data/_derived")
    run(max_events=1)
    if ranked_since:
        ghtide.languages(SETTINGS)
    wait(2 * DAY)
    run()
    assert files_holding("gone", "ghtide-data/_derived") == []
    assert any(Path("ghtide-data/_derived").rglob("manifest.json")) == ranked_since


def test_a_reader_that_cannot_delete_still_answers(wait):
    drop_a_secret()
    [file] = (path for path in files_holding("old secret") if "kind=events" in str(path))
    file.unlink()
    file.mkdir()  # which even root cannot unlink
    wait(2 * DAY)
    assert ids() == [2]
