"""Events that are not public, as in what a signed-in user saved from GitHub's API."""

import json
from pathlib import Path

import pytest

from tests.support.cli import column, files_holding, ids, run
from tests.support.events import event, line, lines, write_hour

PUBLIC = event(1)
PRIVATE = event(2, "IssuesEvent", "acme/secret", title="A secret plan") | {"public": False}
TABLE = """id,type,repo.name,public,created_at
1,WatchEvent,acme/app,true,2016-05-01 00:00:01
2,IssuesEvent,acme/secret,FALSE,2016-05-01 00:00:02
"""


def saved(content):
    Path("saved").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "saved"


@pytest.mark.parametrize("choice", [{}, {"repos": ["acme"]}, {"repos": ["acme/app"]}])
@pytest.mark.parametrize(
    "source",
    [
        lambda: write_hour([PUBLIC, PRIVATE]),
        lambda: saved(json.dumps([PUBLIC, PRIVATE], indent=2)),
        lambda: saved(TABLE),
    ],
    ids=["hour", "array", "table"],
)
def test_a_private_event_is_counted_and_leaves_no_trace(source, choice):
    report = run(source(), **choice)
    assert "2 events seen, 1 kept, 1 new, 1 private event left out" in report.describe()
    assert (ids(), files_holding("secret")) == ([1], [])


def test_private_repos_reads_again_only_what_had_private_events():
    write_hour([event(3)], folder="saved")
    Path("saved/events.jsonl").write_bytes(lines([PUBLIC, PRIVATE]))
    run("saved")
    [receipt] = run("saved", private_repos=True).receipts
    assert (receipt.unit, receipt.private, ids()) == ("events.jsonl", 0, [1, 2, 3])
    assert run("saved", private_repos=True).receipts == run("saved").receipts == []


@pytest.mark.parametrize(
    "content",
    [
        lines([PUBLIC, PRIVATE | {"type": None}]),
        lines([PUBLIC]) + line(PRIVATE)[:-10],
        lines([PUBLIC]) + line(PRIVATE).partition(b" plan")[0],
        TABLE.replace(":02", ":02,one cell more"),
    ],
    ids=["mistyped", "cut after public", "cut before public", "row"],
)
def test_a_bad_record_that_may_be_private_is_counted_without_its_text(content):
    assert run(saved(content)).total("bad") == 1
    assert files_holding("secret") == []
    run("saved", store="all", private_repos=True)
    assert "secret" in column("SELECT text FROM bad_records", "all")[0]


def test_an_hours_broken_pieces_are_withheld_once_it_shows_a_private_event():
    cut = line(PRIVATE).partition(b" plan")[0] + b"\n"
    write_hour(lines([PUBLIC]) + cut + lines([event(1, text="x" * 10**6), PRIVATE]))
    assert run().total("bad") == 1
    assert files_holding("secret") == []


@pytest.mark.parametrize("public", ["f", "no", "FALSCH"])
def test_a_row_that_says_in_other_words_that_it_is_private_is_withheld(public):
    rows = f"1,WatchEvent,2024-09-01T00:00:05Z,a/b,true\n2,WatchEvent,2024-09-01T00:00:05Z,a/secret,{public}"
    assert run(saved(f"id,type,created_at,repo_name,public\n{rows}".encode())).total("bad") == 1
    assert files_holding("secret") == []
