"""The rules of the one cache of derived data."""

import os
import time
from pathlib import Path

import pytest

import ghtide
from ghtide.events.times import HOUR
from ghtide.stores.lake.derived import Cache
from ghtide.stores.lake.table import Lake
from tests.lake.states import back_up, restore_table_and_keep_cache
from tests.support.cli import run
from tests.support.events import HOUR_0, event, write_hour

DERIVED = Path("ghtide-data/_derived")


@pytest.fixture(autouse=True)
def lake():
    read_hour(0)


def read_hour(number):
    run(write_hour([event(number * 3600)], HOUR_0 + number * HOUR))


def cache(name="totals"):
    return Cache(Lake.open("ghtide-data").snapshot, name, "key")


def save(text, to=None, variant=None, meanwhile=lambda: None):
    with (to or cache()).saving(variant) as folder:
        meanwhile()
        (folder / "value.txt").write_text(text)


def found(of=None, variant=None):
    result = (of or cache()).find(variant)
    return result and (result[0].folder / "value.txt").read_text()


def held():
    return sorted(path.read_text() for path in DERIVED.rglob("*.txt"))


def leave_unused(seconds):
    for entry in DERIVED.glob("*/*"):
        os.utime(entry, (time.time() - seconds,) * 2)


def test_each_snapshot_finds_the_newest_entry_that_it_descends_from():
    save("old")
    stale = cache()
    read_hour(1)
    assert found() == "old"
    save("new")
    assert (found(stale), found()) == ("old", "new")
    assert found(variant="other") is found(cache("others")) is None


def test_saving_again_replaces_the_files_and_a_failed_save_leaves_nothing():
    save("first")
    save("second")
    with pytest.raises(ZeroDivisionError):
        save("half", variant="other", meanwhile=lambda: 1 / 0)
    assert len(list(DERIVED.glob("*/*"))) == 1
    assert held() == ["second"]


def test_a_restore_removes_the_undone_entries_of_every_subject():
    save("kept")
    back_up()
    read_hour(1)
    save("undone")
    save("undone too", cache("others"))
    restore_table_and_keep_cache()
    assert (found(), held()) == ("kept", ["kept"])


def test_nothing_from_before_a_forget_is_saved_after_it():
    stale = cache()
    ghtide.forget("dev-1", ghtide.Settings())
    with pytest.raises(FileNotFoundError):
        save("dev-1", stale)
    save("clean")
    with pytest.raises(FileNotFoundError):
        save("dev-2", meanwhile=lambda: ghtide.forget("dev-2", ghtide.Settings()))
    assert held() == []


def test_what_other_releases_left_is_removed(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("ghtide.stores.lake.derived.__version__", "0.1.0")
        save("older")
    for name in ("metrics/0/parsed.txt", "rankings/0123/4567/entries.txt", "rankings/lock.txt"):
        (DERIVED / name).parent.mkdir(parents=True, exist_ok=True)
        (DERIVED / name).write_text("first release")
    (DERIVED / "not ours").mkdir()
    assert (found(), os.listdir(DERIVED)) == (None, ["not ours"])


def test_superseded_entries_go_after_minutes_and_unused_ones_after_a_month():
    save("first")
    save("other", cache("others"))
    save("second", variant=2)
    assert held() == ["first", "other", "second"]
    leave_unused(3600)
    assert found(variant=2) == "second"
    save("third", variant=3)
    assert held() == ["other", "second", "third"]
    leave_unused(31 * 86400)
    save("fourth")
    assert held() == ["fourth"]
