import csv
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ghtide
from ghtide.events.times import HOUR
from ghtide.query.cells import texts
from ghtide.query.formats import write_rows
from tests.support.cli import COMMAND, cli, run
from tests.support.events import HOUR_0, event, push, write_hour

NASTY = [
    "=cmd|' /C calc'!A0",
    "+1",
    "-1",
    "@SUM(1)",
    "\t=1",
    " =1",
    'a "b",\r\nc',
    "\x1b]0;x\x07\x9b2J\u202e\u2067",
]


@pytest.fixture
def lake():
    write_hour([push(1, *NASTY), push(2, "Fix DLT", repo="Other/X"), event(3, actor="ci[bot]")])
    run()


def test_export_writes_each_format_by_its_suffix(lake):
    for name in ("e.jsonl", "e.json", "e.csv", "e.parquet"):
        assert "wrote 3 events" in cli("export", name).err
    as_lines = [json.loads(line) for line in Path("e.jsonl").read_bytes().splitlines()]
    assert as_lines == json.loads(Path("e.json").read_bytes())
    assert as_lines[0]["created_at"] == "2016-05-01T00:00:01Z"
    assert [commit["message"] for commit in as_lines[0]["payload"]["commits"]] == NASTY
    with open("e.csv", newline="", encoding="utf-8") as file:
        tables = list(csv.DictReader(file)), pq.read_table("e.parquet").to_pylist()
    for table in tables:
        assert [(row["key"], json.loads(row["payload"])) for row in table] == [
            (row["key"], row["payload"]) for row in as_lines
        ]


def test_an_export_can_be_read_back_as_a_source(lake):
    for name in ("e.jsonl", "e.csv"):
        cli("export", name)
        run(name, store=f"from {name}")
        assert cli("export", "--store", f"from {name}").out == Path("e.jsonl").read_text(
            encoding="utf-8"
        )


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        (["--repo", "other"], ["2"]),
        (["--keyword", "DLT", "--keyword", "'; --"], ["2"]),
        (["--keyword", "dlt"], []),
        (["--type", "star"], ["3"]),
        (["--exclude-bots", "--from", "2016-05-01T00:00:02"], ["2"]),
    ],
)
def test_export_takes_the_shared_filters(lake, flags, found):
    assert [row["id"] for row in cli("export", "--format", "json", *flags).rows] == found


def test_commits_can_be_exported(lake):
    found = cli("export", "--commits", "--keyword", "DLT", "--format", "json").rows
    assert [(row["repo"], row["message"]) for row in found] == [("Other/X", "Fix DLT")]


def test_export_says_which_hours_it_cannot_answer_for():
    for number in (0, 2):
        write_hour(
            [event(id, at=HOUR_0 + number * HOUR) for id in range(4000)], HOUR_0 + number * HOUR
        )
    run(repos=["acme"], start="2016-05-01-0", end="2016-05-01-3")
    span = "--from", "2016-05-01-0", "--to", "2016-05-01-4"
    said = cli("export", *span).err
    assert "1 hour never read (2016-05-01T03:00:00Z)" in said
    assert "1 hour missing at the source (2016-05-01T01:00:00Z)" in said
    assert "2 hours read with a narrower filter" in said
    assert "narrower" not in cli("export", *span, "--repo", "acme/app").err


def test_export_names_a_file_that_was_read_with_a_narrower_filter():
    write_hour([event(1), event(2, "ForkEvent")]).rename("saved.json.gz")
    run("saved.json.gz", types=["star"])
    assert "narrower filter: saved.json.gz" in cli("export").err
    assert "narrower" not in cli("export", "--type", "star").err


def test_csv_never_starts_a_cell_as_a_formula(lake):
    query = "SELECT message AS \"=x\", -1 AS n, [message] AS list FROM commits WHERE repo = 'acme/app' ORDER BY position"
    done = subprocess.run(
        [*COMMAND, "sql", query, "--format", "csv"], capture_output=True, check=True
    )
    header, *cells = csv.reader(io.StringIO(done.stdout.decode(), newline=""))
    assert header == ["'=x", "n", "list"]
    assert [row[0] for row in cells] == ["'" + text for text in NASTY[:6]] + NASTY[6:]
    assert {row[1] for row in cells} == {"-1"}


