import os
from pathlib import Path

import pytest

from devtools.emulators import ROOT
from ghtide.errors import GhtideError
from ghtide.metrics import Point
from ghtide.metrics.plugins import run_plugins
from ghtide.metrics.series import Scope
from tests.metrics.histories import APP, entry, load, record
from tests.support.cli import cli
from tests.support.docs import examples

EXAMPLE = ROOT / "examples/merged_counter.py"


def test_the_walk_through(secp, secp_items):
    [shown] = examples("docs/plugins.md", "python")
    assert EXAMPLE.read_text().endswith(shown)
    assert len(EXAMPLE.read_text().splitlines()) <= 20
    rows = cli("metrics", "--store", secp.store, "--plugin", EXAMPLE, "--format", "json").rows
    assert sum(row["merged"] for row in rows) == 172
    hours = sorted(
        (item.times("merged")[0] - item.created) / 3600 for item in secp_items if item.merged
    )
    assert sorted(row["hours"] for row in rows) == pytest.approx(hours)


def test_the_order_of_delivery(secp, secp_items):
    class Recorder:
        def __init__(self):
            self.issues, self.later, self.comments = {}, [], 0

        def receive_issue(self, issue):
            self.issues[issue.number] = issue

        def receive_issue_event(self, event):
            self.later.append((event.created_at, self.issues[event.number]))

        def receive_comment(self, comment):
            self.comments += 1
            self.receive_issue_event(comment)

    got = Recorder()
    run_plugins(secp, [got])
    for times in (
        [issue.updated_at for issue in got.issues.values()],
        [time for time, _ in got.later],
    ):
        assert times == sorted(times)
    assert len(got.issues) == 265
    assert got.comments == sum(len(item.bodies) for item in secp_items)
    assert len(got.later) - got.comments == sum(len(item.events) for item in secp_items)


def test_a_plugin_with_one_method_sees_only_its_scope():
    load(
        record(1, 0, entry(1, "commented", body="a")),
        record(
            2,
            0,
            entry(2, "commented", body="b"),
            entry(3, "commented", by="ci", body="c"),
            pull=True,
        ),
    )

    class Bodies:
        def receive_comment(self, comment):
            yield Point(comment.created_at, {"by": comment.author}, {"body": comment.body})

    [series] = run_plugins(APP, [Bodies], Scope(no_issues=True, ignore_authors=["CI"]))
    assert (series.name, series.tags) == ("Bodies", ["by"])
    assert series.points.select(["by", "body"]).to_pylist() == [{"by": "maintainer", "body": "b"}]


def test_entry_points(tmp_path):
    load(record(1, 0))
    Path("mine.py").write_text(
        "def receive_issue(issue):\n    return {'time': issue.created_at, 'values': {'n': issue.number}}"
    )
    Path("mine-1.0.dist-info").mkdir()
    Path("mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    Path("mine-1.0.dist-info/entry_points.txt").write_text(
        "[ghtide.metrics]\nnumbers = mine\nbroken = mine:Absent\n"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    [row] = cli("metrics", "--plugin", "numbers", "--format", "json", env=env).rows
    assert (row["name"], row["n"]) == ("numbers", 1)
    assert (
        "cannot load the plugin 'broken'"
        in cli("metrics", "--plugin", "broken", env=env, expect=2).err
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "cannot load the plugin 'faulty.py': SyntaxError"),
        ("import sys; sys.exit()", "cannot load the plugin 'faulty.py': SystemExit"),
        ("def receive_isue(issue): pass", "the plugin 'faulty' has none of receive_issue"),
        (
            "def receive_issue(issue):\n    1 / 0",
            r"'faulty' failed in receive_issue on acme/app#1: ZeroDivisionError.*faulty.py, line 2",
        ),
        ("def receive_issue(issue): return [1]", "'faulty' failed .* it returned 1"),
        (
            "def receive_issue(issue): return {'time': 5, 'values': {'a': 1}}",
            "'faulty' failed .* give a datetime",
        ),
        (
            "def receive_issue(issue): return {'time': issue.created_at, 'values': {'a': []}}",
            "'faulty' gives 'a' values",
        ),
        (
            "def receive_issue(issue): return {'time': issue.created_at, 'values': {'time': 1}}",
            "'faulty' uses the name 'time'",
        ),
    ],
)
def test_a_faulty_plugin_fails_the_run_by_name(source, message):
    load(record(1, 0))
    Path("faulty.py").write_text(source)
    with pytest.raises(GhtideError, match=message):
        run_plugins(APP, ["faulty.py"])
