"""However a command ends, its temporary files go: at once, or with the next command."""

import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import ghtide
from devtools.emulators import started
from ghtide.io.files import atomic_write, output_file, remove_abandoned, scratch_folder
from tests.support.cli import COMMAND, cli, run
from tests.support.events import event, write_hour

SPILLING = """
SET memory_limit = '40MB'; SET threads = 1;
SELECT md5(range::VARCHAR) AS digest FROM range({}) ORDER BY digest
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The system's temporary folder, for this process and those that it starts."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def lake():
    write_hour([event(1)])
    run()


def wait_for(process, folder, pattern):
    while not any(folder.glob(pattern)):
        assert process.poll() is None
        time.sleep(0.01)


@contextmanager
def stalled_export(*prefix):
    """An export to `out/events.csv`, which waits because the lake's file is a silent pipe."""
    Path("out").mkdir()
    Path("out/events.csv").write_text("earlier")
    [file] = Path("ghtide-data/kind=events").rglob("*.parquet")
    file.rename("kept")
    os.mkfifo(file)
    with started([*prefix, *COMMAND, "export", "out/events.csv"]) as process:
        wait_for(process, Path(tempfile.gettempdir()), "ghtide-*")
        yield process
    Path("kept").replace(file)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_query_and_removes_what_it_spilled(lake, temporary, number):
    with started([*COMMAND, "sql", SPILLING.format(10**12)]) as process:
        wait_for(process, temporary, "*/spill/*")
        process.send_signal(number)
        assert process.wait(30) == -number
    assert os.listdir(temporary) == []


def test_a_closed_pipe_removes_what_a_query_spilled(lake, temporary):
    command = [*COMMAND, "sql", SPILLING.format(1_500_000)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert any(temporary.glob("*/spill/*"))
        process.stdout.close()
    assert (process.returncode, os.listdir(temporary)) == (0, [])


def test_an_interrupted_export_leaves_only_the_earlier_file(lake, temporary):
    with stalled_export("nohup") as process:
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert (os.listdir("out"), os.listdir(temporary)) == (["events.csv"], [])
    assert Path("out/events.csv").read_text() == "earlier"


def test_any_later_command_removes_what_a_killed_export_left(lake, temporary):
    with stalled_export() as process:
        remove_abandoned()
        assert len(os.listdir("out")) == 2  # the draft stays while its process lives
        process.kill()
        process.wait()
    cli("status")
    assert (os.listdir("out"), os.listdir(temporary)) == (["events.csv"], [])


def test_a_draft_that_outlived_a_restart_goes_with_the_next_file_written_there(lake):
    draft = Path("out/.ghtide-0123456789abcdef.tmp/draft.csv")
    draft.parent.mkdir(parents=True)
    draft.touch()
    ghtide.export("out/events.csv", ghtide.Settings())
    assert os.listdir("out") == ["events.csv"]


def test_other_folders_are_left_alone(temporary):
    precious = temporary / "ghtide-data"
    precious.mkdir()
    (temporary / "ghtide-0123456789abcdef.tmp").symlink_to(precious)
    remove_abandoned()
    assert os.listdir(precious) == []


def test_folders_in_use_survive_the_sweeps_of_others(temporary):
    def use(number):
        with scratch_folder() as folder:
            (folder / "file").write_text(str(number))
            remove_abandoned()
            return int((folder / "file").read_text())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(use, range(400))) == list(range(400))
    assert os.listdir(temporary) == []


def test_a_draft_may_have_the_longest_name_and_gets_the_usual_permissions():
    target = Path("x" * 255)
    with atomic_write(target) as draft:
        draft.touch()
    Path("usual").touch()
    assert target.stat().st_mode == Path("usual").stat().st_mode


def test_a_private_file_that_is_written_over_stays_private():
    Path("events.csv").touch(0o600)
    with output_file("events.csv") as draft:
        draft.write_text("new")
    assert Path("events.csv").read_text() == "new"
    assert Path("events.csv").stat().st_mode & 0o777 == 0o600