@pytest.mark.parametrize("format", ["table", "csv", "json", "jsonl"])
def test_a_terminal_is_passed_no_control_sequence(lake, format):
    ours, theirs = pty.openpty()
    query = "SELECT message FROM commits WHERE position = 7"
    subprocess.run([*COMMAND, "sql", query, "--format", format], stdout=theirs, check=True)
    shown = os.read(ours, 10_000).decode()
    assert "2J" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e\u2067")


def test_sql_gives_any_type_in_any_format(lake):
    query = """SELECT 1.5::DECIMAL(4, 2) AS d, sum(1) AS s, DATE '2016-05-01' AS day, INTERVAL 90 MINUTE AS i,
               {'a': [1]} AS nested, 1 AS x, 2 AS x, 'not json' AS payload, NULL AS nothing, min(created_at) AS t FROM events"""
    assert cli("sql", query, "--format", "json").rows == [
        {"d": 1.5, "s": 3, "day": "2016-05-01", "i": "P0M0DT5400S", "nested": {"a": [1]}, "x": 1, "x_1": 2,
         "payload": "not json", "nothing": None, "t": "2016-05-01T00:00:01Z"}
    ]  # fmt: skip
    for format in ("csv", "table"):
        assert "2016-05-01T00:00:01Z" in cli("sql", query, "--format", format).out
    assert cli("sql", "SELECT id FROM events WHERE false", "--format", "json").rows == []


@given(st.datetimes() | st.none(), st.sampled_from([None, "UTC"]))
def test_a_time_is_spelled_as_python_spells_it(time, zone):
    column = pa.array([time], pa.timestamp("us", zone))
    assert texts(column) == [time and time.isoformat() + ("Z" if zone else "")]


def test_csv_does_not_let_a_nul_hide_a_formula():
    out = io.BytesIO()
    write_rows(pa.table({"text": ["\0=1"]}).to_reader(), "csv", out)
    assert out.getvalue() == b'text\n"\'\0=1"\n'


def test_a_table_aligns_numbers_to_the_right_and_leaves_nulls_empty():
    rows, out = pa.table({"100%": ["a\tb", None], "n": [5, 1234]}).to_reader(), io.BytesIO()
    write_rows(rows, "table", out)
    assert out.getvalue().decode().splitlines() == ["100%     n", "a\\tb     5", "      1234"]


def test_times_are_utc_wherever_the_machine_is(lake):
    query = "SELECT DISTINCT created_at::DATE::VARCHAR AS day FROM events"
    found = cli("sql", query, "--format", "json", env=os.environ | {"TZ": "America/Los_Angeles"})
    assert found.rows == [{"day": "2016-05-01"}]


def test_a_lake_may_lie_in_a_folder_with_any_name():
    write_hour([event(1)])
    store = "a [b] *'c' 100% é=1 #?"
    run(store=store)
    assert ghtide.sql("SELECT id FROM events", ghtide.Settings(store=store)).to_pylist() == [
        {"id": "1"}
    ]
    assert status_of(store) == ["done"]


def status_of(store):
    return [row["state"] for row in cli("status", "--store", store, "--format", "json").rows]


def test_a_failed_export_leaves_the_earlier_file(lake):
    Path("e.csv").write_text("earlier")
    next(Path("ghtide-data/kind=events").rglob("*.parquet")).write_bytes(b"junk")
    cli("export", "e.csv", expect=1)
    assert Path("e.csv").read_text() == "earlier"


def test_a_query_with_bytes_that_are_not_text_is_refused():
    run(write_hour([event(1)]))
    with pytest.raises(ghtide.UsageError, match="not valid Unicode"):
        ghtide.sql(os.fsdecode(b"SELECT '\xff'"), ghtide.Settings())
