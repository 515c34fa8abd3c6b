"""A state of the lake is recognised in exactly the snapshots that descend from it."""

import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import ghtide
from ghtide.events.times import HOUR
from ghtide.stores.lake.snapshot import Snapshot
from ghtide.stores.lake.state import changes_since, state_of
from ghtide.stores.lake.table import Lake
from tests.lake.states import back_up, restore_folder
from tests.support.cli import run
from tests.support.events import HOUR_0, event, write_hour


def snapshot():
    return Lake.open("ghtide-data").snapshot


def read_hour(number, **settings):
    run(write_hour([event(number * 3600)], HOUR_0 + number * HOUR), **settings)


def test_a_state_outlasts_compaction_and_the_log():
    read_hour(0)
    first, paths = state_of(snapshot()), {file.path for file in snapshot().all_files}
    for number in range(1, 13):
        read_hour(number)
    table = DeltaTable("ghtide-data")
    table.create_checkpoint()
    for commit in sorted(Path("ghtide-data/_delta_log").glob("*.json"))[:-1]:
        commit.unlink()
    assert not paths & {file.path for file in snapshot().files("events", "ledger")}
    changes = changes_since(first, snapshot())
    assert (changes.only_adds, changes.adds("events"), changes.adds("users")) == (True, True, False)
    assert sum(file.rows for file in changes.files("events")) == 13
    assert changes_since(state_of(snapshot()), snapshot()).files("events") == []


def test_the_same_commit_in_the_same_second_is_another_state(monkeypatch):
    monkeypatch.setattr("ghtide.stores.lake.metadata.now", lambda: HOUR_0)
    read_hour(0)
    back_up()
    states = set()
    for _ in range(2):
        ghtide.forget("nobody", ghtide.Settings())
        states.add(state_of(snapshot()))
        restore_folder()
    assert (len(states), len({state.batch for state in states})) == (2, 1)


def test_a_lake_of_the_first_release_has_states_too():
    def read_without_ids(number):
        read_hour(number)
        for path in Path("ghtide-data").glob("kind=ledger/*/*"):
            rows = pq.ParquetFile(path).read()
            pq.write_table(rows.select(["created_at", "batch", "note"]), path)

    read_without_ids(0)
    first = state_of(snapshot())
    back_up()
    read_without_ids(1)
    undone = state_of(snapshot())
    restore_folder()
    read_without_ids(2)
    assert changes_since(undone, snapshot()) is None
    for number in range(3, 14):
        read_hour(number)
    assert min(file.rows for file in snapshot().files("ledger") if file.first_batch == 1) > 1
    assert changes_since(first, snapshot()).only_adds


def test_every_lake_descends_from_an_empty_one():
    read_hour(0)
    empty = state_of(Snapshot(snapshot().root, []))
    assert changes_since(empty, snapshot()).files("events") == snapshot().files("events")


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_runs_deletions_and_restores(seed):
    """The model of a state is the list of the steps that led to it."""
    choose, history, seen = random.Random(seed).choice, [], []
    for step in range(24):
        action = choose(["run", "run", "run", "retain", "restore"]) if step > 1 else "run"
        if action == "restore":
            index = choose(range(step))
            shutil.rmtree("ghtide-data")
            shutil.copytree(f"backup-{index}", "ghtide-data")
            history = seen[index][1]
        else:
            read_hour(step, max_events=1 if action == "retain" else None)
            history = [*history, (step, action)]
        now = snapshot()
        shutil.copytree("ghtide-data", f"backup-{step}")
        seen.append((state_of(now), history))
        for state, its_history in seen:
            changes = changes_since(state, now)
            assert (changes is not None) == (history[: len(its_history)] == its_history)
            if changes:
                since = [action for _, action in history[len(its_history) :]]
                assert changes.only_adds == ("retain" not in since)
                assert changes.adds("events") == bool(since)


def test_a_large_lake_lists_each_kind_in_the_order_of_its_batches():
    batches = list(range(12_000, 0, -1))
    times = pa.array(batches, pa.timestamp("us", "UTC"))
    actions = {
        "path": list(map(str, batches)),
        "partition.kind": ["events" if batch % 5000 else "ledger" for batch in batches],
        "partition.month": ["1970-01"] * len(batches),
        **dict.fromkeys(["size_bytes", "num_records", "min.batch", "max.batch"], batches),
        **dict.fromkeys(["min.created_at", "max.created_at"], times),
    }
    large = Snapshot(None, pa.table(actions))
    assert [file.path for file in large.files("ledger")] == ["5000", "10000"]
    assert large.files("users") == []
    assert large.last_batches == {"events": 12_000, "ledger": 10_000}
