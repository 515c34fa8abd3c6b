"""Getting rows out of a lake, and looking after it."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import msgspec

from benchmarks import hours
from benchmarks.everywhere.ingest import SEED, stored, two_hours
from benchmarks.measure import cli, expect, feature, python

QUERY = "SELECT count(*) AS n FROM events WHERE payload ->> 'ref' = 'refs/heads/master'"
_READERS = {
    ".jsonl": "read_json(?, columns = {key: TEXT})",
    ".json": "read_json(?, columns = {key: TEXT})",
    ".csv": "read_csv(?)",
    ".parquet": "read_parquet(?)",
}


@cache
def _lakes():
    return TemporaryDirectory(dir=hours.WORK)


def lake_of(source):
    """It is filled once for all the features."""
    store = Path(_lakes().name, source.name).resolve()
    if not store.exists():
        cli("run", "--source", source, "--store", store)
    return store


def copies(source, folder):
    """A lake for each interface to change."""
    return [shutil.copytree(lake_of(source), folder / name) for name in ("cli", "python")]


def call(expression, store, **settings):
    """The cost of a script that has `settings`, and the value of the expression."""
    made = f"settings = ghtide.Settings(store={str(store)!r}, **{settings})"
    cost, printed = python(f"{made}\nprint({expression})")
    return cost, int(printed)


def rows_in(file):
    reader = _READERS[file.suffix]
    [(count,)] = duckdb.execute(f"SELECT count(DISTINCT key) FROM {reader}", [str(file)]).fetchall()
    file.unlink()
    return count


@feature("Export everything", "events", 1000, 20_000)
def export(size, folder):
    source = two_hours(size)
    store, wanted = lake_of(source), hours.count(source, "all")
    for format in ("jsonl", "json", "csv", "parquet"):
        file = folder / f"events.{format}"
        cost, _ = cli("export", file, "--store", store)
        expect(rows_in(file), wanted)
        yield f"CLI, {format}", cost
        cost, _ = call(f"ghtide.export({str(file)!r}, settings)", store)
        expect(rows_in(file), wanted)
        yield f"Python, {format}", cost


@feature("SQL over every payload", "events", 1000, 20_000)
def sql(size, folder):
    source = two_hours(size)
    store = lake_of(source)
    wanted = hours.count(source, "master", lambda e: e["payload"].get("ref") == "refs/heads/master")
    cost, printed = cli("sql", QUERY, "--store", store, "--format", "json")
    expect(msgspec.json.decode(printed), [{"n": wanted}])
    yield "CLI", cost
    cost, found = call(f"ghtide.sql({QUERY!r}, settings)['n'][0]", store)
    expect(found, wanted)
    yield "Python", cost


@feature("Status", "hours", 1, 72)
def status(size, folder):
    store = lake_of(hours.build("mixed", size, 200, SEED))
    cost, printed = cli("status", "--store", store)
    expect(printed.count(" done "), size)
    yield "CLI", cost
    cost, found = call("len(ghtide.status(settings))", store)
    expect(found, size)
    yield "Python", cost


@feature("Verify", "events", 1000, 20_000)
def verify(size, folder):
    store = lake_of(two_hours(size))
    yield "CLI", cli("verify", "--store", store)[0]  # a problem would make it exit with 1
    cost, problems = call("len(ghtide.verify(settings))", store)
    expect(problems, 0)
    yield "Python", cost


@feature("Forget a person", "events", 1000, 20_000)
def forget(size, folder):
    source = two_hours(size)
    login = next(hours.events_in(source))["actor"]["login"]
    left = hours.count(source, "others", lambda event: event["actor"].get("login") != login)
    first, second = copies(source, folder)
    yield "CLI", cli("forget", login, "--store", first)[0]
    yield "Python", call(f"ghtide.forget({login!r}, settings)", second)[0]
    expect([stored(first), stored(second)], [left, left])


@feature("Retention drops the oldest third", "events", 1000, 20_000)
def retention(size, folder):
    source, most = two_hours(size), size * 2 // 3
    first, second = copies(source, folder)
    yield "CLI", cli("run", "--source", source, "--store", first, "--max-events", most)[0]
    rerun = "ghtide.run(settings).total('added')"
    yield "Python", call(rerun, second, source=str(source), max_events=most)[0]
    expect([stored(first), stored(second)], [most, most])
